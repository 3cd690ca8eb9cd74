//! Reports, once each, that the limit on processes or on memory has refused something.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use bailiwick_policy::{Limits, Request};

use crate::Command;
use crate::platform::plan::Plan;

#[derive(Debug)]
pub(in crate::platform) struct Overruns {
    /// The kernel does not say which process was refused, so a report names the command.
    command: Request,
    events: Option<File>,
    has_reported_processes: bool,
}

impl Overruns {
    pub(in crate::platform) fn new(command: &Command) -> Self {
        let words = [&command.program].into_iter().chain(&command.arguments);
        let command = Request::Argv(words.map(|word| word.to_string_lossy().into_owned()).collect());
        Self { command, events: None, has_reported_processes: false }
    }

    /// Has priority data when [`check_cgroup`](Self::check_cgroup) is due.
    pub(in crate::platform) fn events(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(AsFd::as_fd)
    }

    pub(in crate::platform) fn check_cgroup(&mut self, plan: &Plan) {
        // Reading the file arms it for the next change.
        let armed = |mut file: File| file.read(&mut [0; 64]).ok().map(|_| file);
        let events = plan.limits.process_events().filter(|_| !self.has_reported_processes);
        self.events = events.and_then(|path| armed(File::open(path).ok()?));
        if plan.limits.refused_a_process() {
            self.report_processes(plan);
        }
    }

    /// With no cgroup, a process that fails while the sandbox is full is taken to have been refused. Forks cannot be
    /// stopped to be counted: a signal would then fail them with `EINTR`, which shells do not expect.
    pub(in crate::platform) fn check_failure(&mut self, plan: &Plan, processes: &Path) {
        if !self.has_reported_processes && plan.limits.is_full(processes) {
            self.report_processes(plan);
        }
    }

    pub(in crate::platform) fn check_at_end(&mut self, plan: &Plan) {
        self.check_cgroup(plan);
        if plan.limits.ran_out_of_memory() {
            self.report(plan, "a process was killed", "memory", |limits| limits.memory);
        }
    }

    fn report_processes(&mut self, plan: &Plan) {
        self.events = None;
        if !std::mem::replace(&mut self.has_reported_processes, true) {
            self.report(plan, "another process or thread is denied", "processes", |limits| {
                limits.processes.map(u64::from)
            });
        }
    }

    fn report(&self, plan: &Plan, what: &str, key: &str, of: fn(Limits) -> Option<u64>) {
        let set =
            plan.sandbox.policy.layers().filter_map(|layer| Some((of(layer.document.limits?)?, &layer.name)));
        if let Some((limit, layer)) = set.min_by_key(|(limit, _)| *limit) {
            let reason = format!("{what}: limits.{key} of {layer} is {limit}");
            plan.sandbox.referee.refuse(self.command.clone(), layer, Some(format!("limits.{key}")), reason);
        }
    }
}
