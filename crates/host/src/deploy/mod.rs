//! Deploys that are checked first, and the leases that runs hold against them.
//!
//! ```no_run
//! use bailiwick_host::deploy::{self, Options, Target};
//! use bailiwick_host::workspace::Surroundings;
//!
//! let target = Target::workspace("/srv/acme".into(), "desk")?;
//! let report = deploy::to_account(&Surroundings::new("/home/me/desk"), &target, &Options::default())?;
//! println!("{:?}: {} files differ", report.outcome, report.changes.len());
//! # Ok::<(), deploy::Error>(())
//! ```

mod lease;
mod push;

use std::sync::Arc;

pub use bailiwick_deploy::{
    Change, ChangeKind, History, Options, Outcome, Removal, Report, Revision, Target,
};
use bailiwick_manifest::Diagnostic;
use bailiwick_resolve::deployed::Deployment;
use bailiwick_resolve::{Kind, Tier};

pub use self::lease::Lease;
pub use self::push::{Push, Pushed};
use crate::workspace::{self, Surroundings, Workspace};

/// Why a deploy was refused, or a lease could not be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder is not a whole workspace.
    #[error("nothing was deployed, as the source lacks {0}")]
    Incomplete(&'static str),
    /// The check found these errors.
    #[error("nothing was deployed, as the check found {} error{}", .0.len(), if .0.len() == 1 { "" } else { "s" })]
    Refused(Vec<Diagnostic>),
    /// A push would delete the branch that the workspace comes from.
    #[error("the branch `{0}` is the live workspace, and cannot be deleted")]
    MainBranch(String),
    /// The source could not be opened.
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    /// The destination refused, or failed.
    #[error(transparent)]
    Store(#[from] bailiwick_deploy::Error),
}

/// Checks the workspace in the folder `source.start`, and publishes it as `target`.
///
/// # Errors
/// If it has errors, or the account refuses it. Nothing has changed then.
pub fn to_account(source: &Surroundings, target: &Target, options: &Options) -> Result<Report, Error> {
    // Listed before the check, so that a file which changes after it is noticed.
    let staged = target.stage(&source.start)?;
    check_for(source, target)?;
    Ok(staged.publish(options)?)
}

/// The workspace that a deploy to `target` made, at the revision in its `report`, even while that waits.
///
/// # Errors
/// If the workspace or the revision is gone.
pub fn open(host: &Surroundings, target: &Target, report: &Report) -> Result<Workspace, Error> {
    let place = Deployment::new(target.account(), &report.name);
    let workspace = Workspace::open(&Surroundings { start: place.workspace(), ..host.clone() })?;
    let Some(number) = report.revision else { return Ok(workspace) };
    let source = place.open(number).map_err(workspace::Error::of("open", &place.revision(number)))?;
    Ok(workspace.with_project(Arc::new(source))?)
}

/// Checks the workspace in the folder `source.start` against the library and the ceilings of `target`'s account.
///
/// # Errors
/// If it has errors.
pub fn check_for(source: &Surroundings, target: &Target) -> Result<(), Error> {
    let account = Some(target.account()).filter(|account| account.is_dir());
    check_workspace(&Workspace::alone(source, Tier::Project, account)?)
}

/// Checks the folder `source.start` as one tier, with no other around it but those in `source.sources`.
///
/// # Errors
/// If it has errors.
pub fn check_as(source: &Surroundings, tier: Tier) -> Result<(), Error> {
    let ladder = Workspace::alone(source, tier, None)?;
    let snapshot = ladder.snapshot()?;
    let has = |kind| snapshot.resources_in(kind, tier..=tier).is_ok_and(|own| !own.is_empty());
    match tier {
        Tier::Project => check_workspace(&ladder),
        // The wrong folder would take the ceiling away from every worker.
        _ if !Kind::ALL.into_iter().any(has) => {
            Err(Error::Incomplete("any file of a tier, such as `policy.yaml`"))
        }
        _ => refuse_errors(&ladder),
    }
}

fn check_workspace(workspace: &Workspace) -> Result<(), Error> {
    let ladder = workspace.snapshot()?;
    let has = |kind| {
        let own = ladder.resources_in(kind, Tier::Project..=Tier::Project);
        own.map(|own| !own.is_empty()).map_err(workspace::Error::from)
    };
    let lack = match (has(Kind::AgentsMd)?, has(Kind::Agent)? || has(Kind::Manifest)?) {
        (true, true) => return refuse_errors(workspace),
        (false, _) => "an AGENTS.md",
        (true, false) => "an agent in `agents/` or a manifest in `manifests/`",
    };
    Err(Error::Incomplete(lack))
}

fn refuse_errors(workspace: &Workspace) -> Result<(), Error> {
    let errors: Vec<_> =
        workspace.check_alone()?.diagnostics.into_iter().filter(Diagnostic::is_error).collect();
    if errors.is_empty() { Ok(()) } else { Err(Error::Refused(errors)) }
}
