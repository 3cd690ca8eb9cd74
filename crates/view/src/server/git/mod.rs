//! Keeps git at work in a tree of which it may not read every file.
//!
//! To git inside, a denied file is no part of the work tree, and lives in the index alone. So git is shown an `index`
//! that says so, and a `checkout` goes past the file. All of that goes by status alone: comparing content with an
//! index, which the sandbox can write, would let it test guesses at a secret.

mod checkout;
mod draft;
mod index;
mod survey;
mod tracking;

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bailiwick_policy::{Access, Coverage, Decision, Policy};
use rustix::fs::{Mode, OFlags, Statx};

pub(super) use self::checkout::Made;
pub(super) use self::index::Indexes;
use super::Server;
use crate::disk;
use crate::git::config;
use crate::git::index::{Entry, Index};

/// A work tree and its git folder, of which one at least is in the view.
#[derive(Clone)]
pub(crate) struct WorkTree {
    pub(crate) git_folder: PathBuf,
    /// On the host, which is also where `policy` knows it to be.
    pub(crate) top: PathBuf,
    pub(crate) policy: Policy,
}

impl WorkTree {
    /// Whether an index, with the entries that are to change, must be rewritten on its way in or out.
    fn rewrites(&self, index: &Index) -> bool {
        !index.entries.is_empty()
            || (index.lists_untracked() && self.policy.beneath(Access::Read, &self.top) != Coverage::Allowed)
    }

    fn reads(&self, entry: &Entry) -> Decision {
        self.policy.read(&self.top.join(entry.path())).decision()
    }
}

/// Whether a name is `index`, or one that git moves there: `index.lock`, or a hook's `index.lock.lock`. The kernel keeps
/// a name for as long as it was told to when it is moved.
pub(super) fn is_index_or_draft(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.trim_end_matches(".lock") == "index")
}

impl Server {
    /// The work tree of a git folder that is in the view, if its index may be read.
    fn work_tree_of(&self, git_folder: &Path) -> Option<WorkTree> {
        let known = &self.additions.work_trees;
        if self.gate.decision(Access::Read, &git_folder.join("index")) != Decision::Allow {
            return None;
        } else if let Some(tree) = known.iter().find(|tree| tree.git_folder == git_folder) {
            return Some(tree.clone());
        }
        // An ordinary repository, a linked worktree or a submodule.
        let entry = (git_folder.ends_with(".git").then(|| git_folder.to_owned()))
            .or_else(|| self.read_pointer(&git_folder.join("gitdir"), ""))
            .or_else(|| Some(self.read_pointer(&git_folder.join("config"), "worktree = ")?.join(".git")))?;
        let policy = self.sibling_of(git_folder).map_or(self.gate.policy(), |tree| &tree.policy).clone();
        // No rule is about a worktree in the sandbox's own `/tmp`.
        let top = entry.parent().filter(|_| policy.leads_to_grant(&entry))?.to_owned();
        Some(WorkTree { git_folder: git_folder.to_owned(), top, policy })
    }

    /// A linked worktree that the host has named, of the same repository as the one with these records.
    fn sibling_of(&self, records: &Path) -> Option<&WorkTree> {
        let nest = records.parent().filter(|nest| nest.ends_with("worktrees"));
        self.additions.work_trees.iter().find(|tree| nest.is_some() && tree.git_folder.parent() == nest)
    }

    /// Whether `path` is in a work tree whose index git sees through a view, and one that the view can rewrite.
    fn has_index_in_view(&mut self, path: &Path) -> bool {
        let found = path.ancestors().skip(1).find_map(|top| self.work_tree_at(top));
        found.is_some_and(|(tree, folder)| {
            !path.starts_with(&tree.git_folder)
                && !path.starts_with(tree.top.join(".git"))
                && self.index_in(folder.as_fd(), &tree).is_ok()
        })
    }

    /// The work tree whose top is `top`, if it is one, and its git folder.
    fn work_tree_at(&self, top: &Path) -> Option<(WorkTree, OwnedFd)> {
        let entry = top.join(".git");
        let tree = match self.additions.work_trees.iter().find(|tree| tree.top == top) {
            Some(tree) => tree.clone(),
            None => match self.read_pointer(&entry, "gitdir: ").unwrap_or(entry) {
                git_folder if let Some(sibling) = self.sibling_of(&git_folder) => {
                    WorkTree { git_folder, top: top.to_owned(), policy: sibling.policy.clone() }
                }
                git_folder => self.work_tree_of(&git_folder).filter(|tree| tree.top == top)?,
            },
        };
        let folder = self.open_folder(&tree.git_folder)?;
        Some((tree, folder))
    }

    fn status_in_tree(&self, tree: &WorkTree, entry: &Entry) -> Option<Statx> {
        disk::status(
            disk::open_beneath(self.open_folder(&tree.top)?.as_fd(), &entry.name, OFlags::PATH).ok()?,
        )
        .ok()
    }

    /// Opens a work tree or a git folder, in the view or in another.
    fn open_folder(&self, path: &Path) -> Option<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        if self.disk.holds(path) {
            return self.disk.open(path, flags).ok();
        }
        let root = rustix::fs::open("/", flags | OFlags::CLOEXEC, Mode::empty()).ok()?;
        disk::open_beneath(root.as_fd(), path.as_os_str().as_bytes().strip_prefix(b"/")?, flags).ok()
    }

    /// Where the line with this label in one of git's files leads, as the policy spells it.
    fn read_pointer(&self, file: &Path, label: &str) -> Option<PathBuf> {
        let text = self.read_granted(file, config::MAX_SIZE)?;
        let target = config::lines(&text).find_map(|line| line.strip_prefix(label.as_bytes()))?;
        let mut path = PathBuf::new();
        for part in file.with_file_name(OsStr::from_bytes(target)).components() {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part);
            }
        }
        let moved = self.additions.shown.as_ref().and_then(|(folder, inside)| {
            Some(folder.components().chain(path.strip_prefix(inside).ok()?.components()).collect())
        });
        Some(moved.unwrap_or(path))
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
