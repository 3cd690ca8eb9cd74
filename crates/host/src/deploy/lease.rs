//! A run's lease, with the workspace at its revision.

use std::sync::Arc;
use std::time::SystemTime;

use bailiwick_resolve::{Folder, Source, Tier};

use super::Error;
use crate::workspace::Workspace;

/// A run's claim on one revision of a workspace. A deploy that comes while it lasts waits for it.
///
/// Dropping one counts as a crash: no deploy waits for it, and it can be resumed. In a workspace that was never
/// deployed, every call succeeds and does nothing.
#[derive(Debug)]
#[must_use = "a deploy does not wait for a lease that is dropped"]
pub struct Lease {
    held: bailiwick_deploy::Lease,
    workspace: Workspace,
}

impl Lease {
    /// Starts the run `run`, a name of letters, digits, `.`, `_` and `-`, on the live revision.
    ///
    /// # Errors
    /// If another process holds its lease.
    pub fn take(workspace: &Workspace, run: &str) -> Result<Self, Error> {
        Self::new(workspace, |project| bailiwick_deploy::Lease::take_in(project, run))
    }

    /// Takes up a run that was parked or that crashed, on the revision that it had.
    ///
    /// # Errors
    /// If another process holds its lease, or that was released or is over 30 days stale.
    pub fn resume(workspace: &Workspace, run: &str) -> Result<Self, Error> {
        Self::new(workspace, |project| bailiwick_deploy::Lease::resume_in(project, run))
    }

    fn new(
        workspace: &Workspace,
        hold: impl FnOnce(&dyn Source) -> Result<bailiwick_deploy::Lease, bailiwick_deploy::Error>,
    ) -> Result<Self, Error> {
        let workspace = workspace.pinned()?;
        // A run on scratch data is no run of the workspace's.
        let project =
            workspace.tiers().source(Tier::Project).filter(|_| workspace.root() == workspace.home());
        let held = hold(project.map_or(&Folder::new(workspace.root()), |project| &**project))?;
        let workspace = match held.source() {
            Some(source) => workspace.with_project(Arc::new(source.clone()))?,
            None => workspace,
        };
        Ok(Self { held, workspace })
    }

    /// The workspace at the lease's revision. So are those that are opened from its surroundings.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The revision's number.
    pub fn revision(&self) -> Option<u64> {
        self.held.revision()
    }

    /// Keeps the lease with no process alive, as for a run at a gate. Past `until`, no deploy waits for it.
    ///
    /// # Errors
    /// If the lease cannot be written.
    pub fn park(self, until: Option<SystemTime>) -> Result<(), Error> {
        Ok(self.held.park(until)?)
    }

    /// Ends the run, and applies a deploy that waited only for it.
    ///
    /// # Errors
    /// If the account cannot be written.
    pub fn release(self) -> Result<(), Error> {
        drop(self.workspace);
        Ok(self.held.release()?)
    }
}
