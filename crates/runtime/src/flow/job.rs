//! A run that this process holds: beginning it, and recording where it comes to rest.
//!
//! Every part of coming to rest can be done again, and the status is written once the rest is safe. So after a kill
//! at any point, working on the run again finishes it.

use bailiwick_host::deploy::Lease;
use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Kind;

use super::gate::Pending;
use super::session::{CANCELLED, Listener, PULSE, Session};
use super::stop::{Failure, Stop};
use super::{Error, Runner, outage};
use crate::Cancel;
use crate::notify::{Notice, Outbox};
use crate::runs::journal::Event;
use crate::runs::store::Claim;
use crate::runs::{Detail, Run, Status, Time};

/// A run that takes its process down with it must not do so for ever.
const MOST_IDLE_RESUMPTIONS: u32 = 10;

/// A run that no other process can work on. Dropping it leaves the run as it is, for `serve` or a later
/// [`Runner::resume`].
#[derive(Debug)]
#[must_use = "nothing happens until `work` is called"]
pub struct Job {
    pub(super) runner: Runner,
    pub(super) claim: Claim,
    is_served: bool,
}

impl Job {
    pub(super) fn new(runner: &Runner, claim: Claim) -> Self {
        Self { runner: runner.clone(), claim, is_served: false }
    }

    /// Lets a long `wait` park the run, for a caller that will take it up again.
    pub(crate) fn served(self) -> Self {
        Self { is_served: true, ..self }
    }

    /// The flows whose files no longer say what they did when the run began. It keeps to what they said.
    pub fn edited_flows(&self) -> Result<Vec<String>, Error> {
        let (ladder, pinned) =
            (self.runner.workspace().snapshot()?, self.claim.progress(|progress| progress.flows.clone()));
        let present = |name: &str| ladder.lookup(Kind::Flow, name).ok()??.text().ok();
        Ok(pinned
            .into_iter()
            .flatten()
            .filter(|(name, text)| present(name) != Some(text))
            .map(|(name, _)| name)
            .collect())
    }

    /// The workspace that it is a run of.
    pub fn workspace(&self) -> &Workspace {
        self.runner.workspace()
    }

    /// The run as it stands.
    pub fn run(&self) -> &Run {
        &self.claim.run
    }

    /// The run that this one must wait for, by its flow's `overlap`.
    pub fn waits_for(&self) -> Result<Option<String>, Error> {
        self.runner.ahead_of(self.run(), self.runner.workspace())
    }

    /// Works until the run ends or parks at a gate, and sends what `notify` asks for. A run that fails is not an
    /// error here. When `stop` is given, the run is left interrupted.
    pub fn work(mut self, stop: &Cancel, listener: Listener<'_>) -> Result<Detail, Error> {
        if self.run().status.has_ended() {
            self.runner.release(self.run());
        } else if let Some(workspace) = self.await_turn(stop, listener)? {
            self.advance(&workspace, stop, listener)?;
        }
        let (id, Self { runner, claim, .. }) = (self.run().id.clone(), self);
        // Whoever is notified may answer at once, and must find the run free.
        drop(claim);
        runner.follow_up(&id);
        Ok(runner.runs().show(&id)?)
    }

    /// The workspace with its tiers as they are when the run may begin or go on, unless it is stopped first.
    fn await_turn(&mut self, stop: &Cancel, listener: Listener<'_>) -> Result<Option<Workspace>, Error> {
        let runner = self.runner.clone();
        let sources = &runner.workspace().surroundings().sources;
        while !self.claim.is_asked_to_cancel() {
            let gives_up = || stop.wait(PULSE) || self.claim.is_asked_to_cancel();
            if let Some(workspace) = outage::settled(runner.workspace(), sources, listener, gives_up)? {
                let _admission = runner.runs().admission()?;
                if runner.ahead_of(self.run(), &workspace)?.is_none() {
                    if self.run().status == Status::Running {
                        self.claim.record("", Event::Resumed)?;
                    }
                    (self.claim.run.has_begun, self.claim.run.wakes) = (true, None);
                    self.claim.set_status(Status::Running, None)?;
                    return Ok(Some(workspace));
                }
            }
            if stop.wait(PULSE) {
                return Ok(None);
            }
        }
        self.claim.set_status(Status::Cancelled, Some(CANCELLED.to_owned()))?;
        runner.release(self.run());
        Ok(None)
    }

