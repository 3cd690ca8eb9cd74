//! The host's thread for one sandbox. It hears the init, and hands each event to the part that it is for.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};

use bailiwick_policy::Refusal;
use bailiwick_view::{Skeleton, View};
use rustix::event::{PollFd, PollFlags};

use super::finder::{Finder, Places};
use super::gate::Gate;
use super::gateway::Gateway;
use super::layout::Content;
use super::notification::{Answer, Notification};
use super::plan::Plan;
use super::processors::Processors;
use super::script::Handover;
use super::start::{Ending, Failure};
use super::witness::limits::Overruns;
use super::{metadata, os_error, protocol, sys, witness};
use crate::sandbox::rebase;
use crate::{Command, Error, Exit, Mechanism, Watch};

/// Why the command did not start.
pub(super) enum Stop {
    /// A step of the script failed. If that was the exec, the gate may have refused it.
    Step {
        label: u32,
        source: io::Error,
        refusal: Option<Box<Refusal>>,
    },
    Other(Failure),
}

type Report = mpsc::SyncSender<Result<(), Stop>>;

pub(super) struct Supervisor {
    plan: Arc<Plan>,

    places: Arc<Places>,
    overruns: Overruns,
    /// Where to say whether the command started, until that has been said.
    report: Option<Report>,
    views: Vec<View>,
    skeleton: Skeleton,
    /// What this thread may use, while it is kept beside the init.
    processors: Option<Processors>,
    listener: Option<Arc<OwnedFd>>,
    gate: Arc<Gate>,
    gateway: Option<Gateway>,
    /// Dropped last, so that a waiter wakes only once all the rest has been given up.
    ending: Ending,
}

/// What is ready to be read.
#[derive(Default)]
struct Ready {
    message: bool,
    notification: bool,
    lookup: bool,
    sockets: bool,
    overrun: bool,
}

impl Supervisor {
    pub(super) fn new(plan: Arc<Plan>, command: &Command, ending: Ending, report: Report) -> Self {
        let places = Arc::new(Places::new(&plan));
        Self {
            gate: Arc::new(Gate::new(plan.clone(), places.clone(), command)),
            skeleton: Skeleton::new([]),
            overruns: Overruns::new(command),
            report: Some(report),
            views: Vec::new(),
            listener: None,
            gateway: None,
            plan,
            places,
            processors: None,
            ending,
        }
    }

    pub(super) fn run(mut self, processors: Option<Processors>) {
        self.processors = processors;
        if self.plan.watch == Watch::Reads {
            self.skeleton = Skeleton::new(self.plan.layout.bones());
        }
        loop {
            let ready = self.wait();
            if ready.lookup {
                self.skeleton.serve(|miss| witness::observe_miss(&self.plan, &self.places, miss));
            }
            if ready.notification {
                self.serve_notification();
            }
            if let Some(gateway) = self.gateway.as_mut().filter(|_| ready.sockets) {
                gateway.serve_sockets();
            }
            if ready.overrun {
                self.overruns.check_cgroup(&self.plan);
            }
            if ready.message && !self.serve_message() {
                return;
            }
        }
    }

    /// Threads that are started from this one would inherit its place.
    fn use_every_processor(&mut self) {
        self.processors.take().inspect(Processors::release_this_thread);
    }

    fn wait(&mut self) -> Ready {
        let listener = self.listener.as_ref().map(|listener| listener.as_fd());
        let skeleton = self.skeleton.device();
        let sockets = self.gateway.iter().flat_map(Gateway::sockets);
        let watched =
            [self.ending.handle.remote().as_fd()].into_iter().chain(listener).chain(skeleton).chain(sockets);
        let mut polled: Vec<_> =
            watched.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
        polled.extend(self.overruns.events().map(|events| PollFd::from_borrowed_fd(events, PollFlags::PRI)));
        if rustix::event::poll(&mut polled, None).is_err() {
            return Ready::default();
        }
        let overrun = self
            .overruns
            .events()
            .and_then(|_| polled.pop())
            .is_some_and(|events| !events.revents().is_empty());
        let mut events = polled.iter().map(PollFd::revents);
        let message = events.next().is_some_and(|events| !events.is_empty());
        let from_filter = listener.and_then(|_| events.next()).unwrap_or(PollFlags::empty());
        let lookup = skeleton.and_then(|_| events.next()).is_some_and(|events| !events.is_empty());
        let sockets = events.any(|events| !events.is_empty());
        // No process under the filter is left.
        if from_filter.contains(PollFlags::HUP) {
            self.listener = None;
        }
        Ready { message, notification: from_filter.contains(PollFlags::IN), lookup, sockets, overrun }
    }

    fn serve_notification(&mut self) {
        self.use_every_processor();
        let Some(notification) = self.listener.as_ref().and_then(Notification::receive) else { return };
        let finder = Finder { places: &self.places, caller: &notification.caller };
        match (notification.caller.call, &mut self.gateway) {
            (libc::SYS_execve | libc::SYS_execveat, _) => self.gate.serve(notification),
            (libc::SYS_connect, Some(gateway)) => {
                witness::observe(&self.plan, &finder);
                gateway.serve_connect(notification, self.ending.handle.remote())
            }
            (libc::SYS_sendto, Some(gateway)) => gateway.serve_send(notification),
            (libc::SYS_socket, _) => {
                witness::report_socket(&self.plan);
                notification.answer(Answer::Fail(rustix::io::Errno::ACCESS));
            }
            (libc::SYS_exit_group, _) => {
                self.places
                    .processes()
                    .inspect(|processes| self.overruns.check_failure(&self.plan, processes));
                notification.answer(Answer::Proceed);
            }
            (call, _) if !self.plan.means.namespaces && metadata::JUDGED.contains(&call) => {
                metadata::serve(&self.plan, notification);
            }
            _ => {
                witness::observe(&self.plan, &finder);
                notification.answer(Answer::Proceed);
            }
        }
    }

