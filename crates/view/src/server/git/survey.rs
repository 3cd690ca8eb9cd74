//! Spares `git status` and `git diff` a request for each tracked file. Before the kernel knows a tree, git's look at
//! a file costs many times what the view's own does. So the view looks first, and git's copy of the index has it skip
//! the files that it would find unchanged.

use std::num::NonZero;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::thread;

use rustix::fs::{OFlags, Statx};

use super::WorkTree;
use crate::disk;
use crate::git::config;
use crate::git::index::{Entry, Index};
use crate::server::Server;

/// The fewest files that are worth a thread.
const MIN_SHARE: usize = 1000;

impl Server {
    /// `index` with the unchanged files' entries beside those that it has, if that would spare git work. `status` is
    /// that of its file.
    pub(super) fn survey(&self, index: &Index, status: &Statx, tree: &WorkTree) -> Option<Index> {
        if self.nodes.len() > index.length / 2 || !self.disk.holds(&tree.top) {
            return None;
        }
        // It could put the work tree elsewhere, or leave that to another file.
        let settings =
            self.read_granted(&tree.git_folder.join("config"), config::MAX_SIZE).unwrap_or_default();
        if String::from_utf8_lossy(&settings).to_lowercase().contains("worktree") {
            return None;
        }
        let (top, mut all) = (self.open_folder(&tree.top)?, index.select(|_| true)?);
        let top = top.as_fd();
        let share = index.length.div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
        let unchanged: Vec<_> = thread::scope(|scope| {
            let start =
                |part| thread::Builder::new().spawn_scoped(scope, move || unchanged(top, part, status));
            let threads: Vec<_> = all.entries.chunks(share.max(MIN_SHARE)).map(start).collect();
            threads.into_iter().map(|thread| thread.ok()?.join().ok()).collect::<Option<_>>()
        })?;
        let mut unchanged = unchanged.into_iter().flatten();
        all.entries.retain(|entry| unchanged.next() == Some(true) || index.entry(&entry.name).is_some());
        Some(all)
    }
}

/// For each entry, whether its file is surely as it says.
fn unchanged(top: BorrowedFd<'_>, entries: &[Entry], index: &Statx) -> Vec<bool> {
    let mut found = Vec::with_capacity(entries.len());
    for siblings in entries.chunk_by(|one, next| split(one).0 == split(next).0) {
        let path = siblings.first().map(|entry| [b"./", split(entry).0].concat()).unwrap_or_default();
        let folder = disk::open_beneath(top, &path, OFlags::PATH | OFlags::DIRECTORY).ok();
        found.extend(siblings.iter().map(|entry| {
            let file = folder
                .as_ref()
                .and_then(|folder| disk::status_in(folder, OsStrExt::from_bytes(split(entry).1)).ok());
            file.is_some_and(|file| entry.status.vouches_for(&file, index))
        }));
    }
    found
}

/// The folder and the name.
fn split(entry: &Entry) -> (&[u8], &[u8]) {
    entry.name.split_at(entry.name.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}
