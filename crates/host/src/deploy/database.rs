//! Tiers in PostgreSQL: the check that comes before a publish, and where a worker keeps their data.

use bailiwick_deploy::postgres::{Channel, Replica, Staged};
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::files::real_path;
use bailiwick_resolve::{Tier, Tiers};
use camino::Utf8Path;

use super::{ChangeKind, Deployer, Error, Options, Report};

/// The tier that a folder's layout shows it to be: an account, a workspace, or neither.
pub fn tier_of(folder: &Utf8Path) -> Option<Tier> {
    let has_any = |names: &[&str]| names.iter().any(|name| folder.join(name).exists());
    let has_manifests = has_any(&["AGENTS.md"]) && has_any(&["manifests", "workspace-manifests"]);
    if has_any(&["library/", "workspaces/"]) {
        Some(Tier::Org)
    } else {
        (has_any(&["agents", "flows", AXON_CONFIG]) || has_manifests).then_some(Tier::Project)
    }
}

/// [Follows](Channel::follow) a tier for a worker that starts in the folder `start`, with its copy under `home`. Secrets,
/// spending and what agents write stay in the folder that the tier would have had there.
///
/// # Errors
/// If the server cannot be reached, or nothing has been published.
pub fn follow(channel: &Channel, start: &Utf8Path, home: &Utf8Path) -> Result<Replica, Error> {
    let (local, here) = (Tiers::discover(start), real_path(start));
    let [project, account] = [Tier::Project, Tier::Org].map(|tier| local.folder(tier));
    let data = match channel.tier() {
        Tier::Project => project.or(Some(&here)),
        Tier::Org => account.filter(|_| account != project),
        _ => None,
    };
    Ok(channel.follow(home, data)?)
}

impl Deployer {
    /// Checks `folder` as the channel's tier, and publishes it. A workspace is checked with the account that is live in
    /// the same database, unless the host gives another.
    ///
    /// # Errors
    /// If it has errors, or the database refuses it. Nothing has changed then.
    pub fn publish(&self, folder: &Utf8Path, channel: &Channel, options: &Options) -> Result<Report, Error> {
        self.check_and_publish(channel.stage(folder)?, channel, options)
    }

    /// Rolls back to the revision that [`Channel::recall`] finds, if that passes the check of [`Deployer::publish`].
    ///
    /// # Errors
    /// If it does not, or the history has no such revision.
    pub fn republish(
        &self,
        channel: &Channel,
        number: Option<u64>,
        options: &Options,
    ) -> Result<Report, Error> {
        self.check_and_publish(channel.recall(number)?, channel, options)
    }

    /// As [`Deployer::publish`], for a folder that is only guessed to be the account. The wrong one must not take the
    /// ceiling from every worker.
    ///
    /// # Errors
    /// Also if it would remove the account's policy, its `AGENTS.md` or a file of its library.
    pub fn publish_guessed(
        &self,
        folder: &Utf8Path,
        channel: &Channel,
        options: &Options,
    ) -> Result<Report, Error> {
        let mut dry = Options::default();
        dry.dry_run = true;
        let changes = channel.stage(folder)?.publish(&dry)?.changes.into_iter();
        let mut removed =
            changes.filter(|change| change.kind == ChangeKind::Removed).map(|change| change.path);
        match removed
            .find(|path| ["policy.", "library/", "AGENTS.md"].iter().any(|start| path.starts_with(start)))
        {
            Some(removed) => Err(Error::NotTheAccount { folder: folder.to_owned(), removed }),
            None => self.publish(folder, channel, options),
        }
    }

    fn check_and_publish(
        &self,
        staged: Staged,
        channel: &Channel,
        options: &Options,
    ) -> Result<Report, Error> {
        let account = self.account_over(channel)?;
        self.check(staged.folder(), channel.tier(), account.as_ref().map(Staged::folder))?;
        Ok(staged.publish(options)?)
    }

    fn account_over(&self, channel: &Channel) -> Result<Option<Staged>, Error> {
        let folders = self.host.tiers.iter().map(|(tier, _)| tier);
        let mut given = folders.chain(self.host.sources.iter().map(|(tier, _)| tier));
        if channel.tier() != Tier::Project || given.any(|tier| *tier == Tier::Org) {
            return Ok(None);
        }
        let account = channel.account();
        match account.history() {
            Err(bailiwick_deploy::Error::NotDeployed(_)) => Ok(None),
            history => Ok(Some(account.recall(history?.live)?)),
        }
    }
}
