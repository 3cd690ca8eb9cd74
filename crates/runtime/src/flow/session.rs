//! One stretch of work on a run, in one process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bailiwick_capsule::Redactor;
use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::Target;
use bailiwick_policy::Refusal;
use bailiwick_resolve::{Snapshot, Tier};

use super::groups::{Frame, Manner};
use super::plan::Plan;
use super::stop::Stop;
use super::{Error, Options, Runner, brief, outage};
use crate::Cancel;
use crate::budget::Meter;
use crate::runs::journal::Event;
use crate::runs::store::Claim;
use crate::runs::{self, Cause, Status, Step, ToolCall};

/// How often a run looks whether another process has asked it to stop.
pub(super) const PULSE: Duration = Duration::from_millis(100);
pub(super) const CANCELLED: &str = "it was cancelled";

/// Something that has just happened in a run. Secrets are redacted from it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Update<'a> {
    /// A step began its `wait`.
    Waiting(&'a Step),
    /// A step began a try.
    Trying(&'a Step),
    /// A step called a tool.
    Called(&'a Step, &'a ToolCall),
    /// The policy refused a step something.
    Refused(&'a Step, &'a Refusal),
    /// A step's request to its model failed for this reason, and is sent again after this long. It is not recorded.
    Delayed(&'a Step, &'a str, Duration),
    /// A step ended.
    Ended(&'a Step),
    /// The run waits until a tier can be read again, which it cannot for this reason. It is not recorded.
    Outage(&'a str),
}

/// Hears a run's updates, on the threads of its steps. It holds them up, so it should be quick.
pub type Listener<'a> = &'a (dyn Fn(Update<'_>) + Sync);

pub(super) struct Session<'a> {
    claim: &'a Claim,
    listener: Listener<'a>,
    /// Held at the run's revision, under the other tiers as they were when this began. See [`Session::present`].
    pub(super) workspace: &'a Workspace,
    /// The host's own sources, which move on from there.
    sources: &'a outage::Sources,
    /// As it was when this began. Each try renews it.
    ladder: Snapshot,
    pub(super) options: Options,
    pub(super) plan: Plan,
    pub(super) meter: Meter,
    pub(super) redactor: Redactor,
    /// Given when the host stops or the run is cancelled.
    pub(super) cancel: Cancel,
    /// Whether some process will wake the run, so that a `wait` may park it.
    pub(super) is_served: bool,
    /// How many agents are at work.
    busy: AtomicUsize,
}

impl<'a> Session<'a> {
    pub(super) fn open(
        claim: &'a Claim,
        workspace: &'a Workspace,
        runner: &'a Runner,
        listener: Listener<'a>,
    ) -> Result<Self, Error> {
        let options = runner.options();
        let (ladder, pinned) = (workspace.snapshot()?, claim.progress(|progress| progress.flows.clone()));
        let plan = Plan::new(workspace, &ladder, &claim.run.target, pinned.clone().unwrap_or_default())?;
        if pinned.is_none() {
            claim.record("", Event::Pinned { flows: plan.texts.clone() })?;
        }
        let meter = Meter::new(workspace, &ladder.inheritance()?)?;
        claim.progress(|progress| progress.charges.iter().for_each(|charge| meter.count_in_run(charge)));
        let redactor = options.redactor(workspace, &plan)?;
        let options = options.under(claim.progress(|progress| progress.terms.clone()));
        Ok(Self {
            claim,
            listener,
            workspace,
            sources: &runner.workspace().surroundings().sources,
            ladder,
            options,
            plan,
            meter,
            redactor,
            cancel: Cancel::new(),
            is_served: false,
            busy: AtomicUsize::new(0),
        })
    }

    /// Takes the run as far as it can go, and gives its result.
    pub(super) fn run(&self, stop: &Cancel) -> Result<String, Stop> {
        let (flow, task) = (&self.plan.main, self.claim.progress(|progress| progress.task.clone()));
        let frame = Frame {
            flow,
            prefix: String::new(),
            budgets: match &self.claim.run.target {
                Target::Flow(name) => vec![(name, flow.budget)],
                Target::Agent(_) => Vec::new(),
            },
            task: (
                if self.claim.run.cause == Cause::Webhook { brief::FROM_WEBHOOK } else { brief::TASK },
                &task,
            ),
            input: &task,
            manner: Manner { model: flow.model.as_deref(), ..Manner::default() },
            approve_within: flow.approve_within,
            is_optional: false,
        };
        let (done, _listening) = (Cancel::new(), stop.pass_on(&self.cancel));
        let watch = || {
            while !done.wait(PULSE) {
                if self.claim.is_asked_to_cancel() {
                    self.cancel.cancel();
                }
            }
        };
        std::thread::scope(|scope| {
            let watcher = std::thread::Builder::new().spawn_scoped(scope, watch);
            let _ending = Ending(&done);
            watcher.map_err(runs::Error::of("start a thread for", &self.claim.folder))?;
            self.flow(&frame)
        })
    }

    /// The run's revision under the present ceilings, once those can be read.
    pub(super) fn present(&self, deadline: Option<Instant>) -> Result<Workspace, Stop> {
        let above: Vec<_> = self.sources.iter().filter(|(tier, _)| *tier != Tier::Project).cloned().collect();
        let gives_up = || self.cancel.wait(PULSE) || self.check_time(deadline).is_err();
        match outage::settled(self.workspace, &above, self.listener, gives_up).map_err(Stop::halted)? {
            Some(workspace) => workspace.renewed(&self.ladder).map_err(|error| Stop::unopened(error.into())),
            None => self.check_time(deadline).and(Err(Stop::Interrupted)),
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.claim.run.id
    }

    pub(super) fn busy_with<T>(&self, work: impl FnOnce() -> T) -> T {
        self.busy.fetch_add(1, Ordering::Relaxed);
        let result = work();
        self.busy.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// While an agent is at work the run stays in hand anyway, and a `wait` beside it can end on time.
    pub(super) fn may_sleep(&self) -> bool {
        self.is_served && self.busy.load(Ordering::Relaxed) == 0
    }

    /// Whether the work may go on.
    pub(super) fn check_time(&self, deadline: Option<Instant>) -> Result<(), Stop> {
        if self.cancel.is_cancelled() {
            let is_for_good = self.claim.is_asked_to_cancel();
            return Err(if is_for_good {
                Stop::Halted(Status::Cancelled, CANCELLED.to_owned())
            } else {
                Stop::Interrupted
            });
        }
        deadline
            .filter(|deadline| *deadline <= Instant::now())
            .map_or(Ok(()), |_| Err(Stop::failed(Stop::TIMED_OUT)))
    }

    pub(super) fn redact(&self, text: impl Into<String>) -> String {
        self.redactor.text(text)
    }

    /// What the journal has of a step.
    pub(super) fn look<T>(&self, key: &str, look: impl FnOnce(&Step) -> T) -> Option<T> {
        self.claim.progress(|progress| progress.step(key).map(look))
    }

    pub(super) fn tell_of_retry(&self, key: &str, reason: &str, wait: Duration) {
        self.look(key, |step| (self.listener)(Update::Delayed(step, &self.redact(reason), wait)));
    }

    pub(super) fn record(&self, key: &str, event: Event) -> Result<(), runs::Error> {
        let update: fn(&Step) -> Option<Update<'_>> = match event {
            Event::Waiting { .. } => |step| Some(Update::Waiting(step)),
            Event::TryStarted { .. } => |step| Some(Update::Trying(step)),
            Event::Called { .. } => |step| Some(Update::Called(step, step.tries.last()?.calls.last()?)),
            Event::Refused { .. } => |step| Some(Update::Refused(step, step.tries.last()?.refusals.last()?)),
            Event::StepEnded { .. } => |step| Some(Update::Ended(step)),
            _ => |_| None,
        };
        self.claim.record(key, event)?;
        self.look(key, |step| update(step).map(self.listener));
        Ok(())
    }
}

/// Ends the watcher even if a host's listener panics.
struct Ending<'a>(&'a Cancel);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
