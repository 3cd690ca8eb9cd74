//! The kinds of resource, and how each is read.

use std::fmt;
use std::sync::Arc;

use bailiwick_manifest::{
    Agent, Defaults, DeliverableSpec, Eval, Flow, Manifest, Report, Skill, Tool, WrittenPolicy,
    check_template,
};
use serde::Serialize;

/// What a resource is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// `manifests/*.yaml`, named by its slug.
    Manifest,
    /// `agents/<name>/agent.md`.
    Agent,
    /// `skills/<name>/SKILL.md` or `skills/<name>.md`.
    Skill,
    /// `tools/<name>.md`, `tools/<name>/tool.md` or `tools/<name>.ts`.
    Tool,
    /// `flows/<name>.md`.
    Flow,
    /// `evals/<name>.md`.
    Eval,
    /// `templates/<name>.hbs`, in a tier or in one of its skills.
    Template,
    /// `deliverable-specs/<name>.json`.
    DeliverableSpec,
    /// `prompts/<name>.md` or `.vue`.
    Prompt,
    /// A file under `scripts/`.
    Script,
    /// A folder under `modules/`.
    Module,
    /// A file under `knowledge/`, named by its path.
    Knowledge,
    /// A file under `memory/`, named by its path.
    Memory,
    /// A tier's `AGENTS.md`. Every tier's applies.
    AgentsMd,
    /// A tier's `policy.yaml`. Every tier's applies.
    Policy,
}

impl Kind {
    /// The extensions of a tool or a script in TypeScript or JavaScript.
    pub const CODE_EXTENSIONS: [&str; 8] = ["ts", "js", "mts", "mjs", "cts", "cjs", "tsx", "jsx"];

    /// Every kind.
    pub const ALL: [Self; 15] = [
        Self::Manifest,
        Self::Agent,
        Self::Skill,
        Self::Tool,
        Self::Flow,
        Self::Eval,
        Self::Template,
        Self::DeliverableSpec,
        Self::Prompt,
        Self::Script,
        Self::Module,
        Self::Knowledge,
        Self::Memory,
        Self::AgentsMd,
        Self::Policy,
    ];

