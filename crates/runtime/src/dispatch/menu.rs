//! What can be run in a place.

use std::str::FromStr;

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::{self as ladder, Snapshot};
use camino::Utf8Path;
use serde::Serialize;

use super::{Error, Order, repository};
use crate::project::{Project, Script, Settings};

/// What a name can stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A project's script.
    Script,
    /// A workspace's flow.
    Flow,
    /// A project's agent, or one of a workspace's.
    Agent,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Script, Self::Flow, Self::Agent];

    /// Its name on the command line and in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Script => "script",
            Self::Flow => "flow",
            Self::Agent => "agent",
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|kind| kind.as_str() == name);
        found.ok_or_else(|| Error::Unsuited(format!("`{name}` is not script, flow or agent")))
    }
}

/// Something that can be run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Target {
    /// What it is.
    pub kind: Kind,
    /// What an [`Order`] calls it.
    pub name: String,
    /// What its file says of it.
    pub description: String,
}

impl From<Script> for Target {
    fn from(Script { name, description, .. }: Script) -> Self {
        Self { kind: Kind::Script, name, description }
    }
}

pub(super) struct Menu {
    pub(super) workspace: Workspace,
    pub(super) project: Option<Project>,
    pub(super) targets: Vec<Target>,
    /// The name of the project's agent, unless something else has that.
    pub(super) own_agent: Option<String>,
    /// Where the repository's agents are, if the command is in none of them and none could be chosen.
    elsewhere: Option<String>,
}

impl Menu {
    /// For an order, it holds no more than is needed to find what that names.
    pub(super) fn open(settings: Settings, order: Option<&Order>) -> Result<Self, Error> {
        let workspace = Workspace::open(&settings.surroundings)?;
        let targets = declared(&workspace.snapshot()?, order.is_none())?;
        let is_declared = order.is_some_and(|order| targets.iter().any(|target| order.names(target)));
        let mut menu = Self { workspace, project: None, targets, own_agent: None, elsewhere: None };
        // A workspace's flows and agents need no project, and its `scripts/` are mostly its tools' programs.
        if is_declared && !Project::is_configured(&menu.workspace) {
            return Ok(menu);
        }
        let agents = repository::agents(&menu.workspace, !menu.targets.is_empty());
        let name = order.map(|order| order.name.as_str());
        let project = match agents.choose(name, &settings)? {
            Some(project) => project,
            None => {
                menu.elsewhere = agents.hint();
                Project::open(settings)?
            }
        };
        menu.targets.extend(project.scripts()?.into_iter().map(Target::from));
        let agent =
            own_agent(&project, name).filter(|own| menu.targets.iter().all(|other| other.name != own.name));
        menu.own_agent = agent.as_ref().map(|agent| agent.name.clone());
        menu.targets.extend(agent);
        Ok(Self { project: Some(project), ..menu })
    }

    pub(super) fn kind_of(&self, order: &Order) -> Result<Kind, Error> {
        let (name, namesakes) =
            (order.name.clone(), self.targets.iter().filter(|target| order.names(target)));
        match namesakes.map(|target| target.kind).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            // The project knows best why it has no such script.
            [] if name.contains(':') && self.elsewhere.is_none() => Ok(Kind::Script),
            [] => {
                // A name that two files claim is on no list, and this says so.
                let snapshot = self.workspace.snapshot()?;
                for kind in [ladder::Kind::Script, ladder::Kind::Flow, ladder::Kind::Agent] {
                    snapshot.lookup(kind, &name)?;
                }
                Err(Error::Missing { kind: order.kind, hint: self.hint(&name), name })
            }
            ref several => Err(Error::Ambiguous(name, several.to_vec())),
        }
    }

    fn hint(&self, name: &str) -> String {
        if let Some(elsewhere) = &self.elsewhere {
            return elsewhere.clone();
        } else if self.targets.is_empty() {
            return " here; for a project or a workspace elsewhere, give its folder with -C".to_owned();
        }
        let others = self.targets.iter().map(|target| target.name.as_str()).filter(|other| *other != name);
        let nearest = bailiwick_manifest::nearest(Utf8Path::new(name).file_stem().unwrap_or(name), others);
        nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default()
    }
}

/// The workspace's flows and agents. Only a list needs their descriptions, for which each file is parsed.
fn declared(snapshot: &Snapshot, is_for_list: bool) -> Result<Vec<Target>, Error> {
    let mut targets = Vec::new();
    for (kind, on_ladder) in [(Kind::Flow, ladder::Kind::Flow), (Kind::Agent, ladder::Kind::Agent)] {
        targets.extend(snapshot.winners(on_ladder)?.into_iter().map(|resource| {
            let definition = is_for_list.then(|| resource.definition().ok()).flatten();
            let description = definition.and_then(|definition| definition.description()).unwrap_or_default();
            Target { kind, name: resource.name().to_owned(), description: description.to_owned() }
        }));
    }
    Ok(targets)
}

/// Under the name that was `asked`, if it answers to that.
fn own_agent(project: &Project, asked: Option<&str>) -> Option<Target> {
    let tools = project.tools();
    let description = tools.config().identity.get("description").and_then(|text| text.as_str());
    let (own, alias) = (project.name()?, asked.filter(|name| project.answers_to(name)));
    let (name, description) = (alias.map_or(own, str::to_owned), description.unwrap_or_default().to_owned());
    Some(Target { kind: Kind::Agent, name, description })
}
