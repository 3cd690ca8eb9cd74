//! A workspace whose source and data lie in two folders.

use std::fs::File;
use std::io;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use super::Deployment;
use crate::{Entry, Folder, Source, Stamp};

/// Whether a path from a workspace's top is data, which agents and runs write, rather than source.
///
/// ```
/// use bailiwick_resolve::deployed::is_data;
///
/// assert!(is_data("state/seen.json") && is_data("agents/writer/memory"));
/// assert!(!is_data("knowledge/state/texas.md"));
/// ```
pub fn is_data(path: &str) -> bool {
    let mut parts = path.split('/');
    match parts.next() {
        Some("state" | "storage" | "runs" | "memory" | "secrets.json") => true,
        Some("agents") => matches!(parts.nth(1), Some("memory" | "outputs")),
        _ => false,
    }
}

/// A workspace that takes what [`is_data`] from one folder, and the rest from another.
#[derive(Debug, Clone)]
pub struct Joined {
    source: Utf8PathBuf,
    data: Utf8PathBuf,
    /// What messages call the source.
    name: Utf8PathBuf,
    holds: Vec<Arc<File>>,
}

impl Joined {
    /// Joins two real folders. The workspace is taken to be at `data`.
    pub fn new(source: impl Into<Utf8PathBuf>, data: impl Into<Utf8PathBuf>) -> Self {
        let source = source.into();
        Self { name: source.clone(), source, data: data.into(), holds: Vec::new() }
    }

    /// Keeps a lock for as long as the value or a clone of it lasts. See [`hold`](super::hold).
    #[must_use]
    pub fn holding(mut self, lock: File) -> Self {
        self.holds.push(Arc::new(lock));
        self
    }

    fn side(&self, path: &str) -> &Utf8Path {
        if is_data(path) { &self.data } else { &self.source }
    }
}

impl Source for Joined {
    fn name(&self) -> &str {
        self.name.as_str()
    }

    fn describe(&self, path: &str) -> String {
        Folder::new(if is_data(path) { &self.data } else { &self.name }).describe(path)
    }

    fn folder(&self) -> Option<&Utf8Path> {
        Some(&self.data)
    }

    fn locate(&self, path: &str) -> Option<Utf8PathBuf> {
        Folder::new(self.side(path)).locate(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        Folder::new(self.side(path)).list(path)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        Folder::new(self.side(path)).read(path, limit)
    }

    fn stamp(&self, path: &str) -> Stamp {
        crate::source::stamp(&self.side(path).join(path))
    }
}

/// A deployed workspace at whichever revision is live. A snapshot settles on one, and reads only that.
#[derive(Debug)]
pub(crate) struct Live(Joined);

impl Live {
    pub(super) fn new(workspace: &Utf8Path) -> Self {
        Self(Joined::new(workspace.join(Deployment::LINK), workspace))
    }
}

impl Source for Live {
    fn name(&self) -> &str {
        self.0.data.as_str()
    }

    fn folder(&self) -> Option<&Utf8Path> {
        self.0.folder()
    }

    fn locate(&self, path: &str) -> Option<Utf8PathBuf> {
        self.0.locate(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        self.0.list(path)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.0.read(path, limit)
    }

    fn stamp(&self, path: &str) -> Stamp {
        self.0.stamp(path)
    }

    fn settle(&self) -> io::Result<Option<Arc<dyn Source>>> {
        let gone = || io::Error::other("its live revision is gone; deploy it again");
        let lost =
            || io::Error::other("a revision of it cannot find its account, and never runs without that");
        let deployment = Deployment::of(&self.0.data)?.ok_or_else(lost)?;
        loop {
            let number = deployment.live().ok_or_else(gone)?;
            match deployment.open(number) {
                Ok(Joined { source, holds, .. }) => {
                    return Ok(Some(Arc::new(Joined { source, holds, ..self.0.clone() })));
                }
                // It was replaced and pruned between the two steps.
                Err(_) if deployment.live() != Some(number) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(gone()),
                Err(error) => return Err(error),
            }
        }
    }
}