    /// The kind's name on the command line and in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manifest => "manifest",
            Self::Agent => "agent",
            Self::Skill => "skill",
            Self::Tool => "tool",
            Self::Flow => "flow",
            Self::Eval => "eval",
            Self::Template => "template",
            Self::DeliverableSpec => "deliverable-spec",
            Self::Prompt => "prompt",
            Self::Script => "script",
            Self::Module => "module",
            Self::Knowledge => "knowledge",
            Self::Memory => "memory",
            Self::AgentsMd => "agents-md",
            Self::Policy => "policy",
        }
    }

    /// The folder of a tier that holds this kind. Empty for the two files at a tier's top.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Manifest => "manifests",
            Self::Agent => "agents",
            Self::Skill => "skills",
            Self::Tool => "tools",
            Self::Flow => "flows",
            Self::Eval => "evals",
            Self::Template => "templates",
            Self::DeliverableSpec => "deliverable-specs",
            Self::Prompt => "prompts",
            Self::Script => "scripts",
            Self::Module => "modules",
            Self::Knowledge => "knowledge",
            Self::Memory => "memory",
            Self::AgentsMd | Self::Policy => "",
        }
    }

    /// The kind that is called `name`, or whose folder is.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.as_str() == name || (kind.folder() == name && !name.is_empty()))
    }

    /// Whether resources of this kind have versions. In any other's name, `@` is a letter like the rest.
    pub fn is_versioned(self) -> bool {
        matches!(self, Self::Manifest | Self::Skill | Self::DeliverableSpec)
    }

    /// Whether every tier's file applies at once, so that none shadows another.
    pub fn accumulates(self) -> bool {
        matches!(self, Self::AgentsMd | Self::Policy)
    }

    /// Reads `text` as a file of this kind. `file` names it in diagnostics.
    pub fn read(self, file: &str, text: &str) -> Report<Definition> {
        fn shared<T>(report: Report<T>, wrap: fn(Arc<T>) -> Definition) -> Report<Definition> {
            report.map(|value| wrap(Arc::new(value)))
        }
        match self {
            Self::Manifest => shared(Manifest::read(file, text), Definition::Manifest),
            Self::Agent => shared(Agent::read(file, text), Definition::Agent),
            Self::Skill => shared(Skill::read(file, text), Definition::Skill),
            Self::Tool => shared(Tool::read(file, text), Definition::Tool),
            Self::Flow => shared(Flow::read(file, text), Definition::Flow),
            Self::Eval => shared(Eval::read(file, text), Definition::Eval),
            Self::DeliverableSpec => shared(DeliverableSpec::read(file, text), Definition::DeliverableSpec),
            Self::AgentsMd => shared(Defaults::read(file, text), Definition::AgentsMd),
            Self::Policy => shared(WrittenPolicy::read(file, text), Definition::Policy),
            Self::Template => check_template(file, text).map(|()| Definition::Opaque),
            _ => Report::new(Some(Definition::Opaque), Vec::new()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// A resource's file as a typed value.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Definition {
    /// A manifest, without its bases.
    Manifest(Arc<Manifest>),
    /// An agent.md.
    Agent(Arc<Agent>),
    /// A skill.
    Skill(Arc<Skill>),
    /// A tool declared in Markdown.
    Tool(Arc<Tool>),
    /// A flow.
    Flow(Arc<Flow>),
    /// An eval.
    Eval(Arc<Eval>),
    /// A deliverable spec.
    DeliverableSpec(Arc<DeliverableSpec>),
    /// An AGENTS.md.
    AgentsMd(Arc<Defaults>),
    /// A ceiling.
    Policy(Arc<WrittenPolicy>),
    /// A file that the resolver finds and does not interpret: a template, code or knowledge.
    Opaque,
}

impl Definition {
    /// What the file says that it is for.
    pub fn description(&self) -> Option<&str> {
        match self {
            Self::Manifest(manifest) => {
                manifest.metadata().description.as_ref().or(manifest.metadata().title.as_ref())
            }
            Self::Agent(agent) => agent.description.as_ref(),
            Self::Skill(skill) => skill.description.as_ref(),
            Self::Tool(tool) => tool.description.as_ref(),
            Self::Flow(flow) => flow.description.as_ref(),
            Self::Eval(eval) => eval.description.as_ref(),
            Self::DeliverableSpec(spec) => spec.output_contract.title.as_ref(),
            Self::AgentsMd(defaults) => defaults.description.as_ref(),
            Self::Policy(_) | Self::Opaque => None,
        }
        .map(|text| text.trim())
    }

    /// The keys of a Markdown file, as written.
    pub fn frontmatter(&self) -> Option<&bailiwick_manifest::Frontmatter> {
        match self {
            Self::Agent(agent) => Some(&agent.frontmatter),
            Self::Skill(skill) => Some(&skill.frontmatter),
            Self::Tool(tool) => Some(&tool.frontmatter),
            Self::Flow(flow) => Some(&flow.frontmatter),
            Self::Eval(eval) => Some(&eval.frontmatter),
            Self::AgentsMd(defaults) => Some(&defaults.frontmatter),
            _ => None,
        }
    }

    /// The value, if it is a `T`.
    pub(crate) fn downcast<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let any: Arc<dyn std::any::Any + Send + Sync> = match self.clone() {
            Self::Manifest(value) => value,
            Self::Agent(value) => value,
            Self::Skill(value) => value,
            Self::Tool(value) => value,
            Self::Flow(value) => value,
            Self::Eval(value) => value,
            Self::DeliverableSpec(value) => value,
            Self::AgentsMd(value) => value,
            Self::Policy(value) => value,
            Self::Opaque => return None,
        };
        any.downcast().ok()
    }
}
