//! Going through a workspace's open runs, and doing what each needs.

use std::collections::HashMap;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use camino::Utf8PathBuf;
use parking_lot::Mutex;

use super::{Log, Report};
use crate::Cancel;
use crate::flow::{Error, Runner, Update};
use crate::notify::Outbox;
use crate::runs::{self, Cause, Gate, Run, Status, Time};

/// The most runs of one workspace that a process works on at once. The rest stay queued. Notifications have as
/// much room again.
const MOST_AT_ONCE: usize = 16;
/// How long a run is left alone after its record could not be kept.
const REST: Duration = Duration::from_secs(30);

/// The threads that work on runs.
pub(super) struct Crew<'a> {
    log: &'a Log,
    stop: &'a Cancel,
    began: Time,
    /// The folder of each run that is in hand, or that is left alone until the given time.
    held: Mutex<HashMap<Utf8PathBuf, Option<Instant>>>,
}

impl<'a> Crew<'a> {
    pub(super) fn new(log: &'a Log, stop: &'a Cancel, began: Time) -> Self {
        Self { log, stop, began, held: Mutex::default() }
    }

    pub(super) fn sweep<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        runner: &Runner,
    ) -> Result<(), Error> {
        self.held.lock().retain(|_, until| until.is_none_or(|until| Instant::now() < until));
        let runs = runner.runs();
        let read =
            |id: String| runs.stored(&id).map_err(|error| self.log.fault(runner.name(), &error.into())).ok();
        let (ended, unfinished): (Vec<_>, Vec<_>) =
            runs.open()?.into_iter().filter_map(read).partition(|run| run.status.has_ended());
        let is_due = |run: &&Run| match run.status {
            Status::Running => true,
            Status::Queued => runs.is_asked_to_cancel(&run.id),
            _ => {
                run.wakes.is_some_and(|wakes| wakes <= Time::now())
                    || run.gates.iter().any(Gate::has_expired)
                    || runs.is_asked_to_cancel(&run.id)
            }
        };
        for run in unfinished.iter().filter(is_due).chain(runner.next_in_line(&unfinished)?) {
            self.spawn(scope, runner, run, MOST_AT_ONCE, Self::work)?;
        }
        for run in ended.iter().chain(&unfinished) {
            // One damaged outbox must hold up no other run.
            let next_try = Outbox::next_try(&runs.folder(&run.id))
                .map_err(|error| self.log.fault(runner.name(), &error.into()));
            if next_try.is_ok_and(|next| next.is_some_and(|next| next <= Time::now())) {
                self.spawn(scope, runner, run, 2 * MOST_AT_ONCE, |_, runner, id| runner.notify(id))?;
            }
        }
        for run in ended.iter().filter(|run| !runs.is_claimed(&run.id)) {
            self.finish(runner, run).unwrap_or_else(|error| self.log.fault(runner.name(), &error));
        }
        Ok(())
    }

    fn finish(&self, runner: &Runner, run: &Run) -> Result<(), Error> {
        // Trying a flow by hand while no server is up must not start its followers whenever one next is.
        if run.cause != Cause::Manual || run.ended >= Some(self.began) {
            runner.start_followers(run)?;
        }
        runner.release(run);
        runner.close(&run.id)
    }

    fn work(&self, runner: &Runner, id: &str) -> Result<(), Error> {
        let (Some(job), workspace) = (runner.take(id)?, runner.name()) else { return Ok(()) };
        let is_cancelled = runner.runs().is_asked_to_cancel(id);
        if !is_cancelled {
            job.check_tiers()?;
        }
        // Another process may have done it since the sweep looked.
        if is_cancelled || (!job.run().status.has_ended() && job.waits_for()?.is_none()) {
            (self.log.report)(Report::Began { workspace, run: job.run() });
            let tell_of_outage = |update: Update<'_>| {
                if let Update::Outage(cause) = update {
                    self.log.fault(workspace, &Error::Invalid(format!("its runs wait: {cause}")));
                }
            };
            let detail = job.served().work(self.stop, &tell_of_outage)?;
            (self.log.report)(Report::Rested { workspace, run: &detail.run });
        }
        Ok(())
    }

    /// Does `task` on a thread of its own, unless some process has the run in hand or there is no room.
    fn spawn<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        runner: &Runner,
        run: &Run,
        room: usize,
        task: fn(&Self, &Runner, &str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (folder, mut held) = (runner.runs().folder(&run.id), self.held.lock());
        let in_hand =
            held.iter().filter(|(other, until)| until.is_none() && other.parent() == folder.parent()).count();
        if in_hand >= room || held.contains_key(&folder) || runner.runs().is_claimed(&run.id) {
            return Ok(());
        }
        let (runner, id, key) = (runner.clone(), run.id.clone(), folder.clone());
        let work = move || {
            let outcome = task(self, &runner, &id).inspect_err(|error| self.log.fault(runner.name(), error));
            self.held.lock().insert(key, Some(Instant::now() + outcome.map_or(REST, |()| Duration::ZERO)));
        };
        thread::Builder::new()
            .spawn_scoped(scope, work)
            .map_err(runs::Error::of("start a thread for", &folder))?;
        held.insert(folder, None);
        Ok(())
    }
}
