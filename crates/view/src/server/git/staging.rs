//! Keeps `git add` and `git commit` from dropping a denied file, as they would once its folder has been moved. Git
//! inside could not add it back.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bailiwick_policy::Decision;
use foldhash::HashSet;
use rustix::io::Errno;

use crate::gate;
use crate::git::command::Intent;
use crate::git::index::{self, Entry};
use crate::server::Server;
use crate::wire::Call;

impl Server {
    /// Fails the close of such a new index, on which git gives up and keeps the old one.
    pub(in crate::server) fn check_staged(&mut self, call: &Call<'_>) -> Result<(), Errno> {
        let path = self.path(call.node)?;
        if path.ends_with("index.lock")
            && self.callers.git_intent(call.thread) == Some(Intent::Stage)
            && let Some(dropped) = self.dropped_by(&path)
        {
            let reason = format!(
                "git would commit the removal of {}, which is denied: move its folder with `git mv`, or say so \
                 with `git rm --cached`",
                dropped.display()
            );
            return self.enforce(Err(gate::refusal_by_view(&path, reason)));
        }
        Ok(())
    }

    /// A denied file that the index has and its draft has not.
    fn dropped_by(&self, draft: &Path) -> Option<PathBuf> {
        let (top, _, policy) = self.work_tree_of(draft.parent()?)?;
        let path_of = |entry: &Entry| top.join(OsStr::from_bytes(&entry.name));
        let denied_in = |file: &Path| {
            let is_denied = |entry: &Entry| policy.read(&path_of(entry)).decision() == Decision::Deny;
            let denied = index::select(&self.read_granted(file, index::MAX_SIZE)?, is_denied)?;
            Some(denied.entries.iter().map(path_of).collect::<HashSet<_>>())
        };
        let before = denied_in(&draft.with_extension("")).filter(|before| !before.is_empty())?;
        before.difference(&denied_in(draft)?).min().cloned()
    }
}
