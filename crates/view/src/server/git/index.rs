//! Git's own copy of its index, in which the denied files are marked as left out of the work tree, and the way back
//! from that copy to an index that is true on the host.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bailiwick_policy::{Access, Decision};
use foldhash::{HashMap, HashSet};
use rustix::fs::{OFlags, Statx};
use rustix::io::Errno;

use super::WorkTree;
use crate::disk::{self, Identity, Stamp};
use crate::gate::{self, Visibility};
use crate::git::command::{Command, Intent};
use crate::git::index::{ASSUME_UNCHANGED, Entry, Index, MAX_SIZE, SKIP_WORKTREE, Status};
use crate::nodes::Cached;
use crate::server::Server;
use crate::server::names::Place;
use crate::wire::{Call, abi};

/// The most statuses that are remembered of earlier indexes.
const MAX_NOTED: usize = 1 << 20;

#[derive(Default)]
pub(in crate::server) struct Indexes {
    /// The one that was read last, and the top of its work tree.
    last: Option<((Identity, Stamp, PathBuf), Arc<Index>)>,
    /// What git on the host has noted of their files, by their content and their time. It is true again when a
    /// checkout comes back to that content.
    noted: HashMap<(Vec<u8>, (i64, u32)), Status>,
}

impl Server {
    /// The entry that git is to find for a file named `index`, unless that is the file itself.
    pub(in crate::server) fn index_for_git(
        &mut self,
        thread: u32,
        place: &Place<'_>,
        status: &Statx,
    ) -> Option<abi::EntryOut> {
        let command = self.callers.git_command(thread).filter(|command| command.intent != Intent::Verify)?;
        let tree = self.work_tree_of(place.path.parent()?)?;
        let index = self.index_in(place.folder, &tree).ok()??;
        let surveyed = command.only_compares.then(|| self.survey(&index, status, &tree)).flatten();
        let to_mark = Some(surveyed.as_ref().unwrap_or(&index)).filter(|index| !index.entries.is_empty())?;
        let content = to_mark.rewrite(|entry| match index.entry(&entry.name) {
            Some(_) => self.shown(entry, &command, &tree, status),
            None => entry.with(entry.status, entry.marks() | SKIP_WORKTREE),
        });
        let (mode, time) = (status.stx_mode.into(), status.stx_mtime);
        let attr = self.stand_in_attributes(mode, status.stx_ino, content.len() as u64);
        let attr = abi::Attr { mtime: time.tv_sec, mtime_ns: time.tv_nsec, ..attr };
        Some(self.stand_ins.introduce(place.path, attr, Some(content)))
    }

