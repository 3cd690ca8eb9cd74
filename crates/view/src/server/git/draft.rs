//! The way back from git's copy of an index to one that is true on the host. Git writes a draft, `index.lock`, and
//! moves it into place.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bailiwick_policy::Decision;
use foldhash::HashSet;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::WorkTree;
use crate::disk::{self, Stamp};
use crate::gate;
use crate::git::command::{Command, Intent};
use crate::git::index::{Entry, Index, MAX_SIZE, SKIP_WORKTREE};
use crate::nodes::Cached;
use crate::server::Server;
use crate::server::names::Place;
use crate::wire::Call;

impl Server {
    /// If this move is git's of a draft onto the index, takes out of the draft all that git was only shown.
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
        // An index that cannot be read was shown as it is.
        let Ok(mut old) = self.index_in(index.folder, &tree) else { return Ok(()) };
        if command.only_compares {
            // A survey may have marked any entry.
            old = old.and_then(|old| old.select(|_| true)).map(Into::into);
        }
        let could_be_ours = |entry: &Entry| {
            let was_shown = || old.as_ref().is_some_and(|old| old.entry(&entry.name).is_some());
            entry.status.is_of_stand_in()
                || (entry.marks() != 0 && was_shown() && !command.names(&tree.top.join(entry.path())))
        };
        let new = disk::read_file(draft.folder, draft.name, MAX_SIZE);
        match new.and_then(|(bytes, _)| Index::parse(bytes, could_be_ours)) {
            Some(new) if tree.rewrites(&new) => {
                let mut content = new.rewrite(|entry| self.settled(entry, old.as_deref(), &tree));
                new.sign(&mut content);
                self.replace_draft(draft, &content)
                    .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
            }
            None if old.is_some_and(|old| !old.entries.is_empty()) => {
                let reason =
                    "git would write an index that is split or too large: write it on the host".into();
                self.enforce(Err(gate::refusal_by_view(index.path, reason)))
            }
            _ => Ok(()),
        }
    }

    /// The time stays, since git doubts the entries that are as young as the index.
    fn replace_draft(&mut self, draft: &Place<'_>, content: &[u8]) -> io::Result<()> {
        if let Some(id) = self.nodes.child(draft.parent, draft.name) {
            self.nodes.get_mut(id)?.cached = Cached::Unknown;
            let _ = self.device.expire_attributes(id);
        }
        let file =
            File::from(disk::open_beneath(draft.folder, draft.name.as_bytes(), OFlags::WRONLY | disk::WARY)?);
        let written = file.metadata()?.modified()?;
        file.write_all_at(content, 0)?;
        file.set_len(content.len() as u64)?;
        file.set_modified(written)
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
}
