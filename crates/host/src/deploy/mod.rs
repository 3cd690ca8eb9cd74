//! Deploys that are checked first, and the leases that runs hold against them.
//!
//! ```no_run
//! use bailiwick_host::deploy::{self, Deployer, Options, Target};
//! use bailiwick_host::workspace::Surroundings;
//!
//! let target = Target::workspace("/srv/acme".into(), "desk")?;
//! let report = Deployer::new(Surroundings::new("/")).deploy("/home/me/desk".into(), &target, &Options::default())?;
//! println!("{:?}: {} files differ", report.outcome, report.changes.len());
//! # Ok::<(), deploy::Error>(())
//! ```

mod deployer;
mod lease;
mod push;

pub use bailiwick_deploy::{
    Change, ChangeKind, History, Options, Outcome, Removal, Report, Revision, Target,
};
use bailiwick_manifest::Diagnostic;

pub use self::deployer::Deployer;
pub use self::lease::Lease;
pub use self::push::{Push, Pushed};
use crate::workspace;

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
