//! A workspace's agent, with all that the ladder gives it.

mod authority;
mod program;
mod reach;
mod tools;

use std::sync::Arc;

use bailiwick_manifest::{Diagnostic, Group, Located, Pin, Reference, Setting};
use camino::Utf8PathBuf;

pub use self::program::Program;
use self::tools::Toolbox;
pub use self::tools::{AgentTool, ToolDefinition};
use crate::deployed::provider_url;
use crate::error::Gathered;
use crate::inherit::refuse_unenforced;
use crate::{Error, Inheritance, Kind, Resource, Snapshot, Tier};

/// An agent with its prompt, tools, skills and ladder. [`Agent::policy`] is what it may do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Agent {
    /// Its agent.md on the ladder.
    pub resource: Arc<Resource>,
    /// What that file says.
    pub definition: Arc<bailiwick_manifest::Agent>,
    /// What the tiers hand down to it.
    pub inheritance: Inheritance,
    /// The ladder as it sees it. Its knowledge, memory, prompts and scripts are the winners here.
    pub ladder: Snapshot,
    /// The tool files that it may call.
    pub tools: Vec<AgentTool>,
    /// The built-in groups that it has. `write` brings `read` with it.
    pub groups: Vec<Group>,
    /// The skills that its file names, if it has the key.
    skills: Option<Vec<Arc<Resource>>>,
    /// Its tool rules.
    calls: bailiwick_policy::Block,
    /// Groups that ask a person first, and groups that are disallowed.
    asks: Vec<Group>,
    refused: Vec<Group>,
}

impl Snapshot {
    /// The agent of this name.
    ///
    /// # Errors
    /// If there is none; or with every tool and skill that it names and that is missing or broken.
    pub fn agent(&self, name: &str) -> Result<Agent, Error> {
        self.agent_from(self.find(Kind::Agent, name, &Pin::Any)?)
    }

    /// As [`Snapshot::agent`], for an agent.md whether or not it wins its name.
    pub fn agent_from(&self, resource: &Arc<Resource>) -> Result<Agent, Error> {
        let definition = resource.get::<bailiwick_manifest::Agent>()?;
        let ladder = self.ladder_of(resource)?;
        let mut faults = Gathered::default();
        let Toolbox { tools, groups, calls, asks, refused } =
            Toolbox::new(&ladder, &definition, &mut faults)?;
        let named = |name: &Located<String>| faults.keep(&name.origin, skill(&ladder, name));
        let skills = definition.skills.as_ref().map(|names| names.iter().filter_map(named).collect());
        // Lists each tier's skills, so that `Agent::skills` cannot fail.
        ladder.lookup(Kind::Skill, "")?;
        faults.or(())?;
        let inheritance = ladder.inheritance()?;
        Ok(Agent {
            resource: Arc::clone(resource),
            definition,
            inheritance,
            ladder,
            tools,
            groups,
            skills,
            calls,
            asks,
            refused,
        })
    }
}

fn skill(ladder: &Snapshot, name: &Located<String>) -> Result<Arc<Resource>, Error> {
    let Reference { name, pin } = name.parse()?;
    let skill = ladder.find(Kind::Skill, &name, &pin)?;
    skill.definition().map(|_| Arc::clone(skill))
}

impl Agent {
    /// Its name, which is its folder's.
    pub fn name(&self) -> &str {
        self.resource.name()
    }

    /// Its skills: those that its file names, or else all on its ladder.
    pub fn skills(&self) -> Vec<&Arc<Resource>> {
        let all = || self.ladder.winners(Kind::Skill).unwrap_or_default();
        self.skills.as_ref().map_or_else(all, |named| named.iter().collect())
    }

    /// The tiers' prose, farthest first, and then its own prompt.
    pub fn prompt(&self) -> String {
        let prose = self.inheritance.prose();
        let texts = prose.iter().map(|prose| prose.text.as_str()).chain([self.definition.prompt.as_str()]);
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// Its own keys and the defaults that it inherits, each with what it replaced.
    pub fn settings(&self) -> Vec<Setting> {
        let mut inherited = self.inheritance.settings();
        let mut replace = |own: &Setting| {
            // A workspace's budget caps the sum of its agents', so it stands beside theirs.
            let farther = inherited.extract_if(.., |farther| {
                farther.key == own.key && matches!(own.key.as_str(), "provider" | "network")
            });
            farther.fold(own.clone(), Setting::replacing)
        };
        let mut settings: Vec<_> = self.definition.frontmatter.settings.iter().map(&mut replace).collect();
        settings.append(&mut inherited);
        settings
    }

    /// The workspace's real folder, where the relative rules of its policy start.
    ///
    /// # Errors
    /// If the project tier is not a folder on disk.
    pub fn root(&self) -> Result<Utf8PathBuf, Error> {
        let root =
            self.ladder.tiers().folder(Tier::Project).and_then(|folder| folder.canonicalize_utf8().ok());
        root.ok_or_else(|| Error::NoWorkspace(self.name().to_owned()))
    }

    /// The names of the secrets that it and its tools refer to.
    pub fn secrets(&self) -> Vec<&str> {
        let own = self.definition.secrets.iter().map(|name| name.as_str());
        let mut names: Vec<_> = own
            .chain(self.tools.iter().filter_map(AgentTool::declared).flat_map(|tool| tool.secrets()))
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// An error for each restriction that its files ask for and that is not enforced.
    pub(crate) fn unenforced(&self) -> Vec<Diagnostic> {
        let of_tools = self.tools.iter().filter_map(AgentTool::declared).map(|tool| &tool.frontmatter);
        let keys =
            of_tools.chain([&self.definition.frontmatter]).flat_map(|frontmatter| &frontmatter.unenforced);
        let beyond_source = self.inheritance.source_reach.iter().flat_map(|reach| {
            reach.refuse_others(&self.resource.origin(), provider_url(self.definition.provider.as_ref()))
        });
        keys.map(refuse_unenforced).chain(self.inheritance.unenforced()).chain(beyond_source).collect()
    }
}
