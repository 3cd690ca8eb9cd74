//! Git's own copy of its index, in which the denied files are marked as left out of the work tree.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use bailiwick_policy::{Access, Decision};
use foldhash::HashMap;
use rustix::fs::Statx;
use rustix::io::Errno;

use super::WorkTree;
use crate::disk::{self, Identity, Stamp};
use crate::gate::{self, Visibility};
use crate::git::command::{Command, Intent};
use crate::git::index::{ASSUME_UNCHANGED, Entry, Index, MARKS, MAX_SIZE, SKIP_WORKTREE, Status};
use crate::server::names::Place;
use crate::server::{Outcome, Server, reply};
use crate::wire::abi;

/// The most bytes of copies that may be open at once. They are in the host's memory.
const MAX_COPIES: usize = 4 * MAX_SIZE;
/// The most statuses that are remembered of earlier indexes.
const MAX_NOTED: usize = 1 << 20;

#[derive(Default)]
pub(in crate::server) struct Indexes {
    /// The one that was read last, and the top of its work tree.
    last: Option<((Identity, Stamp, PathBuf), Arc<Index>)>,
    /// What git on the host has noted of their files, by their content and their time. It is true again when a
    /// checkout comes back to that content.
    pub(super) noted: HashMap<(Vec<u8>, (i64, u32)), Status>,
}

impl Server {
    /// The answer to a lookup of a file named `index`, if git asks and is not to find the file itself.
    pub(in crate::server) fn index_for_git(
        &mut self,
        thread: u32,
        place: &Place<'_>,
        status: &Statx,
    ) -> Option<Outcome> {
        let command = self.callers.git_command(thread).filter(|command| command.intent != Intent::Verify)?;
        let tree = self.work_tree_of(place.path.parent()?)?;
        let index = self.index_in(place.folder, &tree).ok()??;
        // Before git locks its index, it asks only whether that is a link.
        let is_worth_survey = command.only_compares && !self.callers.reads_link(thread);
        let surveyed = is_worth_survey.then(|| self.survey(&index, status, &tree)).flatten();
        let to_mark = Some(surveyed.as_ref().unwrap_or(&index)).filter(|index| tree.rewrites(index))?;
        let content = to_mark.rewrite(|entry| match index.entry(&entry.name) {
            Some(_) => self.shown(entry, &command, &tree, status),
            None => entry.with(entry.status, entry.marks() | SKIP_WORKTREE),
        });
        if self.stand_ins.size() + content.len() > MAX_COPIES {
            return Some(Err(Errno::NOMEM.into()));
        }
        let (mode, time) = (status.stx_mode.into(), status.stx_mtime);
        let attr = self.stand_in_attributes(mode, status.stx_ino, content.len() as u64);
        let attr = abi::Attr { mtime: time.tv_sec, mtime_ns: time.tv_nsec, ..attr };
        Some(reply(self.stand_ins.introduce(place.path, attr, Some(content))))
    }

    /// How a command is to see an entry of an index that has this status.
    fn shown(&self, entry: &Entry, command: &Command, tree: &WorkTree, index: &Statx) -> Entry {
        let (path, owner) = (tree.top.join(entry.path()), [self.owner.uid, self.owner.gid]);
        let is_unchanged =
            || self.status_in_tree(tree, entry).is_some_and(|file| entry.status.describes(&file));
        // One mark would not do: in a sparse checkout, git takes `skip-worktree` off a file that is there.
        let marks = if command.overlooks_skipped { entry.marks() | ASSUME_UNCHANGED } else { MARKS };
        // A command that names the file is refused as any program is, or changes the entry on purpose.
        if entry.is_in_conflict() || command.names(&path) {
            return entry.clone();
        }
        if tree.reads(entry) == Decision::Escalate {
            // Git would read one that is as young as the index, or has another owner, only to find it unchanged.
            let is_doubted =
                entry.status.modified().0 >= index.stx_mtime.tv_sec || entry.status.owner() != owner;
            return entry
                .with(entry.status, if is_doubted && is_unchanged() { marks } else { entry.marks() });
        }
        // Unmarked, it differs from the stand-in's status in a way that git need not read it to see.
        let is_reported = command.intent == Intent::Report
            && gate::visibility(&tree.policy, &path, false) == Visibility::Unlisted
            && !is_unchanged();
        entry.with(entry.status.of_stand_in(owner), if is_reported { entry.marks() } else { marks })
    }

    /// A git folder's index, if it has one, with the entries that may not be read freely.
    pub(super) fn index_in(
        &mut self,
        folder: BorrowedFd<'_>,
        tree: &WorkTree,
    ) -> Result<Option<Arc<Index>>, Errno> {
        let version = |status: &Statx| (Identity::of(status), Stamp::of(status), tree.top.clone());
        let status = match disk::status_in(folder, "index".as_ref()) {
            Err(Errno::NOENT) => return Ok(None),
            status => status?,
        };
        if let Some((_, index)) = self.indexes.last.as_ref().filter(|(last, _)| *last == version(&status)) {
            return Ok(Some(Arc::clone(index)));
        }
        let (bytes, status) = disk::read_file(folder, "index".as_ref(), MAX_SIZE).ok_or(Errno::INVAL)?;
        // One path serves for all, as there may be a million.
        let mut path = [tree.top.as_os_str().as_bytes(), b"/"].concat();
        let top = path.len();
        let is_closed = |entry: &Entry| {
            path.splice(top.., entry.name.iter().copied());
            !tree.policy.path(Access::Read, OsStr::from_bytes(&path)).is_allowed()
        };
        let index = Arc::new(Index::parse(bytes, is_closed).ok_or(Errno::INVAL)?);
        let Indexes { last, noted } = &mut self.indexes;
        if noted.len() > MAX_NOTED {
            noted.clear();
        }
        noted.extend(
            index.entries.iter().map(|entry| ((entry.hash.clone(), entry.status.modified()), entry.status)),
        );
        *last = Stamp::of(&status).is_settled().then(|| (version(&status), Arc::clone(&index)));
        Ok(Some(index))
    }
}
