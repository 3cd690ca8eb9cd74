//! What git needs of a view beyond the rules: an index that spares it reading denied files, and a way to note
//! which branch follows which.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bailiwick_policy::{Access, Decision, Policy};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Statx};
use rustix::io::Errno;

use super::files::{host_flags, read_at};
use super::names::Place;
use super::{Outcome, Server, Unanswered, Wait};
use crate::disk::{self, Identity, Stamp};
use crate::gate::CHECKED_CONFIG;
use crate::git::config;
use crate::git::index::{self, Entry, Recent};
use crate::nodes::NodeId;

/// A work tree whose git folder is in the view, while it need not be itself.
pub(crate) struct WorkTree {
    pub(crate) git_folder: PathBuf,
    /// On the host, which is also where `policy` knows it to be.
    pub(crate) top: PathBuf,
    pub(crate) policy: Policy,
}

impl Server {
    /// Git reads each file that was modified in the second in which the index was, since its status cannot show a
    /// further edit in that second. One that it cannot read it calls modified, and fails to add.
    ///
    /// So an index with such a file is shown as a second younger than the file, once that second is over. The
    /// entries that git would otherwise have checked are checked here, by status alone, and the doubtful ones
    /// are marked for git. Returns the bytes that are to read as zeros.
    pub(super) fn prepare_index(
        &mut self,
        id: NodeId,
        file: &OwnedFd,
        status: &Statx,
    ) -> Outcome<Vec<Range<usize>>> {
        let path = self.path(id)?;
        if !path.ends_with("index") || status.stx_size > index::MAX_SIZE as u64 {
            return Ok(Vec::new());
        }
        let Some((top, folder, policy)) = path.parent().and_then(|folder| self.work_tree_of(folder)) else {
            return Ok(Vec::new());
        };
        let written = Stamp::of(status).modified;
        let recent = index::recent(&read_at(file, 0, status.stx_size as usize)?, written.0);
        let Some(Recent { entries, checksum }) = recent else { return Ok(Vec::new()) };
        let is_closed = |entry: &Entry| !policy.read(&top.join(OsStr::from_bytes(&entry.name))).is_allowed();
        let closed = entries.iter().filter(|entry| is_closed(entry));
        let Some(second) = closed.map(|entry| entry.modified().0 + 1).max() else { return Ok(Vec::new()) };
        wait_for(second)?;

        let is_doubtful = |entry: &&Entry| {
            let found = disk::open_beneath(folder.as_fd(), &entry.name, OFlags::PATH).and_then(disk::status);
            // A coarse clock may give an edit just after the index the very time that was noted.
            !found.is_ok_and(|found| entry.describes(&found))
                || (entry.modified() >= written && !is_closed(entry))
        };
        let mut blanks: Vec<_> = entries.iter().filter(is_doubtful).map(Entry::size_field).collect();
        if !blanks.is_empty() {
            blanks.push(checksum);
        }
        self.nodes.get_mut(id)?.postdated = Some((written, second));
        self.device.expire_attributes(id)?;
        Ok(blanks)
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

    /// Git changes a `config` by moving `config.lock` onto it. If that is what this move is, and it changes only
    /// which branch follows which, does it and says so.
    ///
    /// The sandbox may still have the draft open, so what is put in place is a copy of what was checked.
    pub(super) fn update_tracking(&mut self, draft: &Place<'_>, config: &Place<'_>) -> Result<bool, Errno> {
        let is_draft = draft.parent == config.parent
            && draft.name == "config.lock"
            && self.gate.decision(Access::Write, draft.path) == Decision::Allow;
        if !is_draft || !self.gate.guards_config(config.path) {
            return Ok(false);
        }
        let (Some((old, status)), Some((new, _))) = (read_settings(config), read_settings(draft)) else {
            return Ok(false);
        };
        if !config::changes_only_tracking(&old, &new) {
            return Ok(false);
        }
        let folder = config.folder;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy = File::from(rustix::fs::openat(folder, CHECKED_CONFIG, flags, Mode::empty())?);
        let placed = (copy.write_all(&new).map_err(|_| Errno::IO))
            .and_then(|()| rustix::fs::fchmod(&copy, Mode::from_raw_mode(status.stx_mode.into())))
            .and_then(|()| rustix::fs::renameat(folder, CHECKED_CONFIG, folder, config.name));
        let spare = if placed.is_ok() { draft.name } else { CHECKED_CONFIG.as_ref() };
        placed.and(rustix::fs::unlinkat(folder, spare, AtFlags::empty()))?;

        // The kernel now takes the draft's node for `config`. Its next use finds it stale, and looks again.
        self.nodes.remove(config.parent, config.name);
        if let Some(node) = self.nodes.unname(draft.parent, draft.name) {
            self.nodes.rename(node, config.parent, config.name, config.path);
            let _ = self.device.expire_attributes(node);
        }
        Ok(true)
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

fn read_settings(place: &Place<'_>) -> Option<(Vec<u8>, Statx)> {
    let file = disk::open_beneath(place.folder, place.name.as_bytes(), host_flags(OFlags::RDONLY)).ok()?;
    let status = disk::status(&file).ok()?;
    let is_small_file =
        Identity::of(&status).kind() == FileType::RegularFile && status.stx_size <= config::MAX_SIZE as u64;
    Some((is_small_file.then(|| read_at(&file, 0, status.stx_size as usize).ok())??, status))
}
