//! Keeps git at work in a tree of which it may not read every file.
//!
//! Git reads a tracked file whose status is not the one in the index, and fails if it cannot. So the `index` and the
//! `status` of a denied file are shown to it in agreement. All of that goes by status alone: comparing content with an
//! index, which the sandbox can write, would let it test guesses at a secret.

mod index;
mod staging;
mod status;
mod tracking;
mod worktree;

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision, Policy};
use rustix::fs::{Mode, OFlags};

pub(super) use self::status::{DeniedEntries, Looks};
use super::Server;
use crate::disk;

/// A work tree and its git folder, of which one at least is in the view.
pub(crate) struct WorkTree {
    pub(crate) git_folder: PathBuf,
    /// On the host, which is also where `policy` knows it to be.
    pub(crate) top: PathBuf,
    pub(crate) policy: Policy,
}

impl Server {
    /// The path of a git folder's work tree, that folder itself, and the policy that covers it.
    fn work_tree_of<'a>(&'a self, git_folder: &'a Path) -> Option<(&'a Path, OwnedFd, &'a Policy)> {
        match self.additions.work_trees.iter().find(|tree| tree.git_folder == git_folder) {
            Some(WorkTree { top, policy, .. }) => Some((top, open_on_host(top)?, policy)),
            None => {
                let top = git_folder.parent().filter(|_| git_folder.ends_with(".git"))?;
                Some((top, self.disk.open(top, OFlags::PATH).ok()?, self.gate.policy()))
            }
        }
    }

    /// The git folder of the work tree whose top is `top`, if it is one.
    fn git_folder_of(&self, top: &Path) -> Option<OwnedFd> {
        if let Some(tree) = self.additions.work_trees.iter().find(|tree| tree.top == top) {
            return open_on_host(&tree.git_folder);
        }
        let entry = top.join(".git");
        let folder = self.read_pointer(&entry, "gitdir: ").unwrap_or(entry);
        let is_readable = self.gate.decision(Access::Read, &folder.join("index")) == Decision::Allow;
        self.disk.open(&folder, OFlags::PATH | OFlags::DIRECTORY).ok().filter(|_| is_readable)
    }

    /// Where one of git's one-line files leads.
    fn read_pointer(&self, path: &Path, label: &str) -> Option<PathBuf> {
        let text = self.read_granted(path, libc::PATH_MAX as usize)?;
        let target = text.strip_prefix(label.as_bytes())?.trim_ascii_end();
        Some(path.parent()?.join(OsStr::from_bytes(target)))
    }

    /// The content of a file that the sandbox could read for itself.
    fn read_granted(&self, path: &Path, max_size: usize) -> Option<Vec<u8>> {
        if self.gate.decision(Access::Read, path) != Decision::Allow {
            return None;
        }
        let folder = self.disk.open(path.parent()?, OFlags::PATH).ok()?;
        Some(disk::read_file(folder.as_fd(), path.file_name()?, max_size)?.0)
    }
}

fn open_on_host(folder: &Path) -> Option<OwnedFd> {
    rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()
}
