//! The tiers that a host gave a run. A process that lacks one would go on with the run outside that tier's ceiling.

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Tier;

use super::{Error, Job, Runner};

/// Each with its name, which holds no password. A workspace's folder is not among them, as the run lies in it.
pub(super) fn given(workspace: &Workspace) -> Vec<(Tier, String)> {
    let host = workspace.surroundings();
    let folders = host.tiers.iter().filter(|(tier, _)| *tier != Tier::Project);
    let sources = host.sources.iter().map(|(tier, source)| (*tier, source.name().to_owned()));
    folders.map(|(tier, folder)| (*tier, folder.to_string())).chain(sources).collect()
}

impl Job {
    pub(crate) fn check_tiers(&self) -> Result<(), Error> {
        let began_with = self.claim.progress(|progress| progress.terms.tiers.clone());
        self.runner.check_tiers(&self.run().id, began_with)
    }
}

impl Runner {
    /// Fails unless this process is given each tier that the run `id` was, or finds the same one by itself.
    pub(super) fn check_tiers(&self, id: &str, began_with: Vec<(Tier, String)>) -> Result<(), Error> {
        let workspace = self.workspace();
        let (here, tiers) = (given(workspace), workspace.tiers());
        let is_found = |tier: Tier, name: &str| match tier {
            Tier::Project => tiers.source_apart().is_some(),
            _ => tiers.folder(tier).is_some_and(|folder| folder == name),
        };
        let mut missing = began_with;
        missing.retain(|(tier, name)| here.iter().all(|(other, _)| other != tier) && !is_found(*tier, name));
        if missing.is_empty() {
            return Ok(());
        }
        let tiers = missing.iter().map(|(tier, name)| format!("--tier {tier} ({name})")).collect();
        Err(Error::MissingTiers { id: id.to_owned(), tiers })
    }
}
