//! Deploys that are checked first, and the leases that runs hold against them.
//!
//! ```
//! use bailiwick_host::deploy::{Deployer, Options, Outcome, Target};
//! use bailiwick_host::workspace::{self, Surroundings};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let home = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! workspace::init(&home.join("desk"))?;
//! let target = Target::workspace(&home.join("acme"), "desk")?;
//! let report = Deployer::new(Surroundings::new(home)).deploy(&home.join("desk"), &target, &Options::default())?;
//! assert_eq!((report.outcome, report.revision), (Outcome::Deployed, Some(1)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "postgres")]
mod database;
mod deployer;
mod lease;
mod push;

pub use bailiwick_deploy::{
    Change, ChangeKind, History, Options, Outcome, Removal, Report, Revision, Target,
};
use bailiwick_manifest::Diagnostic;
use camino::Utf8PathBuf;

#[cfg(feature = "postgres")]
pub use self::database::{follow, tier_of};
pub use self::deployer::{Deployer, name_of};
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
    /// A folder that was only guessed to be the account lacks a part of it.
    #[error(
        "{folder} does not look like the account, and would remove its `{removed}`; say what it is with --as"
    )]
    NotTheAccount {
        /// The folder.
        folder: Utf8PathBuf,
        /// The first such part.
        removed: String,
    },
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
