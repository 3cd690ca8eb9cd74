//! agent.md: what an agent is given, and its prompt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frontmatter::{Front, Frontmatter, Manner};
use super::{Budget, Network, Provider, Window, lists};
use crate::diagnostic::{Problem, Report, suggest};
use crate::origin::Located;
use crate::policy::WrittenPolicy;
use crate::reader::Reader;
use crate::reference::Reference;
use crate::yaml::Node;

/// An agent.md. The agent's name is its folder's.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "agent.md frontmatter")]
#[non_exhaustive]
pub struct Agent {
    /// A name for people.
    pub name: Option<String>,
    /// What the agent does.
    pub description: Option<String>,
    /// `fast`, `default`, `max`, or a model's id.
    #[schemars(extend("examples" = ["fast", "default", "max"]))]
    pub model: Option<String>,
    /// How hard the model thinks.
    pub effort: Option<String>,
    /// Tools by name, and the groups `read`, `write`, `code` and `web`. `name: ask` asks a person each time.
    #[schemars(default, schema_with = "lists::schema")]
    pub tools: Option<Vec<Located<ToolGrant>>>,
    /// Tools and groups that it may not use, whatever `tools` says.
    #[schemars(default, schema_with = "lists::schema")]
    pub disallowed_tools: Vec<Located<String>>,
    /// `plan` makes the agent read-only.
    pub permission_mode: Option<PermissionMode>,
    /// Its skills. Without the key it has all that are on the ladder.
    #[schemars(default, schema_with = "lists::schema")]
    pub skills: Option<Vec<Located<String>>>,
    /// The agents that it may consult.
    #[schemars(default, schema_with = "lists::schema")]
    pub agents: Vec<Located<String>>,
    /// The names of the secrets that it needs.
    #[schemars(default, schema_with = "lists::schema")]
    pub secrets: Vec<Located<String>>,
    /// In USD: `2`, `$2`, `5/day` or `unlimited`. A bare amount is for a run.
    #[schemars(default, schema_with = "lists::scalar_schema")]
    pub budget: Option<Budget>,
    /// Where its models are served.
    pub provider: Option<Provider>,
    /// `none`, `trusted`, `open`, a list of hosts, or `{level, allow}`.
    #[schemars(default, schema_with = "Network::schema")]
    pub network: Option<Network>,
    /// Grants in place of the usual ones, with paths from the workspace's root.
    pub policy: Option<WrittenPolicy>,
    /// Whether it takes up the repository's `.agents/` folder.
    #[schemars(default)]
    pub workspace: bool,
    /// The manifest that its image is built from.
    pub manifest: Option<Located<Reference>>,
    /// The body.
    #[schemars(skip)]
    pub prompt: String,
    /// The keys as written.
    #[serde(skip)]
    pub frontmatter: Frontmatter,
}

/// How freely an agent acts. Only `plan` changes anything: no mode lifts a policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    /// As its policy says.
    #[serde(alias = "acceptEdits", alias = "dontAsk", alias = "bypassPermissions", alias = "auto")]
    Default,
    /// It may read and not write.
    Plan,
}

/// One entry of an agent's `tools`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolGrant {
    /// A tool's or a group's name.
    pub name: String,
    /// Whether a person is asked before each use.
    pub ask: bool,
}

/// A built-in set of tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Group {
    /// Reading files.
    Read,
    /// Reading and writing files.
    Write,
    /// Running commands.
    Code,
    /// Fetching public pages.
    Web,
    /// A group that only foldrun's own service has. It grants nothing.
    Hosted,
}

impl Group {
    /// The group that `name` means, if it means one.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "read" => Some(Self::Read),
            "write" | "files" => Some(Self::Write),
            "code" | "bash" => Some(Self::Code),
            "web" => Some(Self::Web),
            "search" | "history" | "desks" | "ask" | "peers" | "text" => Some(Self::Hosted),
            _ => None,
        }
    }

    /// The name under which a policy's tool rules know the group.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Code => "code",
            Self::Web => "web",
            Self::Hosted => "hosted",
        }
    }
}

impl Agent {
    /// Reads an agent.md. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut front = Front::read(reader, Manner::Strict)?;
            let mut names = |key| front.mentioned(key).map(|node| lists::names(front.reader, &node));
            let [tools, disallowed_tools, skills, agents, secrets] =
                ["tools", "disallowedTools", "skills", "agents", "secrets"].map(&mut names);
            Some(Self {
                name: front.take("name"),
                description: front.description(),
                model: front.take("model"),
                effort: front.take("effort"),
                tools: tools.map(|names| {
                    names.into_iter().filter_map(|name| tool_grant(front.reader, name)).collect()
                }),
                disallowed_tools: disallowed_tools.unwrap_or_default(),
                permission_mode: front.take("permissionMode"),
                skills,
                agents: agents.unwrap_or_default(),
                secrets: secrets.unwrap_or_default(),
                budget: front.parsed("budget", |text| Budget::parse(text, Window::Run)),
                provider: front.take("provider"),
                network: front.mentioned("network").and_then(|node| Network::read(front.reader, &node)),
                policy: front.with("policy", WrittenPolicy::from_node),
                workspace: front.take("workspace").unwrap_or(false),
                manifest: front.with("manifest", manifest),
                prompt: front.body(),
                frontmatter: front.finish(),
            })
        })
    }
}

fn manifest(reader: &mut Reader, node: &Node) -> Option<Located<Reference>> {
    let name = lists::name(reader, node)?;
    reader.located(&Node::text(node.at, name.value))
}

fn tool_grant(reader: &mut Reader, Located { value, origin }: Located<String>) -> Option<Located<ToolGrant>> {
    let (name, manner) = value
        .split_once(": ")
        .or_else(|| Some((value.strip_suffix(":ask")?, "ask")))
        .unwrap_or((&value, "allow"));
    let ask = match manner.trim() {
        "ask" => true,
        "allow" | "true" => false,
        "deny" | "false" => return None,
        other => {
            let problem = Problem::invalid(
                format!("`{other}` is not a way to grant `{name}`"),
                suggest(other, &["ask", "allow", "deny"]),
            );
            return reader.accept(origin.offset(), Err(problem));
        }
    };
    Some(origin.holding(ToolGrant { name: lists::unlinked(name.trim()).to_owned(), ask }))
}
