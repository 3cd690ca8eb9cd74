//! From an agent's `tools` and `disallowedTools` to tool files and tool rules.

use std::sync::Arc;

use bailiwick_manifest::{Group, Tool, ToolGrant, nearest};
use bailiwick_policy::{Block, Grant, Rules};

use crate::error::Gathered;
use crate::{Definition, Error, Kind, Resource, Snapshot, Tier};

/// The tools of the groups, which the runtime supplies.
const BUILT_IN: [&str; 7] =
    ["read.file", "read.list", "read.search", "write.file", "write.edit", "code.run", "web.fetch"];

/// A tool file that an agent may call.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentTool {
    /// The file.
    pub resource: Arc<Resource>,
    /// The dotted name of the tool, or what the names of the file's tools start with: `time` for `time.ts`,
    /// `github` for any file of the module `@scope/github`, `workspace.kanban` for `.agents/tools/kanban.ts`.
    pub name: String,
    /// The module's name, or `workspace` for `.agents/`.
    pub namespace: Option<String>,
    /// How it is defined.
    pub definition: ToolDefinition,
}

/// How an [`AgentTool`] is defined.
#[derive(Debug, Clone)]
pub enum ToolDefinition {
    /// In Markdown.
    Declared(Arc<Tool>),
    /// By the exports of a TypeScript or JavaScript file, which the resolver does not read.
    TypeScript,
}

impl AgentTool {
    /// The tool that a resource of [`Kind::Tool`] is.
    ///
    /// # Errors
    /// If its file has errors.
    pub fn new(resource: &Arc<Resource>) -> Result<Self, Error> {
        let definition = match resource.definition()? {
            Definition::Tool(tool) => ToolDefinition::Declared(Arc::clone(tool)),
            _ => ToolDefinition::TypeScript,
        };
        let namespace = resource.place.namespace().map(str::to_owned);
        Ok(Self {
            resource: Arc::clone(resource),
            name: call_name(resource).to_owned(),
            namespace,
            definition,
        })
    }

    /// The tool's file, if it is Markdown.
    pub fn declared(&self) -> Option<&Tool> {
        match &self.definition {
            ToolDefinition::Declared(tool) => Some(tool),
            ToolDefinition::TypeScript => None,
        }
    }
}

fn call_name(tool: &Resource) -> &str {
    tool.module().filter(|_| !tool.path.ends_with(".md")).unwrap_or(tool.name())
}

/// Whether `name` is `outer`, or a dotted name beneath it.
fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[derive(Default)]
pub(super) struct Toolbox {
    pub(super) tools: Vec<AgentTool>,
    pub(super) groups: Vec<Group>,
    pub(super) calls: Block,
    pub(super) asks: Vec<Group>,
    pub(super) refused: Vec<Group>,
}

impl Toolbox {
    pub(super) fn new(
        ladder: &Snapshot,
        agent: &bailiwick_manifest::Agent,
        faults: &mut Gathered,
    ) -> Result<Self, Error> {
        let (mut toolbox, mut allowed) = (Self::default(), Rules::default());
        for grant in agent.tools.iter().flatten() {
            let rule = faults.keep(&grant.origin, toolbox.grant(ladder, grant)).flatten();
            rule.iter().for_each(|rule| add_rule(&mut allowed, rule));
            rule.iter().filter(|_| grant.ask).for_each(|rule| add_rule(&mut toolbox.calls.escalate, rule));
        }
        if allowed.0.iter().any(|rule| rule == Group::Write.as_str()) {
            toolbox.groups.extend((!toolbox.groups.contains(&Group::Read)).then_some(Group::Read));
            add_rule(&mut allowed, Group::Read.as_str());
        }
        // The runtime's own tools: for the skills and knowledge that it lists, and for each agent to consult.
        allowed.0.extend((!allowed.0.iter().any(|rule| rule == "read")).then(|| "read.reference".to_owned()));
        allowed.0.extend(agent.agents.iter().map(|name| format!("agents.{}", name.value)));
        if agent.workspace || agent.tools.is_none() {
            let comes_unasked = |tool: &&Arc<Resource>| {
                tool.tier() == Tier::Shared || (tool.tier() == Tier::Agent && agent.tools.is_none())
            };
            for tool in ladder.winners(Kind::Tool)?.into_iter().filter(comes_unasked) {
                // A broken file that nobody asked for stops nothing.
                toolbox
                    .tools
                    .extend(AgentTool::new(tool).ok().inspect(|tool| add_rule(&mut allowed, &tool.name)));
            }
        }
        agent.disallowed_tools.iter().for_each(|name| toolbox.disallow(name));
        toolbox.tools.sort_by(|one, other| one.resource.name().cmp(other.resource.name()));
        toolbox.tools.dedup_by(|one, other| Arc::ptr_eq(&one.resource, &other.resource));
        toolbox.calls.allow = Some(Grant::Only(allowed));
        Ok(toolbox)
    }

