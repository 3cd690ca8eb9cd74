//! An image's policy: the manifest's, its ceilings, and the modes of the slots.

use bailiwick_policy::{Anchors, Document, FsBlock, FsRules, Layer, LoadError, Policy, escape_path};
use camino::Utf8PathBuf;

use super::Image;
use crate::path::{ImagePath, RECORD_FOLDER};

/// The name of the layer that holds the modes, and of the base where nothing else supplies one.
const SLOTS_LAYER: &str = "the image's layout";

impl Image {
    /// Whether the manifest has a policy. Without one, and with none supplied, no program or host is granted.
    pub fn has_policy(&self) -> bool {
        self.terms().policy.is_some()
    }

    /// The host's files that the policy came from, which the agent must not be able to write.
    pub fn policy_files(&self) -> &[Utf8PathBuf] {
        &self.terms().policy_files
    }

    /// The layers of the policy, base first. Their relative rules start at the image.
    ///
    /// `supplied` is the base where the manifest has no policy, and narrows it where it has. A base with neither
    /// `fs.read` nor `fs.write` is granted the slots in their modes. The last layer keeps every read-only path so.
    pub fn layers(&self, supplied: Option<Layer>) -> Vec<Layer> {
        let (base, narrowings) = self.split_layers(supplied);
        [base].into_iter().chain(narrowings).collect()
    }

    /// The [`layers`](Self::layers) as a policy. The root of `anchors` is where the image is found.
    pub fn policy(&self, supplied: Option<Layer>, anchors: &Anchors) -> Result<Policy, LoadError> {
        let (base, narrowings) = self.split_layers(supplied);
        narrowings.into_iter().try_fold(Policy::new(base, anchors)?, |policy, layer| policy.narrow(layer))
    }

    fn split_layers(&self, supplied: Option<Layer>) -> (Layer, Vec<Layer>) {
        let mut given = self.terms().policy.clone().into_iter().chain(supplied);
        let mut base = given.next().unwrap_or_else(|| Layer::new(SLOTS_LAYER, Document::default()));
        let fs = base.document.fs.get_or_insert_default();
        if fs.read.is_none() && fs.write.is_none() {
            fs.read = Some(rules(self.read_only()).collect());
            fs.write = Some(rules(self.writable()).collect());
        }
        let record = [format!("./{RECORD_FOLDER}")].into_iter().collect();
        let deny = FsRules { any: record, write: rules(self.read_only()).collect() };
        let modes = Document { fs: Some(FsBlock { deny, ..FsBlock::default() }), ..Document::default() };
        (base, given.chain(self.terms().narrowings.clone()).chain([Layer::new(SLOTS_LAYER, modes)]).collect())
    }
}

fn rules(paths: &[ImagePath]) -> impl Iterator<Item = String> {
    paths.iter().map(|path| format!("./{}", escape_path(path.as_str())))
}
