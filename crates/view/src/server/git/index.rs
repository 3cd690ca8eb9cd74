//! How git's index is shown.
//!
//! Git reads a file that was modified in the same second as the index, since its status could not show a further edit
//! in that second. To spare it reading a file that is closed to it, the index is shown as younger, and git's check of
//! the other young entries is made here.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use bailiwick_policy::Decision;
use bailiwick_policy::files::CLOCK_TICK;
use rustix::fs::{OFlags, Statx};

use crate::disk::{self, Stamp};
use crate::git::index::{self, Entry, Patch, Selection};
use crate::nodes::NodeId;
use crate::server::{Outcome, Server, Unanswered, Wait};

impl Server {
    /// Prepares for git to read a file, if it is an index. Returns what is to be shown differently in it.
    pub(in crate::server) fn prepare_index(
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
        let decision = |entry: &Entry| policy.read(&top.join(OsStr::from_bytes(&entry.name))).decision();
        let (written, owner) = (Stamp::of(status).modified, [self.owner.uid, self.owner.gid]);
        let is_young = |entry: &Entry| entry.status.modified().0 >= written.0;
        let wanted = |entry: &Entry| {
            let is_unusual = entry.status.has_no_size() || entry.status.owner() != owner;
            is_young(entry) || (is_unusual && decision(entry) != Decision::Allow)
        };
        let selection = index::select(&disk::read_at(file, 0, status.stx_size as usize)?, wanted);
        let Some(Selection { entries, unsign }) = selection else { return Ok(Vec::new()) };

        // The later time must have come, or a file that is written inside would seem older than the index.
        let closed = entries.iter().filter(|entry| is_young(entry) && decision(entry) != Decision::Allow);
        let later = closed.map(|entry| entry.status.modified().0 + 1).max();
        later.into_iter().try_for_each(wait_for)?;

        let patch = |entry: &Entry| {
            let is_closed = decision(entry) != Decision::Allow;
            if !is_closed && later.is_none() {
                return None;
            }
            let found = disk::open_beneath(folder.as_fd(), &entry.name, OFlags::PATH).and_then(disk::status);
            entry.patch(match found.ok()? {
                // Git compares owners too, and a view shows the user's on every file.
                found if is_closed => entry.status.of_closed(&found, written).with_owner(owner),
                found => entry.status.of_young(&found, written),
            })
        };
        let mut patches: Vec<_> = entries.iter().filter_map(patch).collect();
        patches.extend((!patches.is_empty()).then_some(unsign));

        if later.is_some() {
            let _ = self.device.expire_attributes(id);
        }
        self.nodes.get_mut(id)?.postdated = later.map(|second| (written, second));
        Ok(patches)
    }
}

/// Holds the request until a second has begun on the file systems' clock too. A time further ahead is not waited for.
fn wait_for(second: i64) -> Outcome<()> {
    let begun = SystemTime::UNIX_EPOCH + Duration::from_secs(second.unsigned_abs()) + CLOCK_TICK;
    match begun.duration_since(SystemTime::now()) {
        Ok(left) if left <= Duration::from_secs(1) + CLOCK_TICK => Err(Unanswered::Waits(Wait::Until(begun))),
        _ => Ok(()),
    }
}
