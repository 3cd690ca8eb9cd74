//! Locks and stamps that the other Bailiwick crates share. This is no part of the public interface.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bailiwick_policy::files::settles;
pub use bailiwick_policy::files::{CLOCK_TICK, real_path};
use camino::{Utf8Path, Utf8PathBuf};

/// An open file or folder that gives up its lock when it is dropped.
///
/// Closing is not enough: a child that another thread is starting shares the descriptor, and would keep the lock.
#[derive(Debug)]
pub struct LockFile(pub File);

impl std::ops::Deref for LockFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Which file a path leads to, and when it last changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileState {
    changed: Duration,
    identity: (u64, u64),
    size: u64,
}

impl FileState {
    /// `None` if there is nothing to look at.
    pub fn at(path: &Utf8Path) -> Option<Self> {
        Self::of(&path.metadata().ok()?)
    }

    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        #[cfg(unix)]
        let (changed, identity) = {
            use std::os::unix::fs::MetadataExt;
            let changed =
                Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
            (changed, (metadata.dev(), metadata.ino()))
        };
        #[cfg(not(unix))]
        let (changed, identity) = (metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?, (0, 0));
        Some(Self { changed, identity, size: metadata.len() })
    }

    /// Whether any change after `time` alters this state. So it does if the clock has been set back since.
    pub(crate) fn is_settled_by(self, time: SystemTime) -> bool {
        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        settles(self.changed) < since_epoch(time) || settles(since_epoch(SystemTime::now())) < self.changed
    }
}

/// The states of the paths that something was made from, which tell when it is out of date.
#[derive(Debug, Default)]
pub struct Stamps {
    paths: Vec<(Utf8PathBuf, Option<FileState>)>,
    is_in_doubt: bool,
}

impl Stamps {
    /// For paths that have been read since `begun`. They need not exist.
    pub fn of(paths: impl IntoIterator<Item = Utf8PathBuf>, begun: SystemTime) -> Self {
        let stamp = |path: Utf8PathBuf| (path.clone(), FileState::at(&path));
        let paths: Vec<_> = BTreeSet::from_iter(paths).into_iter().map(stamp).collect();
        let is_in_doubt = paths.iter().filter_map(|(_, state)| *state).any(|it| !it.is_settled_by(begun));
        Self { paths, is_in_doubt }
    }

    /// The paths, in order.
    pub fn paths(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.paths.iter().map(|(path, _)| path)
    }

    /// The same paths as they now are.
    pub fn renewed(&self) -> Self {
        Self::of(self.paths().cloned(), SystemTime::now())
    }

    /// Whether it is certain that none has changed.
    pub fn hold(&self) -> bool {
        !self.is_in_doubt && self.paths.iter().all(|(path, then)| FileState::at(path) == *then)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_though_its_descriptor_is_shared() {
        let folder = test_support::Scratch::default();
        let open = || LockFile(File::open(folder.root()).unwrap());
        let first = open();
        first.lock().unwrap();
        let _inherited = first.try_clone().unwrap();
        assert!(open().try_lock().is_err());
        drop(first);
        open().try_lock().unwrap();
    }

    #[test]
    fn a_state_proves_nothing_until_its_tick_is_over() {
        let is_settled = |changed, read| {
            let state = FileState { changed: Duration::from_millis(changed), identity: (0, 0), size: 0 };
            state.is_settled_by(UNIX_EPOCH + Duration::from_millis(read))
        };
        assert_eq!([5_000, 5_011, 5_100].map(|read| is_settled(5_001, read)), [false, false, true]);
        assert_eq!([6_900, 7_100].map(|read| is_settled(5_000, read)), [false, true], "whole seconds");
    }
}
