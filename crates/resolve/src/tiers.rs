//! Which folders make up the ladder.

use std::fmt;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::deployed::{self, Deployment, Joined, Preview};
use crate::source::{Folder, Source};

/// A rung of the ladder. A nearer tier sorts before a farther one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// An agent's own folder.
    Agent,
    /// One person's files.
    User,
    /// The workspace.
    Project,
    /// The account: its library, then its modules.
    Org,
    /// Installed modules.
    Biome,
    /// A repository's `.agents/`, for the agents that opt in.
    Shared,
    /// Built in.
    System,
}

impl Tier {
    /// The tier's name on the command line and in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::User => "user",
            Self::Project => "project",
            Self::Org => "org",
            Self::Biome => "biome",
            Self::Shared => "shared",
            Self::System => "system",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Where each tier is. The built-in system tier is always there.
#[derive(Debug, Clone, Default)]
pub struct Tiers {
    pub(crate) sources: Vec<(Tier, Arc<dyn Source>)>,
    /// Workspaces and accounts further up the path, whose ceilings still hold.
    pub(crate) enclosing: Vec<Enclosing>,
    /// The workspace's own folder, while the project tier has other data.
    home: Option<Utf8PathBuf>,
}

#[derive(Debug, Clone)]
pub(crate) struct Enclosing {
    pub(crate) folder: Utf8PathBuf,
    pub(crate) source: Arc<dyn Source>,
    /// Where the relative rules of its ceiling start.
    pub(crate) root: Utf8PathBuf,
}

impl Tiers {
    /// No tier but the system's.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tiers around the absolute folder `start`: its workspace, that workspace's account, the first `.agents/`
    /// upward, and the ceilings further up. In no workspace and no account, `start` is taken as the workspace.
    pub fn discover(start: &Utf8Path) -> Self {
        let real = start.canonicalize_utf8().unwrap_or_else(|_| start.to_owned());
        if Deployment::holding(&real).is_some() {
            return Self::of_workspace(start);
        }
        let tiers = match start.ancestors().chain(real.ancestors()).find(|folder| Self::is_root(folder)) {
            Some(project) if is_workspace(project) => Self::of_workspace(project),
            Some(account) => Self::new().with(Tier::Org, account).enclosed(account),
            None => Self::of_workspace(start),
        };
        tiers.with_shared_from(start)
    }

    /// Whether `folder` is the top of a workspace or of an account.
    pub fn is_root(folder: &Utf8Path) -> bool {
        (is_workspace(folder) || is_account(folder)) && !is_inner(folder)
    }

    /// As [`Tiers::discover`], for a folder that is known to be the workspace.
    pub fn of_workspace(project: &Utf8Path) -> Self {
        let real = project.canonicalize_utf8().unwrap_or_else(|_| project.to_owned());
        if let Some(deployment) = Deployment::holding(&real) {
            // Whoever stands in a revision gets its workspace, and so the account's ceiling.
            return Self::of_workspace(&deployment.workspace())
                .with_shared_source(Tier::Project, deployed::live(&deployment.workspace()));
        }
        let account =
            account_of(project).or_else(|| account_of(&real)).or(is_account(project).then_some(project));
        let tiers = account.into_iter().fold(Self::new(), |tiers, account| tiers.with(Tier::Org, account));
        tiers.with(Tier::Project, project).with_shared_from(project).enclosed(project).enclosed(&real)
    }

    /// Uses `folder` for a tier. See [`Tiers::with_source`].
    #[must_use]
    pub fn with(self, tier: Tier, folder: impl Into<Utf8PathBuf>) -> Self {
        match (tier, folder.into()) {
            (Tier::Project, folder) => self.with_shared_source(tier, deployed::source_of(&folder)),
            (_, folder) => self.with_source(tier, Folder::new(folder)),
        }
    }

    /// Uses `source` for a tier, in place of any that it had. An account may keep its files under `library/`.
    ///
    /// [`Tier::Biome`] takes any number of sources, each one module, in place of the workspace's `modules/`.
    #[must_use]
    pub fn with_source(self, tier: Tier, source: impl Source + 'static) -> Self {
        self.with_shared_source(tier, Arc::new(source))
    }

    /// As [`Tiers::with_source`], for a source that serves several ladders.
    #[must_use]
    pub fn with_shared_source(mut self, tier: Tier, source: Arc<dyn Source>) -> Self {
        self.sources.retain(|(other, _)| *other != tier || tier == Tier::Biome);
        self.sources.push((tier, source));
        self
    }

