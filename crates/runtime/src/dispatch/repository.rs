//! Finding an agent from elsewhere in the repository whose `.agents/` it uses.

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

use super::Error;
use crate::project::{Listing, Project, Settings};

/// How many of a repository's folders are searched, those nearest its top.
const MOST_FOLDERS: usize = 4096;

/// The folders of the agent projects, if the start is in no workspace but in a git repository with an `.agents/`.
pub(super) fn agents(workspace: &Workspace) -> Vec<Utf8PathBuf> {
    let around = workspace.surroundings();
    let mut given =
        around.tiers.iter().map(|(tier, _)| tier).chain(around.sources.iter().map(|(tier, _)| tier));
    if Tiers::is_root(workspace.root()) || given.any(|tier| *tier == Tier::Project) {
        return Vec::new();
    }
    // A home folder often has an `.agents/` too, and is no place to search.
    let shared = workspace.tiers().folder(Tier::Shared).filter(|shared| shared.is_dir());
    let top = shared.and_then(Utf8Path::parent).filter(|top| Some(*top) != around.home.as_deref());
    let top = top.filter(|top| top.join(".git").exists());
    let configs = Listing::nearest(top.map(Utf8Path::to_owned), MOST_FOLDERS).files.into_iter();
    configs
        .filter(|file| file.ends_with(AXON_CONFIG))
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .collect()
}

/// The agent whose folder has the name, or else the only one, if that uses `.agents/`.
pub(super) fn choose(
    agents: &[Utf8PathBuf],
    name: Option<&str>,
    settings: &Settings,
) -> Result<Option<Project>, Error> {
    let is_named = |folder: &&Utf8PathBuf| folder.file_name().map(str::to_lowercase).as_deref() == name;
    let named: Vec<_> = agents.iter().filter(is_named).collect();
    let ((&[folder], _) | (_, [folder])) = (&named[..], agents) else { return Ok(None) };
    let mut there = settings.clone();
    there.surroundings.tiers.push((Tier::Project, folder.clone()));
    let project = Project::open(there)?;
    let is_meant = project.tools().config().workspace || project.name().as_deref() == name;
    Ok(is_meant
        .then_some(project)
        .inspect(|project| project.notice(format_args!("using the agent in {folder}"))))
}
