//! The mount plan: all that an image will hold, as a value.

mod briefing;
mod compile;
mod render;

use std::collections::BTreeMap;
use std::path::Path;

use bailiwick_manifest::{
    AgentSpec, Credential, DeliverableSpec, EnvVar, Mode, OutputSurface, ToolSelection,
};
use bailiwick_policy::Layer;
use bailiwick_resolve::Bound;
use camino::Utf8PathBuf;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::compile::rehearse;
pub(crate) use self::render::render;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::format::{FORMAT, refuse_newer};
use crate::git::Repository;
use crate::path::ImagePath;
use crate::pin::{Files, LeftOut, Pinned};
use crate::tree::Node;

/// All that an image will hold, and its key.
///
/// A plan can be stored with serde and applied later. It names files on the host, so take one only from where you
/// would take code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MountPlan {
    format: u32,
    key: Digest,
    #[serde(flatten)]
    terms: Terms,
    inputs: Value,
    entries: Vec<Entry>,
    left_out: Vec<LeftOut>,
}

/// What a plan and its image say besides their files: who works there, and under which rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Terms {
    /// The manifest's slug.
    pub slug: String,
    /// The manifest's version.
    pub version: Version,
    /// Its bases as `slug@version`, nearest first.
    pub bases: Vec<String>,
    /// Who works in the image.
    pub agent: Option<AgentSpec>,
    /// The files and folders that the agent may only read.
    pub read_only: Vec<ImagePath>,
    /// The folders that the agent may write. No path here or in `read_only` is inside another.
    pub writable: Vec<ImagePath>,
    /// The environment, with credentials by name.
    pub env: Vec<EnvVar>,
    /// The secrets that the host supplies when a process starts.
    pub credentials: Vec<Credential>,
    /// The manifest's own policy.
    pub policy: Option<Layer>,
    /// Permissions and ceilings.
    pub narrowings: Vec<Layer>,
    /// The host's files that those layers came from.
    pub policy_files: Vec<Utf8PathBuf>,
    /// What a harvest is checked against.
    pub deliverable: Option<DeliverableSpec>,
    /// The tools that the host should offer.
    pub tool_selection: Vec<ToolSelection>,
    /// How the host should show the agent's output.
    pub output_surface: Option<OutputSurface>,
}

/// One thing to put in the image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Where.
    pub path: ImagePath,
    /// Whether the agent may change it.
    pub mode: Mode,
    /// What.
    #[serde(flatten)]
    pub content: Content,
}

/// What an [`Entry`] holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Content {
    /// A folder, empty but for other entries.
    Folder,
    /// A file whose text is in the plan.
    Text {
        /// The text.
        text: String,
        /// The digest of the template that it was rendered from, if any.
        template: Option<Digest>,
    },
    /// A copy of files on the host.
    Files(Files),
    /// A clone.
    Repository(Repository),
}

pub(crate) type Contents = BTreeMap<ImagePath, Content>;

pub(crate) fn add(contents: &mut Contents, path: ImagePath, content: Content) -> Result<()> {
    let earlier = contents.insert(path.clone(), content);
    earlier.map_or(Ok(()), |_| Err(Error::Collision { path: path.to_string() }))
}

impl MountPlan {
    /// Renders a composition's files and works out its key. It reads no file, clock or variable.
    pub fn compile(bound: &Bound, pinned: &Pinned) -> Result<Self> {
        let (terms, inputs, entries) = compile::compile(bound, pinned)?;
        let key = key(&terms, &inputs, &entries);
        Ok(Self { format: FORMAT, key, terms, inputs, entries, left_out: pinned.left_out.clone() })
    }

    /// Equal for two plans that give the agent the same image, wherever their sources lie.
    pub fn key(&self) -> Digest {
        self.key
    }

