//! JSON Schema for each authored format.

use schemars::schema_for;

use crate::{Agent, Defaults, DeliverableSpec, Eval, Flow, Skill, markdown};

/// A format that people write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A workspace manifest.
    Manifest,
    /// `policy.yaml`.
    Policy,
    /// A deliverable spec.
    DeliverableSpec,
    /// `AGENTS.md`.
    AgentsMd,
    /// `agent.md`.
    Agent,
    /// `SKILL.md`.
    Skill,
    /// A Markdown tool file.
    Tool,
    /// A flow.
    Flow,
    /// An eval.
    Eval,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 9] = [
        Self::Manifest,
        Self::Policy,
        Self::DeliverableSpec,
        Self::AgentsMd,
        Self::Agent,
        Self::Skill,
        Self::Tool,
        Self::Flow,
        Self::Eval,
    ];

    /// The format's name on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manifest => "manifest",
            Self::Policy => "policy",
            Self::DeliverableSpec => "deliverable-spec",
            Self::AgentsMd => "agents-md",
            Self::Agent => "agent",
            Self::Skill => "skill",
            Self::Tool => "tool",
            Self::Flow => "flow",
            Self::Eval => "eval",
        }
    }

    /// The JSON Schema (2020-12) of a file, or of a Markdown file's frontmatter.
    pub fn schema(self) -> serde_json::Value {
        let schema = match self {
            Self::Manifest => crate::manifest::schema::schema(),
            Self::Policy => {
                let mut schema = schema_for!(bailiwick_policy::Document);
                if let Some(properties) = schema.get_mut("properties").and_then(|keys| keys.as_object_mut()) {
                    properties.insert("$schema".to_owned(), serde_json::json!({ "type": "string" }));
                }
                schema
            }
            Self::DeliverableSpec => schema_for!(DeliverableSpec),
            Self::AgentsMd => schema_for!(Defaults),
            Self::Agent => schema_for!(Agent),
            Self::Skill => schema_for!(Skill),
            Self::Tool => schema_for!(markdown::tool::Keys),
            Self::Flow => schema_for!(Flow),
            Self::Eval => schema_for!(Eval),
        };
        schema.to_value()
    }
}
