//! A deliverable spec: the files that an agent must leave behind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Problem, Report};
use crate::names;
use crate::reader::Reader;
use crate::reference::{Pin, Reference};

/// The files that an agent must leave behind. Keys other than these are allowed, and ignored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliverableSpec {
    /// The spec's name, with `@` and a version if it has one.
    #[serde(rename = "ref")]
    pub reference: String,
    /// What sort of thing is delivered, in the author's words.
    pub kind: Option<String>,
    /// A JSON Schema (2020-12) that each JSON file must satisfy.
    pub content_schema: Option<serde_json::Value>,
    /// Which files go where.
    pub output_contract: OutputContract,
}

/// Which files are delivered, and where.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputContract {
    /// A heading for the contract.
    pub title: Option<String>,
    /// The folder that the paths start from.
    #[serde(default)]
    pub target_slot: TargetSlot,
    /// The files.
    #[serde(default)]
    pub files: Vec<ContractFile>,
}

/// The folder that a contract's paths start from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum TargetSlot {
    /// `deliverables/`.
    #[default]
    Deliverables,
    /// A repository under `repos/`.
    Repos {
        /// The repository's name.
        repo_slug: String,
    },
}

/// One file of a contract.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContractFile {
    /// Where the file belongs.
    pub canonical_path: String,
    /// Other places where it is accepted, in order.
    #[serde(default)]
    pub fallback_paths: Vec<String>,
    /// Whether a harvest fails without it. It does unless this is `false`.
    #[serde(default = "yes")]
    pub required: bool,
    /// What the agent is told that the file is for.
    pub purpose: Option<String>,
    /// What the file holds.
    pub content_kind: Option<ContentKind>,
}

fn yes() -> bool {
    true
}

/// What a delivered file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContentKind {
    /// JSON, which must satisfy the content schema.
    Json,
    /// Any text.
    Text,
}

impl DeliverableSpec {
    /// Reads a spec written as JSON. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let start = reader.start.clone();
            let text = start.text();
            let spec: Self = serde_json::from_str(text).map_err(|error| report_json(reader, &error)).ok()?;
            let at = |value: &str| text.find(&format!("\"{value}\"")).unwrap_or(0);
            if let TargetSlot::Repos { repo_slug } = &spec.output_contract.target_slot {
                reader.accept(0, names::segment(repo_slug));
            }
            for file in &spec.output_contract.files {
                for path in std::iter::once(&file.canonical_path).chain(&file.fallback_paths) {
                    if let (Err(problem), false) = (names::relative_path(path), reader.is_full()) {
                        reader.error(at(path), problem);
                    }
                }
            }
            Some(spec)
        })
    }

    /// The version in `ref`, if there is one.
    pub fn version(&self) -> Option<semver::Version> {
        match self.reference.parse() {
            Ok(Reference { pin: Pin::Exact(version), .. }) => Some(version),
            _ => None,
        }
    }
}

fn report_json(reader: &mut Reader, error: &serde_json::Error) {
    let at = reader.start.offset_of(error.line(), error.column());
    let full = error.to_string();
    let message = full.split(" at line ").next().unwrap_or(&full);
    reader.error(
        at,
        if error.is_data() {
            let code = if message.starts_with("missing field") { "missing-key" } else { "wrong-type" };
            Problem::new(code, message, "compare the file with `bailiwick schema deliverable-spec`")
        } else {
            Problem::new(
                "syntax",
                format!("this is not valid JSON: {message}"),
                "check the commas, quotes and brackets",
            )
        },
    );
}
