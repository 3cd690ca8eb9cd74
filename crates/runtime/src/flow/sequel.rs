//! What comes after a run rests: its notifications, and the flows that follow it.

use bailiwick_manifest::{Ending, Flow, Target, Trigger};
use bailiwick_resolve::Kind;

use super::{Error, Runner, keys_of};
use crate::notify::{Channels, Outbox};
use crate::runs::store::id_for;
use crate::runs::{Cause, Run, Status};

impl Runner {
    /// Sends what is due, and closes the run if it needs nothing more. No failure here changes its outcome.
    pub(crate) fn follow_up(&self, id: &str) {
        let close = || match self.followers(&self.runs().stored(id)?)?.is_empty() {
            true => self.close(id),
            false => Ok(()),
        };
        if let Err(error) = self.notify(id).and_then(|()| close()) {
            tracing::warn!("the run {id} cannot be followed up: {error}");
        }
    }

    pub(crate) fn notify(&self, id: &str) -> Result<(), Error> {
        let folder = self.runs().folder(id);
        if Outbox::next_try(&folder)?.is_none() {
            return Ok(());
        }
        let (options, inheritance) = (self.options(), self.workspace().snapshot()?.inheritance()?);
        let (secrets, equip) = (options.secrets(self.workspace())?, |sandbox| options.equip(sandbox));
        let channels = Channels {
            inheritance: &inheritance,
            secrets: &secrets,
            mail: options.mail.as_ref(),
            equip: &equip,
        };
        let gates = || match self.runs().get(id)?.status.has_ended() {
            true => Ok(Vec::new()),
            false => self.runs().progress(id).map(|progress| progress.gates()),
        };
        Ok(Outbox::send(&folder, &channels, &gates)?)
    }

    /// Takes a run off the open list, if it has ended and nothing is left to send.
    pub(crate) fn close(&self, id: &str) -> Result<(), Error> {
        let _admission = self.runs().admission()?;
        let run = self.runs().stored(id)?;
        if run.status.has_ended() && Outbox::next_try(&self.runs().folder(id))?.is_none() {
            self.runs().mark_closed(id)?;
        }
        Ok(())
    }

    /// Adds a run of each flow that follows `run`, unless some process has.
    pub(crate) fn start_followers(&self, run: &Run) -> Result<(), Error> {
        let (followers, Some(ended)) = (self.followers(run)?, run.ended) else { return Ok(()) };
        for name in followers {
            let id = id_for(ended, &format!("{name} after {}", run.id));
            if !self.runs().folder(&id).exists() {
                let task = self.runs().show(&run.id)?.reply.or(run.error.clone()).unwrap_or_default();
                let cause = Cause::Flow { after: run.id.clone(), chain: chain_to(run) };
                drop(self.add(id, Target::Flow(name), cause, &task)?);
            }
        }
        Ok(())
    }

    /// A flow that led to `run` is not among them, so no chain is endless.
    fn followers(&self, run: &Run) -> Result<Vec<String>, Error> {
        let (Target::Flow(ended), true) = (&run.target, run.status.has_ended()) else {
            return Ok(Vec::new());
        };
        let follows = |flow: &Flow| {
            let is_after = flow.after.as_ref().is_some_and(|after| after.value == *ended);
            flow.trigger == Trigger::Flow && is_after && counts(&flow.on, run.status)
        };
        let (ladder, chain) = (self.workspace().snapshot()?, chain_to(run));
        let files = ladder
            .winners(Kind::Flow)?
            .into_iter()
            .filter(|file| keys_of(file).is_ok_and(|flow| follows(&flow)));
        Ok(files.map(|file| file.name().to_owned()).filter(|name| !chain.contains(name)).collect())
    }
}

/// The flows that led to `run`, and its own.
fn chain_to(run: &Run) -> Vec<String> {
    let earlier = if let Cause::Flow { chain, .. } = &run.cause { chain.as_slice() } else { &[] };
    earlier.iter().cloned().chain([run.target.name().to_owned()]).collect()
}

/// Whether a flow's `on` takes this end of the flow before it.
fn counts(on: &[Ending], status: Status) -> bool {
    let takes = |ending: &Ending| match ending {
        Ending::Completed => status == Status::Completed,
        Ending::Failed => status.is_failure(),
        Ending::Cancelled => status == Status::Cancelled,
        Ending::Any => status != Status::Skipped,
    };
    if on.is_empty() { takes(&Ending::Completed) } else { on.iter().any(takes) }
}
