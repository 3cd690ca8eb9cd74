//! Skills, knowledge and memory: named in the system prompt, and read when the model wants them.

use std::cell::LazyCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bailiwick_host::image::Image;
use bailiwick_host::tools::{Error, Tools};
use bailiwick_manifest::Skill;
use bailiwick_policy::{Decision, Request};
use bailiwick_resolve::{Agent, Kind, Resource, Snapshot, Tier};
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
    /// The files, and the skills' folders, as the policy knows them.
    paths: Vec<PathBuf>,
}

/// Folders on disk, and what the agent calls each. The first that holds a file counts.
type Names = [(Utf8PathBuf, &'static str)];

impl References {
    pub(crate) fn of_agent(agent: &Agent, tools: &Tools) -> Result<Self, Error> {
        let folders = [(agent.folder()?, ""), (agent.root()?, "workspace")];
        let names: Vec<_> =
            folders.into_iter().chain(agent.library().map(|library| (library, "account"))).collect();
        let is_named = agent.definition.skills.is_some();
        let skills = agent.skills().into_iter().filter(|skill| is_named || skill.tier() != Tier::Shared);
        Self::on_ladder(tools, &agent.ladder, skills, &names)
    }

    pub(super) fn of_project(tools: &Tools) -> Result<Self, Error> {
        let ladder = tools.ladder()?;
        let skills = ladder.winners(Kind::Skill)?.into_iter().filter(|skill| skill.tier() != Tier::Shared);
        Self::on_ladder(tools, &ladder, skills, &[(tools.root().to_owned(), "")])
    }

    /// The image's AGENTS.md tells of all but its skills.
    pub(crate) fn of_image(image: &Image, tools: &Tools) -> Self {
        let folders = image.folder().join(".agents/skills").read_dir_utf8().into_iter().flatten().flatten();
        let mut files: Vec<_> = folders.map(|folder| folder.path().join("SKILL.md")).collect();
        files.sort();
        let skills: Vec<_> = files.iter().map(|file| Resource::loose(Kind::Skill, file)).collect();
        let mut references = Self::default();
        references.add(tools, SKILLS, skills.iter(), &[(image.folder().to_owned(), "")]);
        references
    }

    /// Nothing in `.agents/` enters a model's context by itself.
    fn on_ladder<'a>(
        tools: &Tools,
        ladder: &'a Snapshot,
        skills: impl Iterator<Item = &'a Arc<Resource>>,
        names: &Names,
    ) -> Result<Self, Error> {
        let mut references = Self::default();
        references.add(tools, SKILLS, skills, names);
        for (heading, kind) in [(KNOWLEDGE, Kind::Knowledge), (MEMORY, Kind::Memory)] {
            let files = ladder.winners(kind)?.into_iter().filter(|file| file.tier() != Tier::Shared);
            references.add(tools, heading, files, names);
        }
        Ok(references)
    }

    /// What the policy hides is not named.
    fn add<'a>(
        &mut self,
        tools: &Tools,
        heading: &'static str,
        files: impl Iterator<Item = &'a Arc<Resource>>,
        names: &Names,
    ) {
        let (sandbox, mut lines, mut more) = (tools.sandbox(), Vec::new(), 0);
        let on_disk = LazyCell::new(|| sandbox.policy().on_disk());
        for file in files {
            let seen = file.path().and_then(|path| sandbox.as_seen(path).try_into().ok());
            let Some(name) = seen.map(|path| name_of(path, names)) else { continue };
            let Ok(path) = Utf8PathBuf::try_from(sandbox.outside(&name)) else { continue };
            // Following links is slow, and a file that is only counted meets the sandbox when it is read.
            let is_named = lines.len() < MOST_LISTED;
            let decision = match is_named {
                true => on_disk.decide(&Request::Read(path.clone())).decision(),
                false => sandbox.policy().read(&path).decision(),
            };
            if decision == Decision::Deny {
                continue;
            }
            let is_bundle = file.kind() == Kind::Skill && path.file_name() == Some("SKILL.md");
            self.paths.push(path.parent().filter(|_| is_bundle).unwrap_or(&path).into());
            if is_named { lines.push(line_of(file, &name)) } else { more += 1 }
        }
        lines.extend((more > 0).then(|| format!("- and {more} more, in the same folders")));
        self.sections.extend((!lines.is_empty()).then_some((heading, lines)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.paths.iter().any(|own| path.starts_with(own))
    }
}

fn name_of(path: Utf8PathBuf, names: &Names) -> Utf8PathBuf {
    let short = |(folder, name): &(Utf8PathBuf, &str)| {
        Some(Utf8Path::new(name).join(path.strip_prefix(folder).ok()?))
    };
    names.iter().find_map(short).unwrap_or(path)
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