    /// The same workspace over the data in the real folder `data`, which becomes the project tier's folder. The
    /// source is not copied. Its own data is neither read nor written.
    ///
    /// # Errors
    /// If the project tier is not on disk, or cannot be [settled](Tiers::settled).
    pub fn with_data(&self, data: &Utf8Path) -> Result<Self, Error> {
        let missing =
            || Error::Unreadable { path: "the workspace".into(), cause: "it is not on disk".into() };
        let project = self.source(Tier::Project).ok_or_else(missing)?;
        let project = settle(project)?.unwrap_or_else(|| Arc::clone(project));
        let source = project.locate("").ok_or_else(missing)?;
        let source = source.canonicalize_utf8().map_err(Error::unreadable(&source))?;
        let mut joined = Joined::new(&source, data);
        if project.locate("").as_deref() != project.folder() {
            joined = joined.holding(deployed::hold(&source).map_err(Error::unreadable(&source))?);
        }
        Ok(Self { home: self.home().map(Utf8Path::to_owned), ..self.clone().moved_to(Arc::new(joined)) })
    }

    /// Puts another workspace in the project's place, under the same ceilings.
    pub(crate) fn moved_to(mut self, project: Arc<dyn Source>) -> Self {
        if let (Some(old), Some(new)) = (self.folder(Tier::Project).map(Utf8Path::to_owned), project.folder())
        {
            let rooted_here = self.enclosing.iter_mut().filter(|outer| outer.root == old);
            rooted_here.for_each(|outer| outer.root = new.to_owned());
        }
        Self { home: None, ..self.with_shared_source(Tier::Project, project) }
    }

    /// A tier's source, or its first.
    pub fn source(&self, tier: Tier) -> Option<&Arc<dyn Source>> {
        self.sources.iter().find(|(other, _)| *other == tier).map(|(_, source)| source)
    }

    /// A tier's folder, if it has one. For a deployed workspace that is the folder of its data.
    pub fn folder(&self, tier: Tier) -> Option<&Utf8Path> {
        self.source(tier)?.folder()
    }

    /// The workspace's own folder, which differs from the project tier's only after [`Tiers::with_data`].
    pub fn home(&self) -> Option<&Utf8Path> {
        self.home.as_deref().or_else(|| self.folder(Tier::Project))
    }

    /// The folder of the workspace's source, where that lies apart from its data.
    pub fn source_apart(&self) -> Option<Utf8PathBuf> {
        let project = self.source(Tier::Project)?;
        project.locate("").filter(|source| Some(source.as_path()) != project.folder())
    }

    /// What the workspace is a preview of, if it is one.
    ///
    /// # Errors
    /// If it is deployed, and its records cannot be read.
    pub fn preview(&self) -> Result<Option<Preview>, Error> {
        let Some(home) = self.home() else { return Ok(None) };
        let preview = Deployment::of(home).and_then(|found| found.map_or(Ok(None), |it| it.preview()));
        preview.map_err(Error::unreadable(home))
    }

    /// The same tiers, with each that moves between revisions held at its present one. See [`Source::settle`].
    ///
    /// # Errors
    /// If a deployed workspace cannot find its account, or a source cannot tell its present revision.
    pub fn settled(&self) -> Result<Self, Error> {
        let mut settled = self.clone();
        let enclosing = settled.enclosing.iter_mut().map(|outer| &mut outer.source);
        for source in settled.sources.iter_mut().map(|(_, source)| source).chain(enclosing) {
            *source = settle(source)?.unwrap_or_else(|| Arc::clone(source));
        }
        let own =
            settled.source_apart().map(|source| source.join(".agents")).filter(|folder| folder.is_dir());
        Ok(own.into_iter().fold(settled, |tiers, folder| tiers.with(Tier::Shared, folder)))
    }