    /// How a command is to see an entry of an index that has this status.
    fn shown(&self, entry: &Entry, command: &Command, tree: &WorkTree, index: &Statx) -> Entry {
        let (path, owner) = (tree.top.join(entry.path()), [self.owner.uid, self.owner.gid]);
        let is_unchanged =
            || self.status_in_tree(tree, entry).is_some_and(|file| entry.status.describes(&file));
        let marks = entry.marks() | if command.overlooks_skipped { ASSUME_UNCHANGED } else { SKIP_WORKTREE };
        // A command that names the file is refused as any program is, or changes the entry on purpose.
        let is_named = !matches!(command.intent, Intent::Checkout | Intent::Report) && command.names(&path);
        if entry.is_in_conflict() || is_named {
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

    /// Git replaces an index by moving `index.lock` onto it. If that is what this move is, takes out of the draft all
    /// that git was only shown.
    pub(in crate::server) fn settle_index(
        &mut self,
        thread: u32,
        draft: &Place<'_>,
        index: &Place<'_>,
    ) -> Result<(), Errno> {
        let is_draft = draft.parent == index.parent && draft.name == "index.lock" && index.name == "index";
        let command = is_draft.then(|| self.callers.git_command(thread)).flatten();
        let tree = command.as_ref().and_then(|_| self.work_tree_of(index.path.parent()?));
        let Some((command, tree)) = command.zip(tree) else { return Ok(()) };
        let old = self.index_in(index.folder, &tree);
        let of_survey = if command.only_compares { SKIP_WORKTREE } else { 0 };
        let was_marked = |entry: &Entry| {
            entry.status.is_of_stand_in()
                || entry.marks() & of_survey != 0
                || (entry.marks() != 0 && tree.reads(entry) != Decision::Allow)
        };
        let new = disk::read_file(draft.folder, draft.name, MAX_SIZE);
        let Some(new) = new.and_then(|(bytes, _)| Index::parse(bytes, was_marked)) else {
            let reason = "git would write an index that is split or too large to keep denied files in order";
            let is_marked = old.is_ok_and(|old| old.is_some_and(|old| !old.entries.is_empty()));
            return self.enforce(if is_marked {
                Err(gate::refusal_by_view(index.path, reason.into()))
            } else {
                Ok(())
            });
        };
        // An index that could not be read was shown as it is.
        let (Ok(old), false) = (old, new.entries.is_empty()) else { return Ok(()) };
        let old =
            old.and_then(|old| old.select(|entry| entry.marks() != 0 || old.entry(&entry.name).is_some()));
        let mut content = new.rewrite(|entry| {
            self.settled(&entry.with(entry.status, entry.marks() & !of_survey), old.as_ref(), &tree)
        });
        new.sign(&mut content);
        replace_content(draft, &content)
            .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        if let Some(id) = self.nodes.child(draft.parent, draft.name) {
            self.nodes.get_mut(id)?.cached = Cached::Unknown;
            let _ = self.device.expire_attributes(id);
        }
        Ok(())
    }

    /// How the host is to have an entry of a draft. `old` is the index that the draft replaces.
    fn settled(&self, entry: &Entry, old: Option<&Index>, tree: &WorkTree) -> Entry {
        let before = old.and_then(|old| old.entry(&entry.name));
        let marks = before.map(Entry::marks);
        if !entry.status.is_of_stand_in() {
            return entry.with(entry.status, marks.unwrap_or(entry.marks()));
        }
        let file = self.status_in_tree(tree, entry);
        let modified = file.map(|file| Stamp::of(&file).modified);
        let noted = modified.and_then(|time| self.indexes.noted.get(&(entry.hash.clone(), time)).copied());
        let noted = noted
            .filter(|&noted| entry.has_mode_of(noted) && file.is_some_and(|file| noted.describes(&file)));
        // Git goes by the second, and so would miss an edit that was made within it.
        let kept = before.filter(|before| before.content() == entry.content()).map(|before| before.status);
        let kept = kept.filter(|kept| modified.is_none_or(|(second, _)| second != kept.modified().0));
        // A new clone or worktree never had the file, which no git is to take for its removal.
        let first_marks = if old.is_none() && file.is_none() { SKIP_WORKTREE } else { 0 };
        entry.with(noted.or(kept).unwrap_or(entry.status.blank()), marks.unwrap_or(first_marks))
    }

    /// Fails the close of a draft that unstages a denied file without naming it, on which git gives up and keeps the
    /// old index. Git inside could not add the file again, so the next commit would undo what was done to it.
    pub(in crate::server) fn check_unstaging(&mut self, call: &Call<'_>) -> Result<(), Errno> {
        let draft = self.path(call.node)?;
        let command = draft.ends_with("index.lock").then(|| self.callers.git_command(call.thread)).flatten();
        let command = command.filter(|command| command.intent == Intent::Unstage);
        let Some(path) = command.and_then(|command| self.unstaged_by(&command, &draft)) else {
            return Ok(());
        };
        let reason = format!(
            "git would unstage {}, which is denied and so could not be added again: keep it with `git reset --soft`, \
             or give it up first with `git reset COMMIT -- PATH`",
            path.display()
        );
        self.enforce(Err(gate::refusal_by_view(&draft, reason)))
    }

    fn unstaged_by(&mut self, command: &Command, draft: &Path) -> Option<PathBuf> {
        let tree = self.work_tree_of(draft.parent()?)?;
        let folder = self.disk.open(&tree.git_folder, OFlags::PATH).ok()?;
        let old = self.index_in(folder.as_fd(), &tree).ok()??;
        let new =
            Index::parse(self.read_granted(draft, MAX_SIZE)?, |entry| tree.reads(entry) != Decision::Allow)?;
        let [old, new] = [&*old, &new].map(|index| {
            let denied = index.entries.iter().filter(|entry| tree.reads(entry) == Decision::Deny);
            denied.map(Entry::content).collect::<HashSet<_>>()
        });
        old.symmetric_difference(&new)
            .map(|(name, ..)| tree.top.join(name))
            .filter(|path| !command.names(path))
            .min()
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

/// The time stays, since git doubts the entries that are as young as the index.
fn replace_content(place: &Place<'_>, content: &[u8]) -> std::io::Result<()> {
    let file =
        File::from(disk::open_beneath(place.folder, place.name.as_bytes(), OFlags::WRONLY | disk::WARY)?);
    let written = file.metadata()?.modified()?;
    file.write_all_at(content, 0)?;
    file.set_len(content.len() as u64)?;
    file.set_modified(written)
}
