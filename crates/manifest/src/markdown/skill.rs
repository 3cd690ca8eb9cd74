//! SKILL.md, in the open Agent Skills format.
//!
//! Many skills in use break the format's rules in small ways, so nearly every fault here is a warning.

use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;
use serde_json::{Map, Value};

use super::frontmatter::{Front, Frontmatter, Manner};
use super::lists;
use crate::diagnostic::{Problem, Report};
use crate::names;
use crate::reader::Reader;
use crate::yaml::Node;

const MAX_DESCRIPTION: usize = 1024;

/// A SKILL.md. The skill's name on the ladder is its folder's.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(title = "SKILL.md frontmatter")]
#[non_exhaustive]
pub struct Skill {
    /// The folder's name: 1 to 64 characters, in kebab-case.
    pub name: Option<String>,
    /// What the skill does and when to use it, in at most 1,024 characters.
    pub description: Option<String>,
    /// The version that a pin is compared with. It may stand under `metadata` instead.
    #[schemars(default, schema_with = "lists::scalar_schema")]
    pub version: Option<Version>,
    /// The licence.
    pub license: Option<String>,
    /// What the skill needs of its surroundings.
    pub compatibility: Option<String>,
    /// Anything else.
    #[schemars(default)]
    pub metadata: Map<String, Value>,
    /// The tools that the skill expects to use. This grants nothing.
    #[schemars(default, schema_with = "lists::schema")]
    pub allowed_tools: Vec<String>,
    /// The body.
    #[schemars(skip)]
    pub instructions: String,
    /// The keys as written.
    #[serde(skip)]
    pub frontmatter: Frontmatter,
}

impl Skill {
    /// Reads a skill. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut front = Front::read(reader, Manner::Lenient)?;
            let metadata = front.node("metadata");
            let version = front.node("version").or_else(|| metadata.as_ref()?.get("version").cloned());
            let mut text = |key| {
                front
                    .node(key)
                    .map(|node| node.as_str().map_or_else(|| node.to_json().to_string(), str::to_owned))
            };
            let [name, license, compatibility] = ["name", "license", "compatibility"].map(&mut text);
            let skill = Self {
                name,
                description: front.description(),
                version: version.as_ref().and_then(Node::as_str).and_then(loose_version),
                license,
                compatibility,
                metadata: metadata.and_then(|node| node.to_json().as_object().cloned()).unwrap_or_default(),
                allowed_tools: front
                    .node("allowed-tools")
                    .map(|node| allowed_tools(&node))
                    .unwrap_or_default(),
                instructions: front.body(),
                frontmatter: front.finish(),
            };
            skill.warn(reader);
            Some(skill)
        })
    }

    fn warn(&self, reader: &mut Reader) {
        let mut warn = |key, problem| reader.warning(self.frontmatter.origin_of(key).offset(), problem);
        match self.name.as_deref().map(names::slug) {
            None => warn("name", Problem::missing_key("name")),
            Some(Err(problem)) => warn("name", problem),
            Some(Ok(())) => {}
        }
        match self.description.as_deref().map_or(0, |text| text.chars().count()) {
            0 => warn("description", Problem::missing_key("description")),
            length if length > MAX_DESCRIPTION => {
                let message =
                    format!("the description has {length} characters, and other programs may cut it");
                warn(
                    "description",
                    Problem::new("too-long", message, format!("shorten it to {MAX_DESCRIPTION}")),
                );
            }
            _ => {}
        }
    }
}

/// Skills often say `1.0` or `v2`.
fn loose_version(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    ["", ".0", ".0.0"].into_iter().find_map(|padding| format!("{text}{padding}").parse().ok())
}

/// A list; else entries parted by commas; else by spaces. Nothing inside parentheses parts them.
fn allowed_tools(node: &Node) -> Vec<String> {
    let Some(text) = node.as_str() else {
        return node.one_or_many().iter().filter_map(Node::as_str).map(str::to_owned).collect();
    };
    let text = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
    let split = |is_separator: fn(char) -> bool| -> Vec<String> {
        let mut depth = 0_usize;
        let parts = text.split(|letter| {
            depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
            depth == 0 && is_separator(letter)
        });
        parts.map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
    };
    Some(split(|letter| letter == ','))
        .filter(|parts| parts.len() > 1)
        .unwrap_or_else(|| split(char::is_whitespace))
}
