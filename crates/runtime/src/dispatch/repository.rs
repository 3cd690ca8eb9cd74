//! Finding an agent from elsewhere in the repository whose `.agents/` it uses.

use std::collections::VecDeque;

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Tier, Tiers};
use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};

use super::Error;
use crate::project::{Project, Settings};

/// How many of a repository's folders are searched.
const MOST_FOLDERS: usize = 1 << 14;

/// What marks a folder as another repository, a build's output or a Python environment.
const FOREIGN: [&str; 3] = [".git", "CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Default)]
pub(super) struct Agents {
    folders: Vec<Utf8PathBuf>,
    is_cut_short: bool,
}

/// The agent projects, if the start is in a git repository with an `.agents/`, and in no project or
/// workspace. A folder called `agents/` may hold projects, so it makes a workspace only if that `declares` something.
pub(super) fn agents(workspace: &Workspace, declares: bool) -> Agents {
    let around = workspace.surroundings();
    let mut given =
        around.tiers.iter().map(|(tier, _)| tier).chain(around.sources.iter().map(|(tier, _)| tier));
    let is_placed = Project::is_configured(workspace) || (declares && Tiers::is_root(workspace.root()));
    if is_placed || given.any(|tier| *tier == Tier::Project) {
        return Agents::default();
    }
    // A home folder often has an `.agents/` too, and is no place to search.
    let shared = workspace.tiers().folder(Tier::Shared).filter(|shared| shared.is_dir());
    let top = shared.and_then(Utf8Path::parent).filter(|top| Some(*top) != around.home.as_deref());
    let top = top.filter(|top| top.join(".git").exists());
    top.map(search).unwrap_or_default()
}

/// Those nearest the top come first.
fn search(top: &Utf8Path) -> Agents {
    let (mut folders, mut pending) = (Vec::new(), VecDeque::from([top.to_owned()]));
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = pending.pop_front() else { break };
        let mut entries: Vec<_> = folder.read_dir_utf8().into_iter().flatten().flatten().collect();
        let holds = |name: &str| entries.iter().any(|entry| entry.file_name() == name);
        folders.extend(holds(AXON_CONFIG).then(|| folder.clone()));
        if folder == top || !FOREIGN.into_iter().any(holds) {
            entries.retain(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !entry.file_name().starts_with('.')
                    && entry.file_name() != "node_modules"
            });
            pending.extend(entries.into_iter().map(Utf8DirEntry::into_path));
        }
    }
    Agents { folders, is_cut_short: !pending.is_empty() }
}

impl Agents {
    /// The end of an error's message, for when none was chosen.
    pub(super) fn hint(&self) -> Option<String> {
        let folders: Vec<_> = self.folders.iter().map(|folder| folder.as_str()).collect();
        let why = if self.is_cut_short {
            format!(", and the search for agents stops at {MOST_FOLDERS} folders")
        } else {
            String::new()
        };
        (!folders.is_empty())
            .then(|| format!(" here{why}; choose an agent with -C {}", folders.join(" or -C ")))
    }

    /// The only one, if it uses `.agents/` or has the name. Of several, none is chosen: an agent that may write a
    /// folder could have made another there, with a policy of its own.
    pub(super) fn choose(&self, name: Option<&str>, settings: &Settings) -> Result<Option<Project>, Error> {
        let ([folder], false) = (&self.folders[..], self.is_cut_short) else { return Ok(None) };
        let mut there = settings.clone();
        there.surroundings.tiers.push((Tier::Project, folder.clone()));
        let project = Project::open(there)?;
        if !project.tools().config().workspace && name.is_none_or(|name| !project.answers_to(name)) {
            return Ok(None);
        }
        project.notice(format_args!("using the agent in {folder}"));
        Ok(Some(project))
    }
}
