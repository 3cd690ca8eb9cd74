//! What the hooks of a git remote do with a push.

use bailiwick_deploy::git::{Export, Remote, Turn, Update};
use camino::Utf8Path;

use super::{Deployer, Error, Options, Removal, Report, Target};

/// One branch of a push, with its files written out.
#[derive(Debug)]
pub struct Push {
    target: Target,
    /// The files, and a note for the history. None for a branch that is deleted.
    commit: Option<(Export, String)>,
    _turn: Option<Turn>,
}

/// What a push did.
#[derive(Debug, Clone)]
pub enum Pushed {
    /// It deployed the workspace or a preview.
    Deployed(Report),
    /// It deleted a preview's branch.
    Deleted(Removal),
}

impl Push {
    /// A branch as a pusher proposes it, for `pre-receive`.
    ///
    /// # Errors
    /// If it deletes the main branch, or its files cannot be written out.
    pub fn proposed(remote: &Remote, update: &Update) -> Result<Self, Error> {
        if update.commit.is_none() && update.branch == remote.main() {
            return Err(Error::MainBranch(update.branch.clone()));
        }
        let commit = update
            .commit
            .as_deref()
            .map(|commit| Ok::<_, Error>((remote.export(commit)?, remote.describe(commit)?)));
        Ok(Self { target: remote.target(&update.branch)?, commit: commit.transpose()?, _turn: None })
    }

    /// A branch as it now is, for `post-receive`. Other pushes wait while the value lasts.
    ///
    /// # Errors
    /// If its files cannot be written out.
    pub fn received(remote: &Remote, branch: &str) -> Result<Self, Error> {
        let (turn, update) = remote.latest(branch)?;
        Ok(Self { _turn: Some(turn), ..Self::proposed(remote, &update)? })
    }

    /// Where it goes.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The folder of its files, which diagnostics name.
    pub fn folder(&self) -> Option<&Utf8Path> {
        self.commit.as_ref().map(|(export, _)| export.folder())
    }

    /// Whether it would be deployed. Nothing is written.
    ///
    /// # Errors
    /// With the reason to refuse it.
    pub fn check(&self, deployer: &Deployer) -> Result<(), Error> {
        let Some(folder) = self.folder() else { return Ok(()) };
        self.target.stage(folder)?;
        deployer.check_for(folder, &self.target)
    }

    /// Deploys it, or removes its preview.
    ///
    /// # Errors
    /// As [`Deployer::deploy`].
    pub fn apply(&self, deployer: &Deployer, options: &Options) -> Result<Pushed, Error> {
        let Some((export, note)) = &self.commit else { return Ok(Pushed::Deleted(self.target.remove()?)) };
        let mut options = options.clone();
        options.note.get_or_insert_with(|| note.clone());
        deployer.deploy(export.folder(), &self.target, &options).map(Pushed::Deployed)
    }
}
