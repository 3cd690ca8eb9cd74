//! Runs a workspace's evals. Each case starts on a clean copy of the data, and is charged to the workspace's
//! budgets.
//!
//! ```no_run
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//! use bailiwick_runtime::eval::Suite;
//! use bailiwick_runtime::{Cancel, flow};
//!
//! let workspace = Workspace::open(&Surroundings::new("/srv/acme/workspaces/newsletter"))?;
//! let report = Suite::of(&workspace, &[])?.run(&flow::Options::default(), &Cancel::new(), &|_| ());
//! assert!(report.ok, "{} cases failed", report.failed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod report;
mod scratch;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use bailiwick_host::workspace::{Error, Workspace};
use bailiwick_manifest::{Case, Eval, Pin, Target};
use bailiwick_resolve::{Kind, Resource, Snapshot};
use parking_lot::Mutex;

pub use self::report::{CaseReport, Finding, Report};
use self::scratch::Scratch;
use crate::Cancel;
use crate::flow::{Options, Runner, Trial, Verdict};
use crate::parallel::side_by_side;

type BoxError = Box<dyn std::error::Error>;

/// Some cases of one workspace, at one revision.
#[derive(Debug, Clone)]
pub struct Suite {
    workspace: Workspace,
    /// Each case renews it.
    ladder: Snapshot,
    cases: Vec<Planned>,
    width: NonZeroUsize,
}

#[derive(Debug, Clone)]
struct Planned {
    file: Arc<Resource>,
    target: Target,
    judge: Option<String>,
    case: Case,
}

impl Suite {
    /// The cases of the evals with these names; or, with none, of every eval on the workspace's ladder.
    ///
    /// # Errors
    /// If one of them is missing or has errors. Nothing has been spent then. What goes wrong within a case is in its
    /// [`CaseReport`] instead.
    pub fn of(workspace: &Workspace, names: &[String]) -> Result<Self, Error> {
        let workspace = workspace.pinned()?;
        let ladder = workspace.snapshot()?;
        let mut wanted: Vec<_> = match names {
            [] => ladder.resources(Kind::Eval)?.into_iter().map(|file| file.name()).collect(),
            names => names.iter().map(String::as_str).collect(),
        };
        wanted.sort_unstable();
        wanted.dedup();
        let mut cases = Vec::new();
        for name in wanted {
            let file = ladder.find(Kind::Eval, name, &Pin::Any)?;
            let eval = file.get::<Eval>()?;
            let agent = eval.agent.iter().map(|name| Target::Agent(name.value.clone()));
            for target in agent.chain(eval.flow.iter().map(|name| Target::Flow(name.value.clone()))) {
                cases.extend(eval.cases.iter().map(|case| Planned {
                    file: Arc::clone(file),
                    target: target.clone(),
                    judge: eval.model.clone(),
                    case: case.clone(),
                }));
            }
        }
        Ok(Self { workspace, ladder, cases, width: NonZeroUsize::MIN })
    }

    /// Keeps the cases whose names hold `text`, in any case.
    #[must_use]
    pub fn matching(mut self, text: &str) -> Self {
        self.cases.retain(|planned| planned.case.name.to_lowercase().contains(&text.to_lowercase()));
        self
    }

    /// Runs this many cases at once, rather than one.
    #[must_use]
    pub fn parallel(self, width: NonZeroUsize) -> Self {
        Self { width, ..self }
    }

    /// Whether there is no case to run.
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// Runs every case, and tells `listener` as each ends. After `stop`, no more are begun.
    pub fn run(&self, options: &Options, stop: &Cancel, listener: &(dyn Fn(&CaseReport) + Sync)) -> Report {
        let runner = Runner::new(self.workspace.clone(), options.clone());
        let idle = Mutex::new(Vec::new());
        let run = |_, planned: &Planned| {
            let begun = Instant::now();
            let report = CaseReport::new(planned, self.trial(&runner, planned, &idle, stop), begun);
            listener(&report);
            report
        };
        Report::new(
            side_by_side(&self.cases, self.width.get(), |_| stop.is_cancelled(), run),
            self.cases.len(),
        )
    }

    /// `idle` has the copies of the data that no case is using.
    fn trial(
        &self,
        runner: &Runner,
        planned: &Planned,
        idle: &Mutex<Vec<Scratch>>,
        stop: &Cancel,
    ) -> Result<Verdict, BoxError> {
        let Planned { target, judge, case, .. } = planned;
        let used = idle.lock().pop();
        let copy = Scratch::like(&self.workspace, used)?;
        let scratch = &self.workspace.with_data(copy.folder())?.renewed(&self.ladder)?;
        let trial =
            Trial { scratch, target, task: &case.task, expect: &case.expect, judge: judge.as_deref() };
        let verdict = runner.trial(&trial, stop)?;
        idle.lock().push(copy);
        Ok(verdict)
    }
}
