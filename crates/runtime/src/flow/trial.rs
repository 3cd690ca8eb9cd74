//! Trying an agent or a flow on scratch data, and checking what comes of it: one case of an eval.

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{Assertion, Target};

use super::archive::copy_files;
use super::assertion::Subject;
use super::session::Session;
use super::stop::Stop;
use super::{Error, Runner};
use crate::Cancel;
use crate::eval::Finding;
use crate::runs::{self, Detail, Status};

/// A task, and what is expected of its result.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial<'a> {
    /// The workspace over data that will be thrown away, from [`Workspace::with_data`].
    pub(crate) scratch: &'a Workspace,
    /// What is tried.
    pub(crate) target: &'a Target,
    /// What it is given.
    pub(crate) task: &'a str,
    /// What must hold.
    pub(crate) expect: &'a [Assertion],
    /// The model for `judge`. The default is the agent's provider's.
    pub(crate) judge: Option<&'a str>,
}

/// What came of a [`Trial`].
pub(crate) struct Verdict {
    /// The run. Its cost includes the judge's.
    pub(crate) detail: Detail,
    /// The result that was checked: the run's, or what a gate was shown.
    pub(crate) reply: Option<String>,
    /// One for each assertion, if there was a result to check.
    pub(crate) findings: Vec<Finding>,
}

impl Verdict {
    /// Whether there was a result, and every assertion held of it.
    pub(crate) fn passed(&self) -> bool {
        self.reply.is_some() && self.findings.iter().all(|finding| finding.failure.is_none())
    }
}

impl Runner {
    /// Runs a trial. It is charged to the real workspace's budgets, takes no lease and notifies nobody. A flow stops
    /// at its first gate, as nobody has approved what lies behind it, and is judged on its result until then.
    pub(crate) fn trial(&self, trial: &Trial<'_>, stop: &Cancel) -> Result<Verdict, Error> {
        let runner = Self::new(trial.scratch.clone(), self.options().clone());
        let mut job = runner.start(trial.target.clone(), trial.task)?;
        let (id, session) =
            (job.run().id.clone(), Session::open(&job.claim, trial.scratch, &runner, &|_| ())?);
        let outcome = session.run(stop);
        let reply = match &outcome {
            Ok(reply) => Some(reply.clone()),
            Err(Stop::Parked { gates, .. }) => gates.first().map(|gate| gate.previous.clone()),
            Err(_) => None,
        };
        let checked = reply
            .as_ref()
            .map(|reply| session.examine(trial, reply, &runner.runs().show(&id)?, stop))
            .transpose()?;
        drop(session);
        let (status, error) = job.settle(trial.scratch, outcome)?.unwrap_or((Status::Cancelled, None));
        job.claim.set_status(status, error)?;
        Ok(Verdict { detail: runner.runs().show(&id)?, reply, findings: checked.unwrap_or_default() })
    }
}

impl Session<'_> {
    fn examine(
        &self,
        trial: &Trial<'_>,
        reply: &str,
        so_far: &Detail,
        stop: &Cancel,
    ) -> Result<Vec<Finding>, Error> {
        let (root, _listening) = (self.workspace.root(), stop.pass_on(&self.cancel));
        let (mut agent, mut key) = (self.plan.last_agent(trial.target), "");
        for step in so_far.steps.iter().filter(|step| step.status == Status::Completed) {
            let Some(runs::Try { by: Target::Agent(name), outputs, .. }) = step.tries.last() else {
                continue;
            };
            (agent, key) = (name, &step.key);
            // The assertions may speak of what the steps left in `outputs/`.
            let (run, own) =
                (root.join("runs").join(self.id()), root.join("agents").join(name).join("outputs"));
            let restored = outputs
                .iter()
                .filter(|_| !own.is_symlink())
                .try_for_each(|kept| copy_files(&run.join(kept), &own));
            restored.map_err(runs::Error::of("restore", &own))?;
        }
        let check = |assertion| {
            let (workspace, judge) = (&self.present(None)?, trial.judge);
            self.check(
                assertion,
                &Subject { workspace, key, agent, reply, seat: None, judge, budgets: &[], deadline: None },
            )
        };
        let find = |assertion| {
            let failure = match check(assertion) {
                Ok(()) => None,
                Err(Stop::Failed(failure)) => Some(self.redact(failure.message)),
                Err(Stop::Halted(_, message)) => Some(message),
                Err(Stop::Broken(error)) => return Err(error),
                Err(Stop::Interrupted | Stop::Parked { .. }) => Some(super::session::CANCELLED.to_owned()),
            };
            Ok(Finding { assertion: Assertion::clone(assertion), failure })
        };
        trial.expect.iter().map(find).collect()
    }
}
