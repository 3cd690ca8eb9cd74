//! What makes workspaces run by themselves: schedules, webhooks, flows that follow flows, and taking up what is
//! queued, interrupted or overdue.
//!
//! All that it knows is in the workspaces' `runs/`, so any number of processes may serve one account.
//!
//! ```no_run
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::flow::Options;
//! use bailiwick_runtime::trigger::Triggers;
//!
//! let account = Workspace::open(&Surroundings::new("/srv/acme"))?;
//! Triggers::new(account, Options::default(), |report| println!("{report}")).run(&Cancel::new());
//! # Ok::<(), bailiwick_host::workspace::Error>(())
//! ```

mod clock;
mod schedule;
mod sweep;
mod webhook;

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Tier;
use parking_lot::Mutex;

use self::clock::Clock;
use self::sweep::Crew;
use crate::Cancel;
use crate::flow::{Error, Options, Runner};
use crate::runs::{Run, Time};

const TICK: Duration = Duration::from_millis(500);
const BETWEEN_PRUNINGS: Duration = Duration::from_hours(1);
/// How long a fault that lasts goes unrepeated.
const QUIET: Duration = Duration::from_secs(3_600);

/// Something for a server's log.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Report<'a> {
    /// This process has begun to work on a run.
    Began { workspace: &'a str, run: &'a Run },
    /// The run has ended or parked, or was interrupted.
    Rested { workspace: &'a str, run: &'a Run },
    /// Something is wrong, and will be tried again.
    Fault { workspace: &'a str, error: &'a Error },
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began { workspace, run } => {
                write!(formatter, "{workspace}/{} {}: running ({})", run.target.name(), run.id, run.cause)
            }
            Self::Rested { workspace, run } => {
                write!(formatter, "{workspace}/{} {}: {}", run.target.name(), run.id, run.status)?;
                run.error.iter().try_for_each(|error| write!(formatter, ": {error}"))
            }
            Self::Fault { workspace, error } => write!(formatter, "{workspace}: {error}"),
        }
    }
}

/// The triggers of one workspace, or of every workspace of an account, whenever it is added.
#[derive(Debug)]
pub struct Triggers {
    workspace: Workspace,
    options: Options,
    log: Log,
    began: Time,
    fires_schedules: bool,
    /// How long a run is kept after its end.
    retention: Option<Duration>,
}

impl Triggers {
    /// `workspace` stands for its whole account if it was opened in the account and in none of its workspaces.
    pub fn new(
        workspace: Workspace,
        options: Options,
        report: impl Fn(Report<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            workspace,
            options,
            log: Log { report: Box::new(report), faults: Mutex::default() },
            began: Time::now(),
            fires_schedules: true,
            retention: None,
        }
    }

    /// Leaves schedules to another machine, which has the same source and its own `runs/`.
    #[must_use]
    pub fn without_schedules(self) -> Self {
        Self { fires_schedules: false, ..self }
    }

    /// [Prunes](crate::runs::Runs::prune) the runs that ended at least `age` ago, on starting and then every hour.
    #[must_use]
    pub fn pruning_after(self, age: Duration) -> Self {
        Self { retention: Some(age), ..self }
    }

    /// Serves until `stop`. Runs that are in flight then are left interrupted, for the next process to resume.
    pub fn run(&self, stop: &Cancel) {
        let (crew, mut clock) = (Crew::new(&self.log, stop, self.began), Clock::new());
        std::thread::scope(|scope| {
            if let Some(age) = self.retention {
                let pruning = std::thread::Builder::new().spawn_scoped(scope, move || self.prune(age, stop));
                pruning.map(drop).unwrap_or_else(|error| tracing::warn!("no run is pruned: {error}"));
            }
            while !stop.is_cancelled() {
                self.for_each(|runner| {
                    let faults = if self.fires_schedules { clock.fire(runner) } else { Vec::new() };
                    faults.iter().for_each(|error| self.log.fault(runner.name(), error));
                    crew.sweep(scope, runner)
                });
                clock.tick();
                stop.wait(TICK);
            }
        });
    }

    fn prune(&self, age: Duration, stop: &Cancel) {
        while !stop.is_cancelled() {
            self.for_each(|runner| Ok(runner.runs().prune(age).map(drop)?));
            stop.wait(BETWEEN_PRUNINGS);
        }
    }

    /// A fault in one workspace holds up no other.
    fn for_each(&self, mut work: impl FnMut(&Runner) -> Result<(), Error>) {
        let runners =
            self.runners().inspect_err(|error| self.log.fault(self.workspace.root().as_str(), error));
        for runner in runners.iter().flatten() {
            work(runner).unwrap_or_else(|error| self.log.fault(runner.name(), &error));
        }
    }

    fn runners(&self) -> Result<Vec<Runner>, Error> {
        let workspaces = match self.workspace.tiers().folder(Tier::Project) {
            Some(_) => vec![Workspace::open(self.workspace.surroundings())?],
            None => self.workspace.siblings()?,
        };
        Ok(workspaces.into_iter().map(|workspace| Runner::new(workspace, self.options.clone())).collect())
    }
}

struct Log {
    report: Box<dyn Fn(Report<'_>) + Send + Sync>,
    /// When each was last reported.
    faults: Mutex<HashMap<String, Instant>>,
}

impl fmt::Debug for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Log").finish_non_exhaustive()
    }
}

impl Log {
    fn fault(&self, workspace: &str, error: &Error) {
        let (report, mut faults) = (Report::Fault { workspace, error }, self.faults.lock());
        faults.retain(|_, reported| reported.elapsed() < QUIET);
        faults.entry(report.to_string()).or_insert_with(|| {
            (self.report)(report);
            Instant::now()
        });
    }
}
