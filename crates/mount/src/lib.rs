//! Builds the folder that an agent works in, its *image*, and collects what the agent leaves there.
//!
//! A [`Mounter`] takes a bound composition through four steps:
//!
//! 1. [`Mounter::pin`] turns branches into commits and folders into digests.
//! 2. [`MountPlan::compile`] renders the rest. It is pure, and the plan's key covers all that the agent will see.
//! 3. [`Mounter::apply`] writes what differs, and gives an [`Image`]. It survives a kill and keeps the agent's work.
//! 4. [`Mounter::harvest`] copies that work out and checks it against the deliverable spec.
//!
//! ```
//! use bailiwick_mount::resolve::{Inputs, Snapshot, Tiers};
//! use bailiwick_mount::{ApplyOptions, Mounter, Outcome};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! let bound = Snapshot::open(&Tiers::new())?.compose("primary-agent-base")?.bind(&Inputs::new())?;
//! let mounter = Mounter::new(folder.join("cache"));
//! let plan = mounter.plan(&bound, &[])?;
//!
//! let image = mounter.apply(&plan, folder.join("image"), &ApplyOptions::default())?.image;
//! std::fs::write(image.folder().join("deliverables/answer.md"), "42")?;
//!
//! let again = mounter.apply(&plan, image.folder(), &ApplyOptions::default())?;
//! assert_eq!(again.outcome, Outcome::Unchanged);
//!
//! let harvest = mounter.harvest(&image, folder.join("out"))?;
//! assert_eq!(harvest.files[0].path, "deliverables/answer.md");
//! # Ok(()) }
//! ```

#![forbid(unsafe_code)]

mod apply;
mod cache;
mod check;
mod digest;
mod error;
mod format;
mod git;
mod harvest;
mod image;
mod mounter;
mod path;
mod pin;
mod plan;
mod progress;
mod tree;

pub use apply::{Applied, ApplyOptions, Change, ChangeKind, Outcome, Preview};
/// Where the compositions that images are built from come from.
#[doc(no_inline)]
pub use bailiwick_resolve as resolve;
pub use cache::Pruned;
pub use check::{check_deliverable, check_seeds};
pub use digest::Digest;
pub use error::{BoxError, Error};
pub use format::FORMAT;
pub use git::Repository;
pub use harvest::{Harvest, HarvestedFile, Miss, Patch};
pub use image::{Image, Occupancy, Secrets, Variable};
pub use mounter::Mounter;
pub use path::{ImagePath, RECORD_FOLDER};
pub use pin::{Files, LeftOut, Part, Pinned, Source, SourceFile};
pub use plan::{Content, Entry, MountPlan, Terms};
pub use progress::Progress;
