//! Telling the agent's work from what the plan put there.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::record::{HARVESTED, Locked, Record};
use crate::digest::Digest;
use crate::error::Result;
use crate::git::INDEX;
use crate::path::{CONTEXT_FILE, ImagePath, LOST_AND_FOUND, RECORD_FOLDER};
use crate::tree::{Difference, Kind, Node, Oddity, differences};

/// What a scan of an image passes over.
const UNTRACKED: [&str; 3] = [RECORD_FOLDER, CONTEXT_FILE, LOST_AND_FOUND];

pub(crate) fn is_untracked(name: &OsStr) -> bool {
    UNTRACKED.iter().any(|untracked| name == *untracked)
}

/// All that differs from the placed tree outside the read-only paths. In each, `after` is what is there now.
pub(crate) struct Work<'a> {
    pub(crate) changes: Vec<Difference<'a>>,
    record: &'a Record,
}

impl Locked {
    /// The paths for a scan of the image to skip, with `more`.
    pub(crate) fn untracked<'a>(&self, more: impl IntoIterator<Item = &'a ImagePath>) -> Vec<PathBuf> {
        let paths = UNTRACKED.map(Path::new).into_iter().chain(more.into_iter().map(ImagePath::as_path));
        paths.map(|path| self.root.path().join(path)).collect()
    }
}

impl Record {
    /// The repositories that are not submodules.
    pub(crate) fn clones(&self) -> impl Iterator<Item = &ImagePath> {
        self.repositories.keys().filter(|path| !self.is_in_repository(path.as_path()))
    }

    /// The outermost repository that `path` is, or lies in.
    pub(crate) fn repository_at(&self, path: &Path) -> Option<&ImagePath> {
        self.repositories.keys().find(|repository| repository.covers(path))
    }

    /// The `.git` of a repository or a submodule that `path` is, or lies in.
    pub(crate) fn git_folder_at(&self, path: &Path) -> Option<PathBuf> {
        let around = self.repositories.keys().filter(|repository| repository.covers(path));
        around.map(|repository| repository.as_path().join(".git")).find(|git| path.starts_with(git))
    }

    pub(crate) fn is_in_repository(&self, path: &Path) -> bool {
        self.repository_at(path).is_some_and(|repository| repository.as_path() != path)
    }
}

impl<'a> Work<'a> {
    pub(crate) fn find(record: &'a Record, placed: &'a Node, actual: &'a Node) -> Self {
        let mut changes = differences(placed, actual);
        changes.retain(|change| {
            let is_index = change.path.ends_with(INDEX)
                && record.git_folder_at(&change.path).as_deref() == change.path.parent();
            let is_refreshed_index = is_index && change.after.is_some_and(Node::is_file);
            !record.terms.is_read_only(&change.path) && !is_refreshed_index && !change.is_torn()
        });
        Self { changes, record }
    }

    /// Whether undoing a change would lose anything. A deletion only counts in a repository.
    pub(crate) fn is_valuable(&self, change: &Difference<'_>) -> bool {
        change.after.is_some_and(|node| node.files() > 0)
            || change.before.is_some() && self.record.is_in_repository(&change.path)
    }

    /// Whether a harvest can get at all of it.
    pub(crate) fn is_readable(&self) -> bool {
        let mut files =
            self.changes.iter().filter_map(|change| change.after).flat_map(|node| node.leaves(Path::new("")));
        !files.any(|(_, file)| matches!(file.kind, Kind::Other(Oddity::Unreadable | Oddity::TooDeep)))
    }

    fn fingerprint(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?}", self.record.session).as_bytes());
        for change in self.changes.iter().filter(|change| self.is_valuable(change)) {
            hasher.update(change.path.as_os_str().as_encoded_bytes()).update(&[0]);
            hasher.update(change.after.map_or(Digest::of(""), Node::digest).as_bytes());
        }
        hasher.finalize().to_string()
    }

    pub(crate) fn mark_harvested(&self, image: &Locked) -> Result<()> {
        image.publish(HARVESTED, self.fingerprint().as_bytes())
    }

    /// Whether the work is just as the last harvest found it.
    pub(crate) fn is_harvested(&self, image: &Locked) -> bool {
        image.home.read(HARVESTED).is_ok_and(|mark| mark == self.fingerprint().as_bytes())
    }
}
