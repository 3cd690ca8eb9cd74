//! Skills, knowledge and memory: named in the system prompt, and read when the model wants them.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bailiwick_host::image::Image;
use bailiwick_host::tools::{Error, Tools};
use bailiwick_manifest::Skill;
use bailiwick_policy::{Decision, Request};
use bailiwick_resolve::{Agent, Kind, Resource, Snapshot, Tier};
use bailiwick_sandbox::Sandbox;
use camino::{Utf8Path, Utf8PathBuf};

/// How many files of each kind are named. All of them can be read.
const MOST_LISTED: usize = 200;
const LONGEST_DESCRIPTION: usize = 1024;

const SKILLS: &str = "Skills\n\nBefore a task that one of these covers, read its file and follow it.";
const KNOWLEDGE: &str = "Knowledge\n\nRead these files when they bear on the task.";
const MEMORY: &str = "Memory\n\nThese files hold what was learned in earlier runs.";

/// What an agent is told of. It displays as Markdown.
#[derive(Debug, Clone, Default)]
pub(crate) struct References {
    /// Each heading, and its lines.
    sections: Vec<(&'static str, Vec<String>)>,
    /// Every file, named or not, and hidden or not.
    files: Vec<Arc<Resource>>,
    names: Names,
}

/// Folders on disk, and what the agent calls each. The first that holds a file counts.
type Names = Vec<(Utf8PathBuf, &'static str)>;

impl References {
    pub(crate) fn of_agent(agent: &Agent, tools: &Tools) -> Result<Self, Error> {
        let folders = [(agent.folder()?, ""), (agent.root()?, "workspace")];
        let names: Vec<_> =
            folders.into_iter().chain(agent.library().map(|library| (library, "account"))).collect();
        let is_named = agent.definition.skills.is_some();
        let skills = agent.skills().into_iter().filter(|skill| is_named || skill.tier() != Tier::Shared);
        Self::on_ladder(tools, &agent.ladder, skills, names)
    }

    pub(super) fn of_project(tools: &Tools) -> Result<Self, Error> {
        let ladder = tools.ladder()?;
        let skills = ladder.winners(Kind::Skill)?.into_iter().filter(|skill| skill.tier() != Tier::Shared);
        Self::on_ladder(tools, &ladder, skills, vec![(tools.root().to_owned(), "")])
    }

    /// The image's AGENTS.md tells of all but its skills.
    pub(crate) fn of_image(image: &Image, tools: &Tools) -> Self {
        let folders = image.folder().join(".agents/skills").read_dir_utf8().into_iter().flatten().flatten();
        let mut files: Vec<_> = folders.map(|folder| folder.path().join("SKILL.md")).collect();
        files.sort();
        let skills: Vec<_> = files.iter().map(|file| Resource::loose(Kind::Skill, file)).collect();
        let mut references = Self { names: vec![(image.folder().to_owned(), "")], ..Self::default() };
        references.add(tools.sandbox(), SKILLS, skills.iter());
        references
    }

    /// Nothing in `.agents/` enters a model's context by itself.
    fn on_ladder<'a>(
        tools: &Tools,
        ladder: &'a Snapshot,
        skills: impl Iterator<Item = &'a Arc<Resource>>,
        names: Names,
    ) -> Result<Self, Error> {
        let mut references = Self { names, ..Self::default() };
        references.add(tools.sandbox(), SKILLS, skills);
        for (heading, kind) in [(KNOWLEDGE, Kind::Knowledge), (MEMORY, Kind::Memory)] {
            let files = ladder.winners(kind)?.into_iter().filter(|file| file.tier() != Tier::Shared);
            references.add(tools.sandbox(), heading, files);
        }
        Ok(references)
    }

    /// What the policy hides is not named.
    fn add<'a>(
        &mut self,
        sandbox: &Sandbox,
        heading: &'static str,
        files: impl Iterator<Item = &'a Arc<Resource>>,
    ) {
        let first = self.files.len();
        self.files.extend(files.cloned());
        let (on_disk, mut links) = (LazyCell::new(|| sandbox.policy().on_disk()), HashMap::new());
        let line = |file: &Arc<Resource>| {
            let (name, path) = self.locate(sandbox, file)?;
            // Most files share their folders, and following each one's whole path would look at those again.
            let decision = match leads_through_link(&path, &mut links) {
                true => on_disk.decide(&Request::Read(path)).decision(),
                false => on_disk.policy().read(&path).decision(),
            };
            (decision != Decision::Deny).then(|| line_of(file, &name))
        };
        let mut readable = self.files.iter().skip(first).filter_map(line);
        let mut lines: Vec<_> = readable.by_ref().take(MOST_LISTED).collect();
        lines.extend(readable.next().map(|_| "- and more, in the same folders".to_owned()));
        self.sections.extend((!lines.is_empty()).then_some((heading, lines)));
    }

    /// What the agent calls a file, and the path that the policy knows it by.
    fn locate(&self, sandbox: &Sandbox, file: &Resource) -> Option<(Utf8PathBuf, Utf8PathBuf)> {
        let seen = Utf8PathBuf::try_from(sandbox.as_seen(file.path()?)).ok()?;
        let short = |(folder, name): &(Utf8PathBuf, &str)| {
            Some(Utf8Path::new(name).join(seen.strip_prefix(folder).ok()?))
        };
        let name = self.names.iter().find_map(short).unwrap_or(seen);
        let path = sandbox.outside(&name).try_into().ok()?;
        Some((name, path))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    /// Whether the path is that of one of the files, or in a skill's folder.
    pub(super) fn covers(&self, sandbox: &Sandbox, path: &Path) -> bool {
        self.files.iter().any(|file| {
            self.locate(sandbox, file).is_some_and(|(_, own)| {
                let is_bundle = file.kind() == Kind::Skill && own.file_name() == Some("SKILL.md");
                let is_within = path.starts_with(own.parent().filter(|_| is_bundle).unwrap_or(&own));
                is_within && sandbox.policy().read(&own).decision() != Decision::Deny
            })
        })
    }
}

/// `known` has the answers so far.
fn leads_through_link(path: &Utf8Path, known: &mut HashMap<String, bool>) -> bool {
    known.get(path.as_str()).copied().unwrap_or_else(|| {
        let answer =
            path.parent().is_some_and(|folder| leads_through_link(folder, known)) || path.is_symlink();
        known.insert(path.to_string(), answer);
        answer
    })
}

/// One line, whatever a file's name or a description holds.
fn line_of(file: &Resource, name: &Utf8Path) -> String {
    let skill =
        Some(file).filter(|file| file.kind() == Kind::Skill).and_then(|file| file.get::<Skill>().ok());
    let description = skill.as_ref().and_then(|skill| skill.description.as_deref());
    let description =
        description.map(|text| format!(": {:.LONGEST_DESCRIPTION$}", text.trim())).unwrap_or_default();
    format!("- `{name}`{description}").replace(char::is_control, " ")
}

impl fmt::Display for References {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, lines) in &self.sections {
            write!(formatter, "\n\n## {heading}\n")?;
            lines.iter().try_for_each(|line| write!(formatter, "\n{line}"))?;
        }
        Ok(())
    }
}