    /// Takes in one entry of `tools`, and gives the dotted name that it grants.
    fn grant(
        &mut self,
        ladder: &Snapshot,
        ToolGrant { name, ask, .. }: &ToolGrant,
    ) -> Result<Option<String>, Error> {
        let exact = ladder.lookup(Kind::Tool, name)?;
        match (Group::named(name), exact) {
            (Some(Group::Hosted), None) => Ok(None),
            (Some(group), _) if group != Group::Hosted => {
                self.groups.push(group);
                self.asks.extend(ask.then_some(group));
                Ok(Some(group.as_str().to_owned()))
            }
            (_, Some(tool)) => {
                self.tools.push(AgentTool::new(tool)?);
                Ok(Some(call_name(tool).to_owned()))
            }
            (_, None) => {
                // A whole module, or one function of a file.
                let name = name.strip_suffix(".*").unwrap_or(name);
                let mut files = ladder.winners(Kind::Tool)?;
                files.retain(|tool| is_within(name, call_name(tool)) || is_within(call_name(tool), name));
                if files.is_empty() {
                    return self.grant_built_in(name, *ask).ok_or_else(|| missing(ladder, name)).map(Some);
                }
                self.tools.extend(files.into_iter().map(AgentTool::new).collect::<Result<Vec<_>, _>>()?);
                Ok(Some(name.to_owned()))
            }
        }
    }

    /// One tool of a group, or with `.*` taken off, all of them.
    fn grant_built_in(&mut self, name: &str, ask: bool) -> Option<String> {
        let tool = BUILT_IN.into_iter().find(|tool| is_within(tool, name))?;
        let group = Group::named(tool.split('.').next()?)?;
        self.groups.push(group);
        self.asks.extend(ask.then_some(group));
        Some(name.to_owned())
    }

    /// What restricts matches widely: other products' names for a group take the whole group away.
    fn disallow(&mut self, written: &str) {
        let name = written.split('(').next().unwrap_or(written);
        let group = match name.to_lowercase().as_str() {
            "edit" | "multiedit" | "notebookedit" => Some(Group::Write),
            "webfetch" | "websearch" => Some(Group::Web),
            _ => Group::named(name).filter(|group| *group != Group::Hosted),
        };
        let name = group.map_or(name.strip_suffix(".*").unwrap_or(name), |group| group.as_str());
        self.groups.retain(|given| Some(*given) != group);
        self.refused.extend(group);
        self.tools.retain(|tool| !is_within(&tool.name, name) && tool.resource.name() != name);
        add_rule(&mut self.calls.deny, name);
    }
}

pub(super) fn add_rule(rules: &mut Rules, name: &str) {
    rules.0.extend([name.to_owned(), format!("{name}.*")]);
}

fn missing(ladder: &Snapshot, name: &str) -> Error {
    let is_shared = || {
        ladder
            .with_shared()
            .winners(Kind::Tool)
            .is_ok_and(|all| all.iter().any(|tool| is_within(name, tool.name())))
    };
    let fix = match nearest(name, ["read", "write", "files", "code", "bash", "web"]) {
        _ if is_shared() => "it is in `.agents/`: add `workspace: true` to the agent".to_owned(),
        _ if ladder.nearest_name(Kind::Tool, name).is_some() => return ladder.missing(Kind::Tool, name),
        _ if let Some(tool) = nearest(name, BUILT_IN) => format!("did you mean `{tool}`?"),
        Some(group) => format!("did you mean the group `{group}`?"),
        None => "add it under `tools/`, or name a group: `read`, `write`, `code` or `web`".to_owned(),
    };
    Error::NotFound { kind: Kind::Tool, reference: name.to_owned(), fix }
}
