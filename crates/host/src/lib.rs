//! The standard composition of the Bailiwick crates: open a workspace, check it, build its image, confine a
//! command in it and, with the feature `tools`, call its tools.
//!
//! | Module | Start at | For |
//! |---|---|---|
//! | [`workspace`] | [`Workspace::open`](workspace::Workspace::open) | Finding the tiers; listing, resolving and checking what is in them |
//! | [`image`] | [`Workspace::plan`](workspace::Workspace::plan) | Building an agent's workspace image, and harvesting it |
//! | [`confine`] | [`confine::in_place`] | Running a command under a policy |
//! | `deploy` | `Deployer` | Publishing a workspace to an account |
//! | `hook`, a feature | `Hook::new` | Answering Claude Code's PreToolUse hook |
//! | `secrets`, a feature | `Workspace::secrets` | The values behind `${NAME}` |
//! | `tools`, a feature | `Tools::open` | Listing, calling and serving tools |
//!
//! The crates whose types these take and give are here too, as [`manifest`], [`policy`] and [`resolve`], so this is
//! the only one to depend on.
//!
//! ```
//! use bailiwick_host::workspace::{self, Surroundings, Workspace};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! workspace::init(folder)?;
//! let workspace = Workspace::open(&Surroundings::new(folder))?;
//! assert_eq!(workspace.check(&[])?.errors(), 0);
//!
//! let policy = workspace.agent_view("assistant")?.policy;
//! assert!(policy.write("storage/report.md").is_allowed());
//! assert!(!policy.write("policy.yaml").is_allowed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod confine;
#[cfg(unix)]
pub mod deploy;
#[cfg(feature = "hook")]
pub mod hook;
pub mod image;
#[cfg(all(feature = "secrets", unix))]
pub mod secrets;
#[cfg(all(feature = "tools", unix))]
pub mod tools;
pub mod workspace;

pub use bailiwick_manifest as manifest;
pub use bailiwick_policy as policy;
pub use bailiwick_resolve as resolve;
