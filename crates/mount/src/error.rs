//! What can go wrong, from pinning to harvest.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;

use crate::harvest::Harvest;

/// An error from a host's own [`Source`](crate::Source) or [`Secrets`](crate::Secrets).
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an image could not be planned, built, opened or harvested.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    #[error("{path:?} cannot be a path in the image: {reason}")]
    BadPath { path: String, reason: &'static str },

    #[error(
        "two entries want the path `{path}` in the image; rename or drop one. The files of a repository, a \
         knowledge space or a skill count too, and no seed can replace one"
    )]
    Collision { path: String },

    #[error("{what} needs the slot `{slot}`, which is not mounted; add `{slot}: true` under spec.mounts")]
    NotMounted { what: String, slot: &'static str },

    #[error("the persistence path `{path}` would make `{read_only}` writable, which is read-only")]
    PersistenceInReadOnly { path: String, read_only: String },

    #[error("cannot render `{path}` from the template {template}: {message}")]
    Template { path: String, template: String, message: String },

    #[error("the contentSchema of the deliverable spec `{slug}` is not valid JSON Schema: {message}")]
    Schema { slug: String, message: String },

    #[error("the source of the slot `{slot}` failed: {source}")]
    Source { slot: &'static str, source: BoxError },

    #[error("{} changed after it was read; try again", path.display())]
    SourceChanged { path: PathBuf },

    #[error("the repository {url} came from an input or a .gitmodules, and the host does not permit it")]
    RepositoryNotPermitted { url: String },

    #[error("cannot use the repository {url}: {message}")]
    Repository { url: String, message: String },

    #[error("the pinned sources are those of another composition: `{path}` is not among them")]
    NotPinned { path: String },

    #[error("the plan does not match its key, so it was edited or damaged; plan again")]
    PlanAltered,

    #[error("{folder} is not an image; `apply` builds one, in a new or empty folder")]
    NotAnImage { folder: Utf8PathBuf },

    #[error("{folder} is not empty, and is not an image; give a new or empty folder")]
    NotEmpty { folder: Utf8PathBuf },

    #[error("{folder} lies inside {}, which is copied into it; choose a folder elsewhere", outer.display())]
    InsideSource { folder: Utf8PathBuf, outer: PathBuf },

    #[error("the image {folder} is unfinished; apply it again")]
    Unfinished { folder: Utf8PathBuf },

    #[error("`{path}` in the image {folder} is missing or is a link; apply the image again to repair it")]
    Damaged { folder: Utf8PathBuf, path: String },

    #[error("`{}` in the image {folder} was cut short by a crash; apply the image again to repair it", path.display())]
    Torn { folder: Utf8PathBuf, path: PathBuf },

    #[error("{} is damaged: {message}", path.display())]
    Unreadable { path: PathBuf, message: String },

    #[error("{} has format {found}, and this version of Bailiwick reads only {}; upgrade it", path.display(), crate::FORMAT)]
    NewerFormat { path: PathBuf, found: u32 },

    #[error(
        "the cache {folder} has format {found}, and this version of Bailiwick reads only {}; upgrade, or use \
         another cache",
        crate::FORMAT
    )]
    NewerCache { folder: Utf8PathBuf, found: u32 },

    #[error(
        "the new plan has no place for the agent's work:{}\nHarvest it, then apply with --discard",
        list(paths)
    )]
    WouldDiscard { paths: Vec<String> },

    #[error(
        "the image holds work of {} that has not been harvested:{}\nHarvest it, or apply with --discard. \
         A harvest that misses its spec or cannot read a file does not count",
        session.as_ref().map_or("an unnamed session".to_owned(), |id| format!("the session {id:?}")),
        list(paths)
    )]
    Unharvested { session: Option<String>, paths: Vec<String> },

    #[error("a process is still running in the image {folder}, so its work cannot be reset or discarded")]
    Occupied { folder: Utf8PathBuf },

    #[error("the image {folder} was given to another session after it was opened")]
    Replaced { folder: Utf8PathBuf },

    #[error("the credential {name} is required, and the host has no value for it")]
    MissingCredential { name: String },

    #[error("cannot get the credential {name}: {source}")]
    Credential { name: String, source: BoxError },

    #[error("cannot harvest into {folder}: {reason}")]
    BadOutput { folder: Utf8PathBuf, reason: &'static str },

    #[error("cannot harvest into {folder}: `{path}` there is not as a harvest left it; choose a new folder")]
    OutputEdited { folder: PathBuf, path: String },

    /// Everything was still collected, and the harvest lists it.
    #[error("the deliverables do not meet their spec:{}", list(&.0.misses))]
    Misses(Box<Harvest>),
}

/// One item a line.
fn list(items: &[impl Display]) -> String {
    items.iter().map(|item| format!("\n  {item}")).collect()
}

/// Names the action and the file behind an I/O error.
pub(crate) trait During<T> {
    fn during(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::Io { action, path: path.as_ref().to_owned(), source: error.into() })
    }
}

impl Error {
    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { source, .. } => Some(source.kind()),
            _ => None,
        }
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.io_kind() == Some(io::ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
