//! The disk as the resolver sees it, with a record of what its answers depended on.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use camino::Utf8PathBuf;
use oxc_resolver::{FileMetadata, FileSystem, FileSystemOs, ResolveError};
use parking_lot::Mutex;

/// Clones share the record.
#[derive(Clone, Default)]
pub(super) struct Probes(Arc<Mutex<BTreeSet<PathBuf>>>);

impl Probes {
    /// The files and links that were read, and the paths that were tried and were not there.
    pub(super) fn paths(&self) -> Vec<Utf8PathBuf> {
        let paths = self.0.lock();
        paths.iter().filter_map(|path| path.clone().try_into().ok()).collect()
    }

    fn note<'p>(&self, path: &'p Path) -> &'p Path {
        self.0.lock().insert(path.to_owned());
        path
    }

    fn note_if_missing<T>(&self, path: &Path, found: io::Result<T>) -> io::Result<T> {
        found.inspect_err(|_| _ = self.note(path))
    }
}

impl FileSystem for Probes {
    fn new() -> Self {
        Self::default()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        FileSystemOs::new().read(self.note(path))
    }

    fn read_to_string(&self, path: &Path) -> io::Result<String> {
        FileSystemOs::read_to_string(self.note(path))
    }

    fn metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.note_if_missing(path, FileSystemOs::metadata(path))
    }

    fn symlink_metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.note_if_missing(path, FileSystemOs::symlink_metadata(path))
    }

    fn read_link(&self, path: &Path) -> Result<PathBuf, ResolveError> {
        FileSystemOs::read_link(self.note(path))
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        FileSystemOs::canonicalize(path)
    }
}
