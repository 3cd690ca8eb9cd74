//! Reading a deployed workspace. `bailiwick-deploy` writes one.
//!
//! ```text
//! account/
//!   workspaces/desk/            the data, and the link `current`
//!   .deploys/desk/revisions/7/  the source, which never changes
//! ```
//!
//! The store lies outside the workspace, so that no grant on the workspace reaches it.

mod apart;
mod joined;
mod preview;
mod scratch;

use std::fs::File;
use std::io;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::apart::Apart;
use self::joined::Live;
pub use self::joined::{Joined, is_data};
pub use self::preview::Preview;
pub(crate) use self::preview::{SourceReach, provider_url, urls_of};
use crate::{Folder, Source};

/// What marks an Axon project.
pub const AXON_CONFIG: &str = "axon.config.ts";
/// The folder of an Axon project that its authors and its tools both write. It is deployed as memory is.
pub const AXON_DATA: &str = "data";

/// Where a deployed workspace keeps its parts. None of them need exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deployment {
    account: Utf8PathBuf,
    name: String,
}

impl Deployment {
    /// The folder of an account that holds each deployed workspace's revisions and records.
    pub const STORES: &str = ".deploys";
    /// The link in a workspace that leads to its live revision.
    pub const LINK: &str = "current";

    /// The workspace `name` of an account.
    pub fn new(account: impl Into<Utf8PathBuf>, name: impl Into<String>) -> Self {
        Self { account: account.into(), name: name.into() }
    }

    /// The deployment whose workspace is `folder`, if it was deployed to.
    ///
    /// # Errors
    /// If it was, and has since been moved or copied out of its account.
    pub fn of(folder: &Utf8Path) -> io::Result<Option<Self>> {
        let Some((name, _)) = linked_revision(folder) else { return Ok(None) };
        let real = folder.canonicalize_utf8()?;
        let found = real.ancestors().nth(2).map(|account| Self::new(account, &name));
        match found.filter(|found| found.workspace() == real && found.store().is_dir()) {
            Some(found) => Ok(Some(found)),
            None => Err(io::Error::other(format!(
                "it was deployed as `workspaces/{name}` of an account, and cannot find that account; \
                 it never runs without the account's ceiling, so put it back or deploy it again"
            ))),
        }
    }

    /// The deployment in one of whose revisions the real path `path` lies.
    pub fn holding(path: &Utf8Path) -> Option<Self> {
        let owner = |folder: &Utf8Path| {
            let (name, _) = named_revision(folder)?;
            Some(Self::new(folder.ancestors().nth(4)?, name))
        };
        path.ancestors().filter_map(owner).last()
    }

    /// The account's folder.
    pub fn account(&self) -> &Utf8Path {
        &self.account
    }

    /// The workspace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The workspace's folder, which holds its data.
    pub fn workspace(&self) -> Utf8PathBuf {
        self.account.join("workspaces").join(&self.name)
    }

    /// The folder of its revisions and records.
    pub fn store(&self) -> Utf8PathBuf {
        self.account.join(Self::STORES).join(&self.name)
    }

    /// The folder of one revision.
    pub fn revision(&self, number: u64) -> Utf8PathBuf {
        self.store().join(format!("revisions/{number}"))
    }

    /// What [`Deployment::LINK`] holds while this revision is live. It is relative, so an account can be moved.
    pub fn link_target(&self, number: u64) -> Utf8PathBuf {
        Self::new("../..", &self.name).revision(number)
    }

    /// The live revision's number.
    pub fn live(&self) -> Option<u64> {
        linked_revision(&self.workspace()).map(|(_, number)| number)
    }

    /// One revision joined to the workspace's data. It is not pruned while the value lasts.
    ///
    /// # Errors
    /// With [`io::ErrorKind::NotFound`] if the revision has been pruned.
    pub fn open(&self, number: u64) -> io::Result<Joined> {
        let folder = self.revision(number);
        let hold = hold(&folder)?;
        Ok(Joined::new(folder, self.workspace()).holding(hold))
    }
}

/// Takes the shared lock that keeps a revision's folder from being pruned.
///
/// # Errors
/// With [`io::ErrorKind::NotFound`] if it has been.
pub fn hold(revision: &Utf8Path) -> io::Result<File> {
    let folder = File::open(revision)?;
    folder.lock_shared()?;
    // A folder is renamed under its exclusive lock before it is touched, and its name is never used again.
    revision.metadata().map(|_| folder)
}

/// The source for the workspace in `folder`, deployed or not.
pub(crate) fn source_of(folder: &Utf8Path) -> Arc<dyn Source> {
    if is_deployed(folder) { live(folder) } else { Arc::new(Folder::new(folder)) }
}

/// The source for a workspace that must be a deployed one.
pub(crate) fn live(folder: &Utf8Path) -> Arc<dyn Source> {
    Arc::new(Live::new(folder))
}

pub(crate) fn is_deployed(folder: &Utf8Path) -> bool {
    linked_revision(folder).is_some()
}

fn linked_revision(workspace: &Utf8Path) -> Option<(String, u64)> {
    named_revision(&workspace.join(Deployment::LINK).read_link_utf8().ok()?)
}

/// The name and number in a path that ends `.deploys/NAME/revisions/NUMBER`.
fn named_revision(path: &Utf8Path) -> Option<(String, u64)> {
    let mut parts = path.iter().rev();
    let (number, revisions, name, stores) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    (revisions == "revisions" && stores == Deployment::STORES).then_some(())?;
    Some((name.to_owned(), number.parse().ok()?))
}
