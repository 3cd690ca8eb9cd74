//! Runs of one flow that may not overlap.

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{Overlap, Target};
use bailiwick_resolve::{Kind, Snapshot};

use super::{Error, Runner, keys_of};
use crate::runs::{Run, Status};

impl Runner {
    /// Why a new run of `target` is skipped, if it is.
    pub(super) fn reason_to_skip(&self, target: &Target) -> Result<Option<String>, Error> {
        if overlap(&self.workspace().snapshot()?, target) != Some(Overlap::Skip) {
            return Ok(None);
        }
        let reason = |other: Run| {
            format!("the run {} is still {}, and the flow has `overlap: skip`", other.id, other.status)
        };
        Ok(self.runs().unfinished()?.into_iter().find(|other| other.target == *target).map(reason))
    }

    /// The id of the run that `run` must wait for, by its flow in `workspace`.
    pub(super) fn ahead_of(&self, run: &Run, workspace: &Workspace) -> Result<Option<String>, Error> {
        if run.status != Status::Queued || overlap(&workspace.snapshot()?, &run.target).is_none() {
            return Ok(None);
        }
        Ok(self.runs().unfinished()?.into_iter().find(|other| is_ahead(other, run)).map(|other| other.id))
    }

    /// The queued ones among `unfinished` that need wait for no other.
    pub(crate) fn next_in_line<'a>(&self, unfinished: &'a [Run]) -> Result<Vec<&'a Run>, Error> {
        let mut queued: Vec<_> = unfinished.iter().filter(|run| run.status == Status::Queued).collect();
        if !queued.is_empty() {
            let ladder = self.workspace().snapshot()?;
            queued.retain(|run| {
                overlap(&ladder, &run.target).is_none()
                    || !unfinished.iter().any(|other| is_ahead(other, run))
            });
        }
        Ok(queued)
    }
}

/// Nothing for a flow whose frontmatter is broken, whose run will say so.
fn overlap(ladder: &Snapshot, target: &Target) -> Option<Overlap> {
    let Target::Flow(name) = target else { return None };
    keys_of(ladder.lookup(Kind::Flow, name).ok()??).ok()?.overlap
}

fn is_ahead(other: &Run, run: &Run) -> bool {
    let is_earlier = (other.started, &other.id) < (run.started, &run.id);
    !run.has_begun
        && other.target == run.target
        && (other.has_begun || other.status != Status::Queued || is_earlier)
}
