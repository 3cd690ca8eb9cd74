//! Runs of one flow that may not overlap.

use bailiwick_manifest::{Overlap, Target};
use bailiwick_resolve::{Kind, Snapshot};

use super::{Error, Runner, keys_of};
use crate::runs::{Run, Status};

impl Runner {
    /// Nothing for a flow whose frontmatter is broken, whose run will say so.
    pub(super) fn overlap(&self, target: &Target) -> Option<Overlap> {
        overlap_in(&self.workspace().snapshot().ok()?, target)
    }

    /// The id of the run that `run` must wait for.
    pub(super) fn ahead_of(&self, run: &Run) -> Result<Option<String>, Error> {
        if run.status != Status::Queued || self.overlap(&run.target).is_none() {
            return Ok(None);
        }
        Ok(self.runs().unfinished()?.into_iter().find(|other| is_ahead(other, run)).map(|other| other.id))
    }

    /// The queued ones among `unfinished` that need wait for no other.
    pub(crate) fn next_in_line<'a>(&self, unfinished: &'a [Run]) -> Vec<&'a Run> {
        let queued: Vec<_> = unfinished.iter().filter(|run| run.status == Status::Queued).collect();
        let ladder = (!queued.is_empty()).then(|| self.workspace().snapshot().ok()).flatten();
        let is_in_line =
            |run: &Run| ladder.as_ref().and_then(|ladder| overlap_in(ladder, &run.target)).is_some();
        queued
            .into_iter()
            .filter(|run| !(is_in_line(run) && unfinished.iter().any(|other| is_ahead(other, run))))
            .collect()
    }
}

fn overlap_in(ladder: &Snapshot, target: &Target) -> Option<Overlap> {
    let Target::Flow(name) = target else { return None };
    keys_of(ladder.lookup(Kind::Flow, name).ok()??).ok()?.overlap
}

fn is_ahead(other: &Run, run: &Run) -> bool {
    let is_earlier = (other.started, &other.id) < (run.started, &run.id);
    !run.has_begun
        && other.target == run.target
        && (other.has_begun || other.status != Status::Queued || is_earlier)
}
