//! Publishes revisions of a workspace to an account folder or, with the feature `postgres`, to PostgreSQL.
//!
//! A revision never changes, one link says which is live, and the workspace's data lies apart from both.
//!
//! ```
//! use bailiwick_deploy::{Lease, Options, Outcome, Target};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let scratch = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! # let source = scratch.join("desk");
//! # std::fs::create_dir(&source)?;
//! let target = Target::workspace(&scratch.join("acme"), "desk")?;
//! std::fs::write(source.join("AGENTS.md"), "Be brief.")?;
//! target.stage(&source)?.publish(&Options::default())?;
//!
//! // A deploy waits for the runs that are in flight.
//! let lease = Lease::take(&target.folder(), "run-1")?;
//! std::fs::write(source.join("AGENTS.md"), "Be thorough.")?;
//! assert_eq!(target.stage(&source)?.publish(&Options::default())?.outcome, Outcome::Waiting);
//!
//! lease.release()?;
//! assert_eq!(std::fs::read_to_string(target.folder().join("current/AGENTS.md"))?, "Be thorough.");
//! # Ok(()) }
//! ```
//!
//! This crate publishes what it is given. `bailiwick_host::deploy` checks a workspace first, and
//! `bailiwick-resolve` reads a deployed one.

#![cfg(unix)]
#![forbid(unsafe_code)]

mod account;
mod disk;
mod error;
pub mod git;
mod history;
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
mod report;
mod store;
mod tree;

pub use account::{Lease, Removal, Staged, Target};
pub use error::Error;
pub use history::{History, Revision};
pub use report::{Change, ChangeKind, Options, Outcome, Report};

/// The version of the records and listings that this crate writes, and the newest that it reads.
const FORMAT: u32 = 1;