    /// Gives false when the sandbox has ended.
    fn serve_message(&mut self) -> bool {
        let Some(([kind, first, second], descriptor)) = self.ending.handle.remote().receive() else {
            return false;
        };
        let outcome = match kind {
            protocol::DESCRIPTOR => match self.take_descriptor(Handover::decode(first, second), descriptor) {
                Ok(()) => return true,
                Err(error) => Err(Stop::Other(error.into())),
            },
            protocol::STARTED => {
                self.use_every_processor();
                self.overruns.check_cgroup(&self.plan);
                Ok(())
            }
            // After the start, the only steps that run are those that make a socket.
            protocol::FAILED if self.report.is_none() => {
                return self.take_descriptor(Some(Handover::Socket), None).is_ok();
            }
            protocol::FAILED => Err(Stop::Step {
                label: first,
                source: os_error(second),
                refusal: self.gate.last_refusal().map(Box::new),
            }),
            protocol::NO_NAMESPACES => {
                let error = Error::during("make the sandbox's first process")(os_error(second));
                Err(Stop::Other(Failure::Lacks(Mechanism::Namespaces, error)))
            }
            protocol::EXITED => {
                self.gateway.iter().for_each(Gateway::hear_bounces);
                self.overruns.check_at_end(&self.plan);
                self.ending.exit = self.interpret(ExitStatus::from_raw(first.cast_signed()), second != 0);
                return false;
            }
            protocol::GONE => return false,
            _ => return true,
        };
        let goes_on = outcome.is_ok();
        if let Some(report) = self.report.take() {
            let _ = report.send(outcome);
        }
        goes_on
    }

    fn take_descriptor(&mut self, what: Option<Handover>, descriptor: Option<OwnedFd>) -> Result<(), Error> {
        match (what, descriptor) {
            (Some(Handover::Socket), socket) => {
                if let Some(gateway) = &mut self.gateway {
                    gateway.take_socket(socket, self.ending.handle.remote());
                }
            }
            (Some(Handover::View(index)), Some(device)) => self.serve_view(index as usize, device)?,
            (Some(Handover::Resolver), Some(socket)) => {
                self.gateway = Some(Gateway::new(self.plan.clone(), socket))
            }
            (Some(Handover::Bounces), Some(socket)) => {
                if let Some(gateway) = &mut self.gateway {
                    gateway.listen_for_bounces(socket);
                }
            }
            (Some(Handover::Private), Some(folder)) => self.places.set_private(folder),
            (Some(Handover::Processes), Some(folder)) => self.places.set_processes(folder),
            // A head start cannot know whether it will be wanted.
            (Some(Handover::Skeleton), _) if self.plan.watch != Watch::Reads => {}
            (Some(Handover::Skeleton), Some(device)) => {
                self.skeleton.attach(device).map_err(Error::during("serve the root"))?;
            }
            (Some(Handover::Notifications), Some(listener)) => {
                let _ = sys::wake_synchronously(listener.as_fd());
                self.listener = Some(Arc::new(listener));
            }
            // The kernel drops a descriptor that the receiver has no room for.
            _ => return Err(Error::during("take a descriptor from the sandbox")(rustix::io::Errno::MFILE)),
        }
        Ok(())
    }

    fn serve_view(&mut self, index: usize, device: OwnedFd) -> Result<(), Error> {
        self.use_every_processor();
        let (layout, referee) = (&self.plan.layout, self.plan.sandbox.referee.clone());
        let Some((inside, view)) = layout.views().nth(index) else { return Ok(()) };
        let seen = self.plan.sandbox.as_seen(&view.source);
        let mut builder = View::builder(&view.source, &seen, view.policy.clone())
            .processes(self.places.processes().unwrap_or_default())
            .approvals(referee.approvals.clone())
            .on_refusal(move |refusal| referee.report(&refusal));
        if let Some((folder, inside)) = &layout.shown {
            builder = builder.shown_at(folder, inside);
        }
        for protected in &layout.protected {
            builder = builder.protect(protected.clone());
        }
        for (git_folder, work_tree) in &layout.indexes {
            builder = builder.work_tree(git_folder, work_tree, self.plan.sandbox.policy.clone());
        }
        for (path, content) in layout
            .beneath(inside)
            .filter(|(path, _)| layout.cover_above(path).is_some_and(|(top, _)| top == inside))
        {
            builder = match (rebase(path, inside, &seen), content) {
                (Some(path), Content::Link(target)) => builder.mount_point(&path).link(path, target),
                (Some(path), _) => builder.mount_point(path),
                (None, _) => builder,
            };
        }
        self.views.push(builder.serve(device).map_err(Error::during("start a view"))?);
        Ok(())
    }

    fn interpret(&self, status: ExitStatus, timed_out: bool) -> Exit {
        match (status.code(), status.signal()) {
            _ if timed_out => Exit::TimedOut,
            _ if !status.success() && self.plan.limits.ran_out_of_memory() => Exit::OutOfMemory,
            (Some(code), _) => Exit::Code(code),
            (None, signal) => signal.map_or(Exit::KILLED, Exit::Signal),
        }
    }
}