    fn advance(&mut self, workspace: &Workspace, stop: &Cancel, listener: Listener<'_>) -> Result<(), Error> {
        let lease = match self.lease(workspace) {
            Ok(lease) => lease,
            Err(error) => return self.rest(workspace, Status::Failed, Some(error.to_string())),
        };
        let outcome = self.go(lease.workspace(), stop, listener);
        match self.settle(lease.workspace(), outcome)? {
            None => {}
            Some((status @ (Status::AwaitingApproval | Status::Waiting), _)) => {
                let gates = self.claim.progress(|progress| progress.gates());
                let until = gates.iter().filter(|gate| !gate.optional).filter_map(|gate| gate.expires).min();
                let workspace = lease.workspace().clone();
                lease.park(until.and_then(Time::to_system_time))?;
                self.rest(&workspace, status, None)?;
            }
            Some((status, error)) => {
                self.rest(lease.workspace(), status, error)?;
                // The run has ended whether or not a deploy that waited for it can be applied.
                lease.release().unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        Ok(())
    }

    fn lease(&mut self, workspace: &Workspace) -> Result<Lease, Error> {
        let id = &self.claim.run.id;
        if self.claim.run.revision.is_some() {
            return Ok(Lease::resume(workspace, id)?);
        }
        let lease = Lease::take(workspace, id)?;
        if lease.revision().is_some() {
            self.claim.run.revision = lease.revision();
            self.claim.set_status(Status::Running, None)?;
        }
        Ok(lease)
    }

    fn go(&self, workspace: &Workspace, stop: &Cancel, listener: Listener<'_>) -> Result<String, Stop> {
        if self.claim.progress(|progress| progress.idle_resumptions) > MOST_IDLE_RESUMPTIONS {
            return Err(Stop::halted(format!(
                "it was interrupted over {MOST_IDLE_RESUMPTIONS} times without finishing a step"
            )));
        }
        let mut session =
            Session::open(&self.claim, workspace, &self.runner, listener).map_err(Stop::halted)?;
        session.is_served = self.is_served;
        session.run(stop)
    }

    /// Records an outcome in the journal, and gives the status that it means, if it is one to rest at.
    pub(super) fn settle(
        &mut self,
        workspace: &Workspace,
        outcome: Result<String, Stop>,
    ) -> Result<Option<(Status, Option<String>)>, Error> {
        Ok(Some(match outcome {
            Ok(reply) => {
                self.claim.record("", Event::Replied { reply }).map(|()| (Status::Completed, None))?
            }
            Err(Stop::Parked { gates, wakes }) => {
                let status = if gates.is_empty() { Status::Waiting } else { Status::AwaitingApproval };
                self.claim.run.wakes = wakes;
                self.open_gates(workspace, gates).map(|()| (status, None))?
            }
            Err(Stop::Failed(Failure { status, message, .. }) | Stop::Halted(status, message)) => {
                (status, Some(message))
            }
            Err(Stop::Interrupted) => {
                self.claim.record("", Event::Paused)?;
                return Ok(None);
            }
            Err(Stop::Broken(error)) => return Err(error),
        }))
    }

    fn open_gates(&self, workspace: &Workspace, gates: Vec<Pending>) -> Result<(), Error> {
        for pending in gates {
            let key = pending.step().to_owned();
            if self.claim.progress(|progress| progress.step(&key).is_some_and(|step| step.gate.is_none())) {
                self.claim.record(&key, Event::GateOpened { gate: pending.open(workspace.root()) })?;
            }
        }
        Ok(())
    }

    fn rest(&mut self, workspace: &Workspace, status: Status, error: Option<String>) -> Result<(), Error> {
        if let Err(error) = self.announce(workspace, status, error.clone()) {
            tracing::warn!("the run {} cannot notify: {error}", self.run().id);
        }
        Ok(self.claim.set_status(status, error)?)
    }

    /// Puts what `notify` asks for in the outbox.
    fn announce(&self, workspace: &Workspace, status: Status, error: Option<String>) -> Result<(), Error> {
        let inheritance = workspace.snapshot()?.inheritance()?;
        let Some(notify) = inheritance.nearest(|defaults| defaults.notify.as_ref()) else { return Ok(()) };
        let (cost, reply, gates, round) = self
            .claim
            .progress(|so_far| (so_far.cost, so_far.reply.clone(), so_far.gates(), so_far.reopenings));
        let run = Run { status, error, cost, ..self.run().clone() };
        let gates = if status.has_ended() { vec![None] } else { gates.into_iter().map(Some).collect() };
        for gate in gates {
            let occasion = format!("{round} {}", gate.as_ref().map_or("", |gate| &gate.step));
            if let Some(notice) = Notice::of(self.runner.name(), &run, reply.as_deref(), gate) {
                Outbox::add(&self.claim.folder, notify, &notice, &occasion)?;
            }
        }
        Ok(())
    }
}
