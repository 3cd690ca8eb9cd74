//! Starting, answering, resuming and cancelling runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_host::deploy::Lease;
use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::Target;

use super::plan::Plan;
use super::{Error, Job, MOST_BYTES, Options};
use crate::Cancel;
use crate::runs::journal::Event;
use crate::runs::store::id_for;
use crate::runs::{Answer, Cause, Gate, Run, Runs, Status, Time};

/// Runs the flows and agents of one workspace. It is cheap to clone, and any number of runners in any number of
/// processes may share a workspace. A run is named by its id, or by the end of it.
#[derive(Debug, Clone)]
pub struct Runner(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    workspace: Workspace,
    runs: Runs,
    options: Options,
}

impl Runner {
    /// A runner that has touched nothing yet.
    pub fn new(workspace: Workspace, options: Options) -> Self {
        let runs = Runs::of(workspace.root());
        Self(Arc::new(Parts { workspace, runs, options }))
    }

    /// The workspace's records.
    pub fn runs(&self) -> &Runs {
        &self.0.runs
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        &self.0.workspace
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    /// The workspace's name, which is its folder's.
    pub(crate) fn name(&self) -> &str {
        self.workspace().home().file_name().unwrap_or_default()
    }

    /// Adds a run. It is `queued`, or `skipped` if its flow's `overlap` says so.
    ///
    /// # Errors
    /// If the target, or anything that it names, is missing or broken. No run is recorded then.
    pub fn start(&self, target: Target, task: &str) -> Result<Job, Error> {
        if matches!(target, Target::Agent(_)) && task.trim().is_empty() {
            return Err(Error::Invalid("an agent needs a task".to_owned()));
        }
        let plan = Plan::new(self.workspace(), &self.workspace().snapshot()?, &target, BTreeMap::new())?;
        let task = self.options().redactor(self.workspace(), &plan)?.text(task);
        self.add_anew(&target, &Cause::Manual, &task)
    }

    pub(crate) fn add_anew(&self, target: &Target, cause: &Cause, task: &str) -> Result<Job, Error> {
        loop {
            let id = id_for(Time::now(), &format!("{} {:?}", std::process::id(), std::time::Instant::now()));
            if let Some(job) = self.add(id, target.clone(), cause.clone(), task)? {
                return Ok(job);
            }
        }
    }

    /// Adds a run, unless there is one with this id.
    pub(crate) fn add(
        &self,
        id: String,
        target: Target,
        cause: Cause,
        task: &str,
    ) -> Result<Option<Job>, Error> {
        if task.len() > MOST_BYTES {
            return Err(Error::Invalid("the task is over 16 MiB".to_owned()));
        }
        let _admission = self.runs().admission()?;
        if self.runs().folder(&id).exists() {
            return Ok(None);
        }
        let mut run = Run::queued(id, target, cause);
        if let Some(reason) = self.reason_to_skip(&run.target)? {
            (run.status, run.ended, run.error) = (Status::Skipped, Some(run.started), Some(reason));
        }
        // A follower's task is what the run before it said, and so is trusted no further.
        let narrowings = match &run.cause {
            Cause::Flow { after, .. } => self.runs().progress(after)?.terms.narrowings,
            _ => Vec::new(),
        };
        let mut terms = self.options().terms(self.workspace());
        terms.narrowings.retain(|layer| !narrowings.contains(layer));
        terms.narrowings.extend(narrowings);
        Ok(Some(Job::new(self, self.runs().create(run, task.to_owned(), terms)?)))
    }

    /// Fails if this process lacks a tier of the run, or a model for one of its agents, and so could not get far with it.
    pub fn check_models(&self, run: &str) -> Result<(), Error> {
        let (workspace, id) = (self.workspace(), self.runs().find(run)?);
        let (target, progress) = (self.runs().stored(&id)?.target, self.runs().progress(&id)?);
        // A tier that is missing may be the one that names the model.
        self.check_tiers(&id, progress.terms.tiers)?;
        let pinned = progress.flows;
        // What else is amiss in the files as they now are may not be so at the run's revision.
        let plan = Plan::new(workspace, &workspace.snapshot()?, &target, pinned.unwrap_or_default()).ok();
        let mut agents = plan.iter().flat_map(|plan| plan.agents.keys());
        let fault =
            agents.find_map(|agent| crate::workspace::engine(workspace, agent, &self.options().agent).err());
        fault.map_or(Ok(()), |fault| Err(Error::Invalid(fault.to_string())))
    }

    /// Records a person's answer. `step` says which gate it is for, where the run waits at several.
    ///
    /// # Errors
    /// If the run waits at no such gate, or that has expired.
    pub fn answer(&self, run: &str, step: Option<&str>, answer: Answer) -> Result<Job, Error> {
        let mut job = self.claim(run)?;
        let (id, status) = (job.run().id.clone(), job.run().status);
        let gates = job.claim.progress(|progress| progress.gates());
        if gates.is_empty() || status.has_ended() {
            return Err(Error::Status { id, status, action: "answered" });
        }
        let meant: Vec<_> = gates.iter().filter(|gate| step.is_none_or(|step| step == gate.step)).collect();
        let [gate] = meant[..] else {
            return Err(Error::WhichGate(gates.into_iter().map(|gate| gate.step).collect()));
        };
        if let Some(late) =
            gates.iter().find(|other| other.has_ended_its_run() || (*other == gate && gate.has_expired()))
        {
            if late.has_ended_its_run() {
                job.work(&Cancel::new(), &|_| ())?;
            }
            return Err(Error::Expired(late.step.clone()));
        }
        let redactor = self.options().secrets(self.workspace())?.redactor();
        let text = answer.text.filter(|text| !text.trim().is_empty()).map(|text| redactor.text(text));
        self.narrow(&job)?;
        // In this order, a kill between the two leaves a run that parks again, not an answer that nobody acts on.
        job.claim.set_status(Status::Queued, None)?;
        job.claim.record(&gate.step, Event::Answered { answer: Answer { text, ..answer } })?;
        Ok(job)
    }

    /// Takes up a run that was interrupted or is queued. One that failed or was stopped tries again from the steps
    /// that did not finish.
    ///
    /// # Errors
    /// If another process is working on it, it has completed, or it has ended and its revision is no longer live.
    pub fn resume(&self, run: &str) -> Result<Job, Error> {
        let mut job = self.claim(run)?;
        let id = job.run().id.clone();
        if job.run().gates.iter().any(Gate::has_ended_its_run) {
            job.work(&Cancel::new(), &|_| ())?;
            job = self.claim(&id)?;
        }
        match job.run().status {
            status @ (Status::Completed | Status::Skipped) => {
                Err(Error::Status { id, status, action: "resumed" })
            }
            status => {
                self.narrow(&job)?;
                if status.has_ended() { self.reopen(job) } else { Ok(job) }
            }
        }
    }

    /// Adds this host's narrowings to a run's own, since another process may do the work.
    fn narrow(&self, job: &Job) -> Result<(), Error> {
        let mut narrowings = self.options().agent.tools.narrowings.clone();
        job.claim.progress(|progress| narrowings.retain(|layer| !progress.terms.narrowings.contains(layer)));
        if !narrowings.is_empty() {
            job.claim.record("", Event::Narrowed { narrowings })?;
        }
        Ok(())
    }

    fn reopen(&self, mut job: Job) -> Result<Job, Error> {
        if job.run().revision.is_some() {
            let lease = Lease::take(self.workspace(), &job.run().id)?;
            if lease.revision() != job.run().revision {
                lease.release()?;
                return Err(Error::Superseded(job.run().id.clone()));
            }
        }
        let _admission = self.runs().admission()?;
        self.runs().mark_open(&job.run().id)?;
        job.claim.forget_cancelling()?;
        job.claim.record("", Event::Reopened)?;
        job.claim.run.has_begun = false;
        job.claim.set_status(Status::Queued, None)?;
        Ok(job)
    }

    /// Ends a run, and gives it as it then stands. If another process is working on it and is slow to stop, that
    /// is still `running`.
    ///
    /// # Errors
    /// If it had ended already.
    pub fn cancel(&self, run: &str) -> Result<Run, Error> {
        let id = self.runs().find(run)?;
        let status = self.runs().stored(&id)?.status;
        if status.has_ended() {
            return Err(Error::Status { id, status, action: "cancelled" });
        }
        self.runs().ask_to_cancel(&id)?;
        match (0..10).find_map(|_| self.take(&id).transpose()).transpose()? {
            Some(job) => Ok(job.work(&Cancel::new(), &|_| ())?.run),
            None => Ok(self.runs().get(&id)?),
        }
    }

    fn claim(&self, run: &str) -> Result<Job, Error> {
        let id = self.runs().find(run)?;
        let job = self.take(&id)?.ok_or(Error::Busy(id))?;
        job.check_tiers().map(|()| job)
    }

    /// The run as it is, unless another process has it.
    pub(crate) fn take(&self, id: &str) -> Result<Option<Job>, Error> {
        Ok(self.runs().claim(id)?.map(|claim| Job::new(self, claim)))
    }

    /// Lets go of the revision of a run that ended without its lease in hand. That may have been done before.
    pub(crate) fn release(&self, run: &Run) {
        if let Some(Err(error)) =
            run.revision.and_then(|_| Lease::resume(self.workspace(), &run.id).ok()).map(Lease::release)
        {
            tracing::warn!("{error}");
        }
    }
}
