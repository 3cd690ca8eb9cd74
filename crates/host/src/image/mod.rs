//! Planning, building and harvesting a workspace's images.
//!
//! ```
//! use bailiwick_host::image::{ApplyOptions, Inputs, Mounter};
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! let workspace = Workspace::open(&Surroundings::new(folder))?;
//! let mounter = Mounter::new(folder.join("cache"));
//! let plan = workspace.plan(&mounter, "primary-agent-base", &Inputs::new(), &[])?;
//! let image = mounter.apply(&plan, folder.join("image"), &ApplyOptions::default())?.image;
//! assert_eq!(image.writable()[0].as_str(), "deliverables");
//! # Ok(()) }
//! ```

pub use bailiwick_manifest::Inputs;
pub use bailiwick_mount::{
    Applied, ApplyOptions, Harvest, Image, ImagePath, MountPlan, Mounter, Outcome, RECORD_FOLDER, Secrets,
    Variable,
};
use camino::Utf8PathBuf;

use crate::workspace::{self, Workspace};

/// Why a reference could not be made into a plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The reference does not resolve.
    #[error(transparent)]
    Compose(#[from] workspace::Error),
    /// The inputs do not fit, or name something that is not on the ladder.
    #[error(transparent)]
    Bind(#[from] bailiwick_resolve::Error),
    /// A source cannot be read, or a template cannot be rendered.
    #[error(transparent)]
    Mount(#[from] bailiwick_mount::Error),
}

impl Workspace {
    /// Resolves a manifest or an agent, binds its inputs, pins its sources and compiles its plan.
    pub fn plan(
        &self,
        mounter: &Mounter,
        reference: &str,
        inputs: &Inputs,
        uploads: &[Utf8PathBuf],
    ) -> Result<MountPlan, Error> {
        Ok(mounter.plan(&self.compose(reference)?.bind(inputs)?, uploads)?)
    }
}