    /// The manifest's identity, the slots' modes, the environment and the policy.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// What goes in the image, parents first. `context.json` is not among them, as it differs from run to run.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// What the sources hold that the image will not, such as a link that leads out of its folder.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// Refuses a stored plan that is newer than this crate, or has been changed.
    pub(crate) fn verify(&self) -> Result<()> {
        refuse_newer(self.format, "the plan")?;
        if key(&self.terms, &self.inputs, &self.entries) == self.key {
            Ok(())
        } else {
            Err(Error::PlanAltered)
        }
    }

    pub(crate) fn repositories(&self) -> BTreeMap<ImagePath, Repository> {
        let repository = |entry: &Entry| match &entry.content {
            Content::Repository(repository) => Some((entry.path.clone(), repository.clone())),
            _ => None,
        };
        self.entries.iter().filter_map(repository).collect()
    }

    /// A digest of the entries at and beneath `path`.
    pub(crate) fn digest_beneath(&self, path: &ImagePath) -> Digest {
        Digest::of_json(
            self.entries.iter().filter(|entry| path.covers(&entry.path)).map(Entry::essence).collect(),
        )
    }
}

impl Terms {
    /// The terms without the locations of the files that they came from.
    pub(crate) fn essence(&self) -> Value {
        let mut terms = Self { policy_files: Vec::new(), ..self.clone() };
        terms.policy.iter_mut().chain(&mut terms.narrowings).for_each(|layer| layer.name.clear());
        json!(terms)
    }

    pub(crate) fn is_writable(&self, path: impl AsRef<Path>) -> bool {
        self.writable.iter().any(|root| root.covers(&path))
    }

    pub(crate) fn is_read_only(&self, path: impl AsRef<Path>) -> bool {
        self.read_only.iter().any(|root| root.covers(&path))
    }
}

impl Entry {
    fn essence(&self) -> Value {
        match &self.content {
            Content::Files(files) => json!([self.path, self.mode, files.digest]),
            content => json!([self.path, self.mode, content]),
        }
    }
}

fn key(terms: &Terms, inputs: &Value, entries: &[Entry]) -> Digest {
    Digest::of_json(json!([
        FORMAT,
        terms.essence(),
        inputs,
        entries.iter().map(Entry::essence).collect::<Value>()
    ]))
}

/// Joins entries, parents first, into one tree. `tree_of` supplies the files and repositories.
pub(crate) fn assemble<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    mut tree_of: impl FnMut(&'a Entry) -> Result<Node>,
) -> Result<Node> {
    let entries = Vec::from_iter(entries);
    let is_text = |entry: &Entry| matches!(entry.content, Content::Text { .. });
    let (mut image, mut clones) = (Node::empty_folder(), Vec::new());
    // An edit copies the listing of each folder on its way, so a run of texts goes in as one.
    for run in entries.chunk_by(|one, next| is_text(one) && is_text(next)) {
        let mut added = BTreeMap::new();
        for &entry in run {
            clones.extend(matches!(entry.content, Content::Repository(_)).then_some(&entry.path));
            let node = match &entry.content {
                Content::Folder => Node::empty_folder(),
                Content::Text { text, .. } => Node::file(text.as_str()),
                Content::Files(_) | Content::Repository(_) => tree_of(entry)?,
            };
            let path = entry.path.as_path();
            let is_blocked = path.ancestors().any(|above| {
                added.contains_key(above) || image.get(above).is_some_and(|node| !node.is_folder())
            });
            // A persistence path may name a file that a clone has.
            if is_blocked && entry.content == Content::Folder && clones.iter().any(|clone| clone.covers(path))
            {
                continue;
            }
            let node = match image.extract(path) {
                None if !is_blocked => node,
                Some(earlier) if !is_blocked && are_disjoint(&earlier, &node) => earlier.over(&node),
                _ => return Err(Error::Collision { path: entry.path.to_string() }),
            };
            added.insert(path.to_owned(), Some(node));
        }
        image = image.edited(added);
    }
    Ok(image)
}

fn are_disjoint(folder: &Node, other: &Node) -> bool {
    other.is_folder() && folder.over(other).files() == folder.files() + other.files()
}
