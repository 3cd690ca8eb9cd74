//! The workspace manifest.
//!
//! A [`Manifest`] is one file, cut into entries. A [`Merged`] chooses among the entries of a manifest and its
//! bases. Binding inputs to it gives a [`Spec`], in which no expression is left and every name and path is checked.

mod bind;
mod entry;
mod expression;
mod fields;
mod identity;
mod inputs;
mod merge;
mod mounts;
mod permissions;
pub(crate) mod schema;
mod substitute;

pub use bind::{STAND_IN, Spec};
pub use fields::{
    AgentSpec, Credential, EnvPart, EnvVar, Metadata, Mode, OutputKind, OutputSurface, SeedFile,
    SelectionKind, Slot, SubAgent, Surface, ToolSelection,
};
pub use identity::Identity;
pub use inputs::{Input, InputType, Inputs};
pub use merge::Merged;
pub use mounts::{Mount, RepoSource};

use self::entry::Entry;
use crate::diagnostic::{Problem, Report};
use crate::names;
use crate::origin::{Located, Origin};
use crate::reader::Reader;
use crate::reference::Reference;
use crate::yaml::{Node, Value};

type OrderedMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

const API_VERSIONS: [&str; 2] = ["bailiwick/v1", "xema.dev/workspace/v1"];
const KIND: &str = "WorkspaceManifest";

/// One manifest file, checked as far as is possible without its bases and inputs.
#[derive(Debug, Clone)]
pub struct Manifest {
    metadata: Located<Metadata>,
    extends: Option<Located<Reference>>,
    entries: Vec<Entry>,
}

impl Manifest {
    /// Reads a manifest. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let root = reader.yaml()?;
            check_format(reader, &root)?;
            reader.refuse_unknown_keys(
                &root,
                &["apiVersion", "kind", "extends", "metadata", "spec", "$schema"],
            );
            let metadata = reader.required(&root, "metadata").and_then(|node| metadata(reader, node));
            let stands_alone = root.get("extends").is_none();
            let extends = root.get("extends").and_then(|node| reader.located(node));
            let Value::Map(sections) = root.value else { return None };
            let spec = sections.into_iter().find(|section| section.key == "spec");
            let entries = spec.map(|spec| Entry::read_all(reader, spec.node)).unwrap_or_default();
            if stands_alone {
                reader.diagnostics.extend(merge::check_mentions(&entries.iter().collect::<Vec<_>>()));
            }
            Some(Self { metadata: metadata?, extends, entries })
        })
    }

    /// The slug, version and description.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Where the metadata is written.
    pub fn origin(&self) -> &Origin {
        &self.metadata.origin
    }

    /// The base that this manifest builds on.
    pub fn extends(&self) -> Option<&Located<Reference>> {
        self.extends.as_ref()
    }
}

/// Stops at a file of another format or version, whose other keys would all be reported in vain.
fn check_format(reader: &mut Reader, root: &Node) -> Option<()> {
    if root.as_map().is_none() {
        reader.error(root.at, root.mismatch("a manifest: `apiVersion`, `kind`, `metadata` and `spec`"));
        return None;
    }
    for (key, known) in [("apiVersion", &API_VERSIONS[..]), ("kind", &[KIND][..])] {
        let Some(node) = reader.required(root, key) else { continue };
        let found: String = reader.decode(node)?;
        if !known.contains(&found.as_str()) {
            let fix =
                format!("write `{key}: {}`; a file for a newer release needs that release", known.first()?);
            reader.error(
                node.at,
                Problem::new("unknown-format", format!("`{key}: {found}` is not supported"), fix),
            );
            return None;
        }
    }
    Some(())
}

fn metadata(reader: &mut Reader, node: &Node) -> Option<Located<Metadata>> {
    reader
        .refuse_unknown_keys(node, &["slug", "version", "title", "description", "surfaceCompat", "display"]);
    let slug = reader.required(node, "slug").and_then(|slug| reader.decode::<String>(slug));
    reader.accept(node.at_key("slug"), slug.as_deref().map_or(Ok(()), names::slug));
    let version = reader.required(node, "version").and_then(|version| {
        let text: String = reader.decode(version)?;
        let invalid = |_| {
            Problem::invalid(
                format!("`{text}` is not a semantic version"),
                "write three numbers, as in `1.2.0`",
            )
        };
        reader.accept(version.at, text.parse().map_err(invalid))
    });
    let [title, description] = ["title", "description"].map(|key| reader.decode(node.get(key)?));
    let surface_compat = node.get("surfaceCompat").and_then(|list| reader.decode(list)).unwrap_or_default();
    let display = node.get("display").and_then(|map| reader.decode(map)).unwrap_or_default();
    let metadata = Metadata { slug: slug?, version: version?, title, description, surface_compat, display };
    Some(reader.start.at(node.at).holding(metadata))
}
