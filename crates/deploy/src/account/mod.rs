//! Deploys to an account folder.
//!
//! Beside what a [`Store`](crate::store::Store) holds, `.deploys/NAME/` has:
//!
//! ```text
//! history.json  the revisions, and the one that is on its way to being live
//! trees/DIGEST  each revision's listing
//! leases/RUN    the runs in flight
//! preview.json  in a preview, its source and branch
//! ```

pub(crate) mod lease;
mod ledger;
mod names;
mod publish;

use std::fs;

use bailiwick_resolve::deployed::Deployment;
use bailiwick_resolve::files::real_path;
use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

pub use self::lease::Lease;
use self::ledger::Ledger;
use self::names::Branch;
pub(crate) use self::names::validate;
pub use self::publish::Staged;
use crate::error::{During, Error, Result};
use crate::store::Store;
use crate::{History, disk};

/// A workspace of an account, or the preview of one of its branches. It need not exist yet.
#[derive(Debug, Clone)]
pub struct Target {
    place: Deployment,
    branch: Option<Branch>,
}

/// What became of a preview that was to be removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Removal {
    /// It is gone, with its data.
    Removed,
    /// A run is going on in it, and it goes when that run ends.
    Waiting,
    /// There was none.
    Absent,
}

impl Target {
    /// The workspace `workspaces/<name>/` of `account`.
    ///
    /// # Errors
    /// If `name` is not a plain name.
    pub fn workspace(account: &Utf8Path, name: &str) -> Result<Self> {
        let account = real_path(account);
        Ok(Self { place: Deployment::new(account, validate(name)?), branch: None })
    }

    /// The preview of `branch` for this workspace: the one that it has, or else the first name that is free.
    ///
    /// # Errors
    /// If the preview's name is taken both without a hash and with one.
    pub fn preview(&self, branch: &str) -> Result<Self> {
        let source = self.branch.as_ref().map_or(self.place.name(), |branch| &branch.source);
        let branch = Branch { source: source.to_owned(), branch: branch.to_owned() };
        Ok(Self { place: branch.place(self.place.account())?, branch: Some(branch) })
    }

    /// Whether it is a preview.
    pub fn is_preview(&self) -> bool {
        self.branch.is_some()
    }

    /// The name of its folder.
    pub fn name(&self) -> &str {
        self.place.name()
    }

    /// The account's folder.
    pub fn account(&self) -> &Utf8Path {
        self.place.account()
    }

    /// Its folder, which holds its data and the link `current`.
    pub fn folder(&self) -> Utf8PathBuf {
        self.place.workspace()
    }

    /// Its revisions.
    ///
    /// # Errors
    /// If it was never deployed.
    pub fn history(&self) -> Result<History> {
        self.ledger()?.history()
    }

    /// Deletes a preview and its data. A run that is parked in it is deleted too.
    ///
    /// # Errors
    /// If this is no preview: nothing here deletes a real workspace.
    pub fn remove(&self) -> Result<Removal> {
        if !self.is_preview() {
            return Err(self.occupied("only a preview can be removed"));
        }
        let Some(store) = Store::open(&self.place.store())? else { return Ok(Removal::Absent) };
        self.refuse_if_occupied()?;
        Ledger::read(self.place.clone(), store)?.remove()
    }

    /// Applies a deploy that waits only for runs that have crashed, or that a kill cut short. Deploys and leases do
    /// so by themselves. This returns at once if there is none, or the workspace at `folder` was never deployed.
    ///
    /// # Errors
    /// If the workspace cannot be written.
    pub fn catch_up(folder: &Utf8Path) -> Result<()> {
        let Some(place) = deployment_of(folder)? else { return Ok(()) };
        if Ledger::has_unfinished(&place)?
            && let Some(store) = Store::open_if_idle(&place.store())?
        {
            Ledger::read(place, store)?.finish()?;
        }
        Ok(())
    }

    fn ledger(&self) -> Result<Ledger> {
        let store = Store::open(&self.place.store())?.filter(|_| self.place.live().is_some());
        Ledger::open(self.place.clone(), store.ok_or_else(|| Error::NotDeployed(self.folder().into()))?)
    }

    /// A deploy never replaces files that it did not publish, nor turns a preview into a workspace or back.
    fn refuse_if_occupied(&self) -> Result<()> {
        let (folder, owner) = (self.folder(), Branch::of(&self.place)?);
        if folder.is_symlink() || self.account().join("workspaces").is_symlink() {
            return Err(self.occupied("it or `workspaces` is a link, and a deploy needs real folders"));
        }
        let is_part = |it: &Utf8Path| {
            it.join(Deployment::STORES).is_dir() && self.account().starts_with(it.join("workspaces"))
        };
        if let Some(outer) = self.account().ancestors().find(|folder| is_part(folder)) {
            return Err(
                self.occupied(format!("that is within the account {outer}; give the account's own folder"))
            );
        }
        match (&owner, deployment_of(&folder)?) {
            (Some(Branch { source, branch }), _) if owner != self.branch => {
                Err(self.occupied(format!("it is the preview of `{source}` for the branch `{branch}`")))
            }
            (None, Some(_)) if self.branch.is_some() => Err(self.occupied("it is a real workspace")),
            (_, Some(_)) => Ok(()),
            (_, None) if holds_source(&folder)? => Err(self.occupied(
                "it holds a workspace that was not deployed; choose another name, or move its source away \
                 and leave its data",
            )),
            (_, None) => Ok(()),
        }
    }

    fn occupied(&self, reason: impl Into<String>) -> Error {
        Error::Occupied { path: self.folder(), reason: reason.into() }
    }
}

fn deployment_of(folder: &Utf8Path) -> Result<Option<Deployment>> {
    Deployment::of(folder).during("open", folder)
}

/// Whether a folder that was never deployed to holds anything but data.
fn holds_source(folder: &Utf8Path) -> Result<bool> {
    let mut paths = disk::names(folder)?;
    while let Some(path) = paths.pop() {
        if path.starts_with('.') || bailiwick_resolve::deployed::is_data(&path) || path == crate::memory::KEPT
        {
            continue;
        }
        if !path.starts_with("agents")
            || !fs::symlink_metadata(folder.join(&path)).is_ok_and(|it| it.is_dir())
        {
            return Ok(true);
        }
        paths.extend(disk::names(&folder.join(&path))?.iter().map(|name| format!("{path}/{name}")));
    }
    Ok(false)
}