    /// Whether a source has moved on from its revision in `settled`, which came from [`Tiers::settled`].
    ///
    /// # Errors
    /// If a source cannot tell its present revision.
    pub fn has_left(&self, settled: &Self) -> Result<bool, Error> {
        for source in self.every_source() {
            if let Some(now) = settle(source)?.map(|now| now.locate(""))
                && !settled.every_source().any(|then| then.locate("") == now)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What shows a folder further up to be a workspace or a repository with a ceiling, which would lapse without it.
    pub fn markers(&self) -> Vec<Utf8PathBuf> {
        let names = MARKS.into_iter().chain([".agents", deployed::AXON_CONFIG]);
        let paths = self.enclosing.iter().flat_map(|outer| names.clone().map(|name| outer.folder.join(name)));
        let holds_project = |path: &Utf8Path| self.home().is_some_and(|home| home.starts_with(path));
        paths.filter(|path| path.exists() && !holds_project(path)).collect()
    }

    fn every_source(&self) -> impl Iterator<Item = &Arc<dyn Source>> {
        self.sources.iter().map(|(_, source)| source).chain(self.enclosing.iter().map(|outer| &outer.source))
    }

    fn with_shared_from(self, start: &Utf8Path) -> Self {
        let found = start.ancestors().map(|folder| folder.join(".agents")).find(|folder| folder.is_dir());
        let expected = self.folder(Tier::Project).unwrap_or(start).join(".agents");
        self.with(Tier::Shared, found.unwrap_or(expected))
    }

    fn enclosed(mut self, inner: &Utf8Path) -> Self {
        let is_owner = |folder: &&Utf8Path| {
            is_workspace(folder)
                || (folder.parent().is_some() && folder.join("workspaces").is_dir())
                || is_ruled_repository(folder)
        };
        for folder in inner.ancestors().skip(1).filter(is_owner) {
            let is_known = |other: &Enclosing| other.folder == folder;
            if self.folder(Tier::Org) != Some(folder) && !self.enclosing.iter().any(is_known) {
                // An account's rules are written for each of its workspaces.
                let workspace =
                    inner.ancestors().find(|each| each.parent() == Some(&folder.join("workspaces")));
                self.enclosing.push(Enclosing {
                    folder: folder.to_owned(),
                    source: deployed::source_of(folder),
                    root: workspace.unwrap_or(folder).to_owned(),
                });
            }
        }
        self
    }
}

fn settle(source: &Arc<dyn Source>) -> Result<Option<Arc<dyn Source>>, Error> {
    source.settle().map_err(Error::unreadable(source.name()))
}

/// The folder whose `workspaces/` holds `project`.
pub(crate) fn account_of(project: &Utf8Path) -> Option<&Utf8Path> {
    let holder = project.ancestors().skip(1).find(|folder| folder.file_name() == Some("workspaces"))?;
    // Dev containers keep repositories in /workspaces, and that makes no account of the whole machine.
    holder.parent().filter(|account| account.parent().is_some())
}

/// Seen from above, a folder of source code that happens to be called `workspaces` is not enough.
fn is_account(folder: &Utf8Path) -> bool {
    let Ok(mut workspaces) = folder.join("workspaces").read_dir_utf8() else { return false };
    let has_files = ["library", "AGENTS.md", "policy.yaml"].iter().any(|name| folder.join(name).exists());
    folder.parent().is_some()
        && (has_files || workspaces.any(|entry| entry.is_ok_and(|entry| is_marked(entry.path()))))
}

/// The top of a repository whose agents lie beneath it, with a policy for them all.
fn is_ruled_repository(folder: &Utf8Path) -> bool {
    let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
    has(".agents") && has(".git") && ["policy.yaml", "policy.yml", "policy.json"].into_iter().any(has)
}

/// The folders that make a workspace of the one that they are in.
const MARKS: [&str; 3] = ["agents", "manifests", "workspace-manifests"];

fn is_marked(folder: &Utf8Path) -> bool {
    MARKS.iter().any(|name| folder.join(name).is_dir())
        || folder.join(deployed::AXON_CONFIG).is_file()
        || deployed::is_deployed(folder)
}

fn is_workspace(folder: &Utf8Path) -> bool {
    let is_listed = || {
        folder.parent().and_then(Utf8Path::file_name) == Some("workspaces")
            && account_of(folder).is_some_and(is_account)
    };
    is_marked(folder) || (is_listed() && !is_account(folder))
}

/// A library, a module or a skill may hold `agents/` or `manifests/` without being a workspace.
fn is_inner(folder: &Utf8Path) -> bool {
    let is_part = |each: &Utf8Path| match each.file_name() {
        Some(".agents") => true,
        Some("library") => each.parent().is_some_and(is_account),
        Some("modules") => each.parent().is_some_and(|owner| is_marked(owner) || is_account(owner)),
        _ => false,
    };
    folder.join("SKILL.md").is_file() || folder.ancestors().any(is_part)
}
