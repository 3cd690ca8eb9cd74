//! A workspace on disk: finding its tiers, checking its files, and what its agents see.
//!
//! ```
//! use bailiwick_host::workspace::{Surroundings, Workspace, init};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! init(folder)?;
//! let workspace = Workspace::open(&Surroundings::new(folder))?;
//! assert_eq!(workspace.check(&[])?.errors(), 0);
//!
//! let policy = workspace.agent_view("assistant")?.policy;
//! assert!(policy.write("storage/draft.md").is_allowed() && !policy.write("AGENTS.md").is_allowed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod authority;
mod check;
mod explain;
mod scaffold;
mod uses;
mod view;

use std::io;
use std::sync::Arc;

use bailiwick_manifest::{Diagnostic, Faults, MAX_FILE_SIZE};
use bailiwick_policy::Layer;
pub use bailiwick_resolve::deployed::Preview;
use bailiwick_resolve::{Agent, Composition, Resolver, Snapshot, Source, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

#[cfg(feature = "tools")]
pub(crate) use self::authority::AUTHORITY;
pub use self::check::Checked;
pub use self::explain::{Explanation, Listing};
pub use self::scaffold::{Scaffolded, init};
pub use self::uses::{Override, User, Uses};
pub use self::view::{Adjustments, AgentView};

/// Why a workspace could not be opened or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something on the ladder is missing or broken.
    #[error(transparent)]
    Resolve(#[from] bailiwick_resolve::Error),
    /// No kind of resource has the name, or one like it.
    #[error("there is no manifest, agent or other resource `{0}`; `bailiwick list` shows what there is")]
    Unknown(String),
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

    pub(crate) fn of(action: &'static str, path: &Utf8Path) -> impl FnOnce(io::Error) -> Self {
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
    /// Sources to use in place of any folder, such as a tier that is kept in a database.
    pub sources: Vec<(Tier, Arc<dyn Source>)>,
    /// A folder to use in place of the workspace's data. See [`Workspace::with_data`].
    pub data: Option<Utf8PathBuf>,
}

impl Surroundings {
    /// Starts at `start`, with no home and so no user tier.
    pub fn new(start: impl Into<Utf8PathBuf>) -> Self {
        Self {
            start: start.into(),
            home: None,
            config: None,
            tiers: Vec::new(),
            sources: Vec::new(),
            data: None,
        }
    }
}

/// A workspace and the tiers around it. Each call reads the files as they then are, unless it is [held](Self::held).
#[derive(Debug, Clone)]
pub struct Workspace {
    surroundings: Surroundings,
    tiers: Tiers,
    held: Option<Snapshot>,
}

impl Workspace {
    /// Finds the tiers.
    ///
    /// # Errors
    /// If the start, or a folder given for a tier, is not a folder.
    pub fn open(surroundings: &Surroundings) -> Result<Self, Error> {
        let Surroundings { start, home, config, tiers: given, sources, data } = surroundings;
        for folder in given.iter().map(|(_, folder)| folder).chain([start]) {
            folder.read_dir().map_err(Error::of("open the folder", folder))?;
        }
        let project = given.iter().rfind(|(tier, _)| *tier == Tier::Project);
        let found = project.map_or_else(|| Tiers::discover(start), |(_, folder)| Tiers::of_workspace(folder));
        let user = config
            .clone()
            .or_else(|| Some(home.as_ref()?.join(".config")))
            .map(|config| (Tier::User, config.join("bailiwick")));
        let folders = user.iter().chain(given).filter(|(tier, _)| *tier != Tier::Project);
        let tiers = folders.fold(found, |tiers, (tier, folder)| tiers.with(*tier, folder));
        let tiers = with_sources(tiers, sources);
        let tiers = data.as_ref().map(|data| tiers.with_data(data)).transpose()?.unwrap_or(tiers);
        let workspace = Self { surroundings: surroundings.clone(), tiers, held: None };
        // No process is left to apply a deploy that waits for a run which crashed. A reader need not be able to.
        #[cfg(unix)]
        let _ = bailiwick_deploy::Target::catch_up(workspace.root());
        Ok(workspace)
    }

    /// The folder `surroundings.start` as `tier`, with nothing that lies around it on this machine but `account`.
    pub(crate) fn alone(
        surroundings: &Surroundings,
        tier: Tier,
        account: Option<&Utf8Path>,
    ) -> Result<Self, Error> {
        let folder = &surroundings.start;
        folder.read_dir().map_err(Error::of("open the folder", folder))?;
        let given = surroundings.tiers.iter().map(|(tier, folder)| (*tier, folder.as_path()));
        let folders = account.map(|account| (Tier::Org, account)).into_iter().chain(given);
        let tiers = folders.fold(Tiers::new(), |tiers, (tier, folder)| tiers.with(tier, folder));
        let tiers = with_sources(tiers, &surroundings.sources).with(tier, folder);
        Ok(Self {
            surroundings: surroundings.clone(),
            tiers: tiers.with(Tier::Shared, folder.join(".agents")),
            held: None,
        })
    }

    /// The same workspace, held at the revision that is live now. One that was never deployed is returned as it is.
    ///
    /// # Errors
    /// If its revision cannot be found.
    pub fn pinned(&self) -> Result<Self, Error> {
        let Some(project) = self.tiers.source(Tier::Project) else { return Ok(self.clone()) };
        let settled = project.settle().map_err(Error::of("open", self.root()))?;
        settled.map_or_else(|| Ok(self.clone()), |source| self.with_project(source))
    }

    pub(crate) fn with_project(&self, source: Arc<dyn Source>) -> Result<Self, Error> {
        let mut surroundings = self.surroundings.clone();
        surroundings.sources.push((Tier::Project, source));
        Self::open(&surroundings)
    }

    /// The same source, account and ceilings, over the data in `folder`, which lies outside the workspace. The
    /// workspace's own data is neither seen nor written.
    ///
    /// # Errors
    /// If the folder does not exist.
    pub fn with_data(&self, folder: impl AsRef<Utf8Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let data = Some(folder.canonicalize_utf8().map_err(Error::of("open the folder", folder))?);
        Self::open(&Surroundings { data, ..self.pinned()?.surroundings })
    }

    /// The folder of its authored files. Unless it is deployed or has other data, that is [`Workspace::root`].
    pub fn source(&self) -> Utf8PathBuf {
        self.tiers.source_apart().unwrap_or_else(|| self.root().to_owned())
    }

    /// The folder that its secrets and budgets belong to. That is [`Workspace::root`], unless it has other data.
    pub fn home(&self) -> &Utf8Path {
        self.tiers.home().unwrap_or_else(|| self.root())
    }

    /// What it is a preview of, if it is one.
    ///
    /// # Errors
    /// If it is deployed, and its records cannot be read.
    pub fn preview(&self) -> Result<Option<Preview>, Error> {
        Ok(self.tiers.preview()?)
    }

    /// The workspace's folder, which holds its data; or the account's, where the start is in an account and in none of its workspaces.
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
        Ok(self.held.clone().map_or_else(|| Snapshot::open(&self.tiers), Ok)?)
    }

    /// The same workspace, [pinned](Self::pinned), for a job of many calls: they all go by one snapshot.
    pub fn held(&self) -> Result<Self, Error> {
        let pinned = self.pinned()?;
        Ok(Self { held: Some(pinned.snapshot()?), ..pinned })
    }

    /// As [`held`](Self::held), with the files as they now are, for the next part of a long job. The snapshot
    /// [renews](Snapshot::renew) `earlier`, so only what has changed is read again.
    pub fn renewed(&self, earlier: &Snapshot) -> Result<Self, Error> {
        let pinned = self.pinned()?;
        Ok(Self { held: Some(earlier.renew(&pinned.tiers)?), ..pinned })
    }

    /// Each call reads the files again.
    #[cfg(all(feature = "tools", unix))]
    pub(crate) fn release(&mut self) {
        self.held = None;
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
            let mut surroundings =
                Surroundings { start: folder.clone(), data: None, ..self.surroundings.clone() };
            surroundings.sources.retain(|(tier, _)| *tier != Tier::Project);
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

fn with_sources(tiers: Tiers, sources: &[(Tier, Arc<dyn Source>)]) -> Tiers {
    sources.iter().fold(tiers, |tiers, (tier, source)| tiers.with_shared_source(*tier, Arc::clone(source)))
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
