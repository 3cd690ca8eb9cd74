//! The image of an agent that names a manifest.

use bailiwick_host::image::{self, ApplyOptions, Image, Inputs, Mounter};
use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Agent;
use camino::Utf8PathBuf;

use super::Options;

/// In the workspace, where no agent reaches.
const IMAGES: &str = "runs/images";

/// How an agent's image is built.
#[derive(Debug, Clone, Default)]
pub struct ImageOptions {
    /// Where. The default is the workspace's `runs/images/<agent>`, whose work lasts from one task to the next.
    pub folder: Option<Utf8PathBuf>,
    /// The manifest's inputs.
    pub inputs: Inputs,
    /// Files for `uploads/`.
    pub uploads: Vec<Utf8PathBuf>,
    /// The session, the run and the job.
    pub apply: ApplyOptions,
}

pub(super) fn build(
    workspace: &Workspace,
    agent: &Agent,
    options: &Options,
) -> Result<Option<Image>, image::Error> {
    if agent.definition.manifest.is_none() {
        return Ok(None);
    }
    let (ImageOptions { folder, inputs, uploads, apply }, images) =
        (&options.image, workspace.root().join(IMAGES));
    let mounter = options.mounter.clone().unwrap_or_else(|| Mounter::new(images.join(".cache")));
    let plan = mounter.plan(&workspace.snapshot()?.compose_agent(&agent.resource)?.bind(inputs)?, uploads)?;
    let folder = folder.clone().unwrap_or_else(|| images.join(agent.name()));
    Ok(Some(mounter.apply(&plan, folder, apply)?.image))
}

/// The manifest's `defaultModel`, where it is a name.
pub(super) fn default_model(image: &Image) -> Option<&str> {
    image.terms().agent.as_ref()?.default_model.as_ref()?.as_str()
}
