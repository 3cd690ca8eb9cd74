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
use crate::git::command::Intent;
use crate::git::index::{self, Entry};
use crate::server::Server;
use crate::server::names::Place;

impl Server {
    /// Makes a missing entry, and says so, if it is a worktree's index and the checkout is looking for it. A worktree
    /// that is added without a checkout must have none, or git would take all other files for deleted.
    pub(in crate::server) fn supply_index(&mut self, thread: u32, missing: &Place<'_>) -> bool {
        missing.name == "index"
            && self.callers.git_intent(thread) == Some(Intent::Reset)
            && self.gate.decision(Access::Write, missing.path) == Decision::Allow
            && (missing.path.parent().and_then(|records| self.first_index(records))).is_some_and(|content| {
                disk::create_file(missing.folder, "index", Mode::from_raw_mode(0o644), &content).is_ok()
            })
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
