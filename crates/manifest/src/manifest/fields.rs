//! The typed parts of a manifest's `spec`. Their doc comments are the descriptions in the JSON Schema.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A top-level folder of the workspace image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Slot {
    /// The bound inputs.
    Inputs,
    /// Files attached by the caller.
    Uploads,
    /// Knowledge spaces and other projects.
    References,
    /// The repositories to work in.
    Repos,
    /// The contract for the agent's output.
    DeliverableSpecs,
    /// The agent's output.
    Deliverables,
}

impl Slot {
    /// Every slot.
    pub const ALL: [Self; 6] = [
        Self::Inputs,
        Self::Uploads,
        Self::References,
        Self::Repos,
        Self::DeliverableSpecs,
        Self::Deliverables,
    ];

    /// The slot's key in a manifest, and its folder in the image.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Uploads => "uploads",
            Self::References => "references",
            Self::Repos => "repos",
            Self::DeliverableSpecs => "deliverable-specs",
            Self::Deliverables => "deliverables",
        }
    }

    /// The mode of a mount that gives none.
    pub fn default_mode(self) -> Mode {
        if matches!(self, Self::Repos | Self::Deliverables) { Mode::ReadWrite } else { Mode::ReadOnly }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// Whether the agent may change what is mounted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// It may not.
    ReadOnly,
    /// It may.
    ReadWrite,
}

/// A manifest's identity and description.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Metadata {
    /// The manifest's name on the ladder.
    #[schemars(pattern(r"^[a-z0-9]+(-[a-z0-9]+)*$"), length(min = 1, max = 64))]
    pub slug: String,
    /// A semantic version.
    pub version: semver::Version,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What the manifest is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Where the manifest is meant to be used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub surface_compat: Vec<Surface>,
    /// Anything that a host's interface wants to show.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub display: Map<String, Value>,
}

/// A way of starting an agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Surface {
    /// As a job of a workflow.
    Workflow,
    /// In a conversation.
    AgentSession,
}

/// Who works in the image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentSpec {
    /// The agent's name. If the ladder has an agent of this name, its prompt and restrictions apply.
    pub slug: String,
    /// Its role, in any words.
    pub role: Option<String>,
    /// The stage of the work, in any words. Also spelt `phase`.
    #[serde(alias = "phase")]
    pub stage: Option<String>,
    /// The deliverable spec that its output must satisfy.
    pub deliverable_spec_ref: Option<String>,
    /// A model's name, or a map that the host understands.
    pub default_model: Option<Value>,
    /// The agents that it may delegate to.
    #[serde(default)]
    pub sub_agents: Vec<SubAgent>,
}

/// An agent that another may delegate to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubAgent {
    /// Its name.
    pub slug: String,
    /// What the delegating agent calls it.
    pub alias: Option<String>,
    /// A model's name, or a map that the host understands.
    pub default_model: Option<Value>,
}

/// A file that is there before the agent starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeedFile {
    /// The slot that holds it.
    pub slot: Slot,
    /// Its path in the slot.
    pub path: String,
    /// The name of a Handlebars template on the ladder.
    pub template: Option<String>,
    /// Its text, in place of a template. With `vars` the text is itself a Handlebars template.
    pub content: Option<String>,
    /// The template's variables.
    #[serde(default)]
    pub vars: Map<String, Value>,
}

/// An environment variable as it is written.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EnvEntry {
    /// An UPPER_SNAKE name.
    pub(crate) name: String,
    /// Text, which may hold `${input.name}` and `${credential.NAME}`.
    #[schemars(extend("type" = ["string", "number", "boolean"]))]
    pub(crate) value: String,
}

/// An environment variable, complete but for the credentials in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvVar {
    /// An UPPER_SNAKE name.
    pub name: String,
    /// The pieces to join when a process starts.
    pub value: Vec<EnvPart>,
}

/// A piece of a variable's value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EnvPart {
    /// Literal text.
    Text(String),
    /// The value of the credential of this name.
    Credential(String),
}

/// A skill to mount.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SkillEntry {
    /// The skill's name on the ladder.
    pub(crate) slug: String,
    /// An exact version or a range.
    #[schemars(extend("type" = ["string", "number"]))]
    pub(crate) version: Option<String>,
}

/// A secret that the host supplies when a process starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Credential {
    /// The name that `${credential.NAME}` uses.
    pub name: String,
    /// What sort of secret it is, for the host.
    pub kind: Option<String>,
    /// Where the host finds it. The default is the host's variable of the same name.
    pub source_ref: Option<String>,
    /// Whether a process may start without it.
    #[serde(default)]
    pub required: bool,
}

/// A tool, or a provider of tools, that the host should offer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolSelection {
    /// Whether this selects one tool or all of a provider's.
    pub kind: SelectionKind,
    /// The sort of provider.
    pub provider_kind: Option<String>,
    /// Which provider.
    pub resource_id: Option<String>,
    /// Which tool.
    pub tool_name: Option<String>,
}

/// How much a [`ToolSelection`] selects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SelectionKind {
    /// All of a provider's tools.
    Provider,
    /// One tool.
    Tool,
}

/// How the host shows the agent's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OutputSurface {
    /// What is shown.
    pub kind: OutputKind,
    /// The port that it is served on.
    pub port: Option<u16>,
    /// A path that answers once it is ready.
    pub health_path: Option<String>,
    /// Whether to open it without being asked.
    pub auto_open: Option<bool>,
}

/// What an [`OutputSurface`] shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputKind {
    /// Nothing.
    None,
    /// A web server.
    Web,
    /// Static files.
    Static,
    /// An application.
    App,
    /// A tunnel to a port.
    Tunnel,
}
