//! Finding an agent from elsewhere in the repository whose `.agents/` it uses.

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

use super::Error;
use crate::project::{Listing, Project, Settings};

/// How many of a repository's folders are searched.
const MOST_FOLDERS: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Agents {
    pub(super) folders: Vec<Utf8PathBuf>,
    /// Whether the search reached every folder.
    are_all: bool,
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
    let Listing { files, folders } = Listing::nearest(top.map(Utf8Path::to_owned), MOST_FOLDERS);
    let configs = files.iter().filter(|file| file.ends_with(AXON_CONFIG));
    Agents {
        folders: configs.filter_map(|file| Some(file.parent()?.to_owned())).collect(),
        are_all: folders.len() < MOST_FOLDERS,
    }
}

impl Agents {
    /// The only one, if it uses `.agents/` or has the name. Of several, none is chosen: an agent that may write a
    /// folder could have made another there, with a policy of its own.
    pub(super) fn choose(&self, name: Option<&str>, settings: &Settings) -> Result<Option<Project>, Error> {
        let ([folder], true) = (&self.folders[..], self.are_all) else { return Ok(None) };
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
