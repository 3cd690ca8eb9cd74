//! Lets `git worktree add` succeed where it could not check every file out.
//!
//! Git starts the new worktree from the index that it finds there. So one is put there in which the denied files are
//! marked `skip-worktree`, as a sparse checkout marks those that it leaves out. No git then takes them for deleted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bailiwick_policy::{Access, Decision};
use rustix::fs::Mode;

use crate::disk;
use crate::git::index::{self, Entry};
use crate::server::Server;
use crate::server::names::Place;

impl Server {
    /// Sees to a new worktree's index, if the file just made is the last that git makes before the checkout. Should
    /// that fail, so does git.
    pub(in crate::server) fn prepare_worktree(&self, made: &Place<'_>, mode: Mode) {
        if made.name == "commondir"
            && let Some(records) = made.path.parent()
            && self.gate.decision(Access::Write, &records.join("index")) == Decision::Allow
            && let Some(content) = self.first_index(records)
        {
            let _ = disk::create_file(made.folder, "index", mode, &content);
        }
    }

    fn first_index(&self, records: &Path) -> Option<Vec<u8>> {
        let shared = records.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
        let (model, policy) =
            (self.additions.work_trees.iter().find(|tree| tree.git_folder.starts_with(shared)))
                .map_or((shared, self.gate.policy()), |tree| (&tree.git_folder, &tree.policy));
        let entry = self.read_pointer(&records.join("gitdir"), "")?;
        let is_denied = |tracked: &Entry| {
            let path = entry.with_file_name(OsStr::from_bytes(&tracked.name));
            policy
                .restriction(Access::Read, &path)
                .is_some_and(|verdict| verdict.decision() == Decision::Deny)
        };
        let denied = index::select(&self.read_granted(&model.join("index"), index::MAX_SIZE)?, is_denied)?;
        index::skipping(&denied.entries)
    }
}
