//! Spares git from reading the tracked files that it may not read. It would call each modified, and fail to add it.
//!
//! Git reads a file whose status is not the one in the index. It also reads one that was modified in the same second
//! as the index, since its status could not show a further edit in that second. All here goes by status alone:
//! comparing content with an index, which the sandbox can write, would let it test guesses at a secret.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bailiwick_policy::{Decision, Policy};
use foldhash::HashMap;
use rustix::fs::{Mode, OFlags, Statx};

use super::files::read_at;
use super::{Outcome, Server, Unanswered, Wait};
use crate::disk::{self, Stamp};
use crate::git::index::{self, Entry, Patch, Selection};
use crate::nodes::NodeId;

/// A work tree whose git folder is in the view, while it need not be itself.
pub(crate) struct WorkTree {
    pub(crate) git_folder: PathBuf,
    /// On the host, which is also where `policy` knows it to be.
    pub(crate) top: PathBuf,
    pub(crate) policy: Policy,
}

/// The denied files that have changed, by path, and what a locked index says of them.
#[derive(Default)]
pub(super) struct PassedOver {
    entries: HashMap<PathBuf, Entry>,
    lock: PathBuf,
}

impl Server {
    /// Prepares for git to read a file, if it is an index. Returns what is to be shown differently in it.
    pub(super) fn prepare_index(
        &mut self,
        id: NodeId,
        file: &OwnedFd,
        status: &Statx,
    ) -> Outcome<Vec<Patch>> {
        let path = self.path(id)?;
        if !path.ends_with("index") || status.stx_size > index::MAX_SIZE as u64 {
            return Ok(Vec::new());
        }
        let Some((top, folder, policy)) = path.parent().and_then(|folder| self.work_tree_of(folder)) else {
            return Ok(Vec::new());
        };
        let path_of = |name: &[u8]| top.join(OsStr::from_bytes(name));
        let decision = |name: &[u8]| policy.read(&path_of(name)).decision();
        let find = |entry: &Entry| {
            disk::open_beneath(folder.as_fd(), &entry.name, OFlags::PATH).and_then(disk::status).ok()
        };

        let (written, lock) = (Stamp::of(status).modified, path.with_extension("lock"));
        let is_locked = self.disk.open(&lock, OFlags::PATH).is_ok();
        let owner = [self.owner.uid, self.owner.gid];
        let wanted = |name: &[u8], second, noted_owner| {
            second >= written.0 || ((is_locked || noted_owner != owner) && decision(name) == Decision::Deny)
        };
        let selection = index::select(&read_at(file, 0, status.stx_size as usize)?, wanted);
        let Some(Selection { entries, unsign }) = selection else { return Ok(Vec::new()) };

        // The index is shown as younger than its closed files, once that is true of any that is written inside. So
        // git's check of the other young entries is made here, and the doubtful ones are marked for it.
        let young = || entries.iter().filter(|entry| entry.modified().0 >= written.0);
        let is_closed = |entry: &Entry| decision(&entry.name) != Decision::Allow;
        let later = young().filter(|entry| is_closed(entry)).map(|entry| entry.modified().0 + 1).max();
        later.into_iter().try_for_each(wait_for)?;
        let is_doubtful = |entry: &&Entry| {
            // A coarse clock may give an edit just after the index the very time that was noted.
            let is_too_close = entry.modified() >= written && !is_closed(entry);
            find(entry)
                .is_some_and(|found| entry.has_size_of(&found) && (is_too_close || !entry.describes(&found)))
        };
        let mut patches: Vec<_> =
            later.iter().flat_map(|_| young()).filter(is_doubtful).map(Entry::mark_as_doubtful).collect();
        // Git compares owners too, and a view shows the user's on every file.
        patches.extend(
            entries.iter().filter(|entry| is_closed(entry)).filter_map(|entry| entry.change_owner(owner)),
        );
        patches.extend((!patches.is_empty()).then_some(unsign));

        // A command that locks the index before reading it, as `git add` does, is to pass over a denied file that has
        // changed, as it does over a new one. `git status` reads first, and so still tells of the change.
        let has_changed = |entry: &Entry| {
            is_locked
                && decision(&entry.name) == Decision::Deny
                && find(entry).is_some_and(|found| !entry.describes(&found))
        };
        let entries: HashMap<_, _> =
            entries.into_iter().filter(has_changed).map(|entry| (path_of(&entry.name), entry)).collect();
        for node in entries.keys().filter_map(|path| self.nodes.at(path)).chain(later.map(|_| id)) {
            let _ = self.device.expire_attributes(node);
        }
        self.passed_over = PassedOver { entries, lock };
        self.nodes.get_mut(id)?.postdated = later.map(|second| (written, second));
        Ok(patches)
    }

    /// The status to show of a file that git is to pass over, for as long as it holds the lock.
    pub(super) fn status_in_index(&mut self, path: &Path, real: &Statx) -> Option<Statx> {
        let shown = self.passed_over.entries.get(path)?.applied_to(*real);
        if self.disk.open(&self.passed_over.lock, OFlags::PATH).is_err() {
            self.passed_over = PassedOver::default();
            return None;
        }
        Some(shown)
    }

    /// Notes that a file was made from inside. A new lock is another command's.
    pub(super) fn note_created(&mut self, path: &Path) {
        if path == self.passed_over.lock {
            self.passed_over = PassedOver::default();
        }
    }

    /// The path of a git folder's work tree, that folder itself, and the policy that covers it.
    fn work_tree_of<'a>(&'a self, git_folder: &'a Path) -> Option<(&'a Path, OwnedFd, &'a Policy)> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        match self.additions.work_trees.iter().find(|tree| tree.git_folder == git_folder) {
            Some(WorkTree { top, policy, .. }) => {
                Some((top, rustix::fs::open(top, flags, Mode::empty()).ok()?, policy))
            }
            None => {
                let top = git_folder.parent().filter(|_| git_folder.ends_with(".git"))?;
                Some((top, self.disk.open(top, flags).ok()?, self.gate.policy()))
            }
        }
    }
}

/// Holds the request until a second has begun on the file systems' clock too. A time further ahead is not waited for.
fn wait_for(second: i64) -> Outcome<()> {
    let begun = SystemTime::UNIX_EPOCH + Duration::from_secs(second.unsigned_abs()) + disk::CLOCK_TICK;
    match begun.duration_since(SystemTime::now()) {
        Ok(left) if left <= Duration::from_secs(1) + disk::CLOCK_TICK => {
            Err(Unanswered::Waits(Wait::Until(begun)))
        }
        _ => Ok(()),
    }
}
