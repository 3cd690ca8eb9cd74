//! A workspace on disk: finding its tiers, checking its files, and what its agents see.
//!
//! ```no_run
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//!
//! let workspace = Workspace::open(&Surroundings::new("/srv/acme/workspaces/newsletter"))?;
//! let view = workspace.agent_view("writer")?;
//! assert!(view.policy.write("storage/draft.md").is_allowed());
//! # Ok::<(), bailiwick_host::workspace::Error>(())
//! ```

mod check;
mod explain;
mod scaffold;
mod uses;
mod view;

use std::io;

use bailiwick_manifest::{Diagnostic, Faults, MAX_FILE_SIZE};
use bailiwick_policy::Layer;
use bailiwick_resolve::{Agent, Composition, Resolver, Snapshot, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

pub use self::check::Checked;
pub use self::explain::{Explanation, Listing};
pub use self::scaffold::{Scaffolded, init};
pub use self::uses::{Override, User, Uses};
pub use self::view::AgentView;

/// Why a workspace could not be opened or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something on the ladder is missing or broken.
    #[error(transparent)]
    Resolve(#[from] bailiwick_resolve::Error),
    /// A file or a folder could not be used.
    #[error("cannot {action} {path}: {cause}")]
    Io {
        /// What was tried, such as `read`.
        action: &'static str,
        /// On what.
        path: Utf8PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    /// The faults in the user's files, if those are the cause.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Resolve(bailiwick_resolve::Error::Faults(Faults(faults))) => faults,
            _ => &[],
        }
    }

    fn of(action: &'static str, path: &Utf8Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

/// What a host knows of its process, which the libraries never read by themselves. Every path is absolute.
#[derive(Debug, Clone)]
pub struct Surroundings {
    /// The folder to look upward from.
    pub start: Utf8PathBuf,
    /// Where a policy's `~/` rules start.
    pub home: Option<Utf8PathBuf>,
    /// The user's configuration folder, whose `bailiwick/` is the user tier. The default is `.config` in `home`.
    pub config: Option<Utf8PathBuf>,
    /// Folders to use in place of those that are found.
    pub tiers: Vec<(Tier, Utf8PathBuf)>,
}

impl Surroundings {
    /// Starts at `start`, with no home and so no user tier.
    pub fn new(start: impl Into<Utf8PathBuf>) -> Self {
        Self { start: start.into(), home: None, config: None, tiers: Vec::new() }
    }
}

/// A workspace and the tiers around it. Each call reads the files as they then are.
#[derive(Debug, Clone)]
pub struct Workspace {
    surroundings: Surroundings,
    tiers: Tiers,
}

impl Workspace {
    /// Finds the tiers.
    ///
    /// # Errors
    /// If the start, or a folder given for a tier, is not a folder.
    pub fn open(surroundings: &Surroundings) -> Result<Self, Error> {
        let Surroundings { start, home, config, tiers: given } = surroundings;
        for folder in given.iter().map(|(_, folder)| folder).chain([start]) {
            folder.read_dir().map_err(Error::of("open the folder", folder))?;
        }
        let project = given.iter().rfind(|(tier, _)| *tier == Tier::Project);
        let found = project.map_or_else(|| Tiers::discover(start), |(_, folder)| Tiers::of_workspace(folder));
        let user = config
            .clone()
            .or_else(|| Some(home.as_ref()?.join(".config")))
            .map(|config| (Tier::User, config.join("bailiwick")));
        let tiers = user.iter().chain(given).fold(found, |tiers, (tier, folder)| tiers.with(*tier, folder));
        Ok(Self { surroundings: surroundings.clone(), tiers })
    }

    /// The workspace's folder; or the account's, where the start is in an account and in none of its workspaces.
    pub fn root(&self) -> &Utf8Path {
        self.tiers.folder(Tier::Project).or(self.tiers.folder(Tier::Org)).unwrap_or(&self.surroundings.start)
    }

    /// What it was opened with.
    pub fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    /// Where the tiers are.
    pub fn tiers(&self) -> &Tiers {
        &self.tiers
    }

    /// The ladder, for one job.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot::open(&self.tiers)?)
    }

    /// The ladder, for a host that resolves again and again.
    pub fn resolver(&self) -> Result<Resolver, Error> {
        Ok(Resolver::new(&self.tiers)?)
    }

    /// The manifest that `reference` names, or else the agent, ready for inputs.
    pub fn compose(&self, reference: &str) -> Result<Composition, Error> {
        Ok(self.snapshot()?.compose(reference)?)
    }

    /// The workspaces of the account, or else this one alone.
    ///
    /// # Errors
    /// If the account's `workspaces/` cannot be listed.
    pub fn siblings(&self) -> Result<Vec<Self>, Error> {
        let holder = self
            .tiers
            .folder(Tier::Org)
            .map(|account| account.join("workspaces"))
            .filter(|holder| holder.is_dir());
        let mut folders = holder.map(|holder| entries(&holder)).transpose()?.unwrap_or_default();
        folders.retain(|folder| folder.is_dir());
        let own = self.tiers.folder(Tier::Project).filter(|own| !folders.iter().any(|folder| folder == own));
        let as_project = |folder: Utf8PathBuf| {
            let mut surroundings = Surroundings { start: folder.clone(), ..self.surroundings.clone() };
            surroundings.tiers.push((Tier::Project, folder));
            Self::open(&surroundings)
        };
        let alone = (own.is_some() || folders.is_empty()).then(|| Ok(self.clone()));
        folders.into_iter().map(as_project).chain(alone).collect()
    }

    /// An agent, with its prompt, tools and skills.
    pub fn agent(&self, name: &str) -> Result<Agent, Error> {
        Ok(self.snapshot()?.agent(name)?)
    }
}

/// What a folder holds, in order, without what is hidden.
fn entries(folder: &Utf8Path) -> Result<Vec<Utf8PathBuf>, Error> {
    let listing = folder.read_dir_utf8().map_err(Error::of("list", folder))?;
    let mut paths: Vec<_> = listing
        .flatten()
        .filter(|entry| !entry.file_name().starts_with('.'))
        .map(|entry| entry.into_path())
        .collect();
    paths.sort();
    Ok(paths)
}

/// Reads a policy file, YAML or JSON, as a layer that is named for the file.
///
/// # Errors
/// If the file cannot be read, or has errors.
pub fn read_policy(path: &Utf8Path) -> Result<Layer, Error> {
    let report = bailiwick_manifest::read_policy(path.as_str(), &read_text(path)?);
    Ok(Layer::new(path.as_str(), report.into_result().map_err(bailiwick_resolve::Error::from)?))
}

/// Reads a little past the size limit, so that the reader sees the excess and refuses it.
fn read_text(path: &Utf8Path) -> Result<String, Error> {
    let read = |file| io::read_to_string(io::Read::take(file, MAX_FILE_SIZE as u64 + 1));
    std::fs::File::open(path).and_then(read).map_err(Error::of("read", path))
}
