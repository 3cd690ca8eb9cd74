//! How a tracked, denied file is shown to git. Whatever has happened to the file, git is to leave its entry alone.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bailiwick_policy::{Access, Decision};
use foldhash::{HashMap, HashSet};
use rustix::fs::Statx;

use crate::disk::{self, Identity, Stamp};
use crate::git::command::Intent;
use crate::git::index::{self, Entry, Status};
use crate::server::Server;

/// For how long after its last look a diff is taken to be running.
const LOOK_KEPT: Duration = Duration::from_secs(60);

/// For each diff's thread, the denied files that it has looked at, and when last.
pub(in crate::server) type Looks = HashMap<u32, (HashSet<PathBuf>, Instant)>;

/// What the index that was last consulted says of the denied files.
#[derive(Default)]
pub(in crate::server) struct DeniedEntries {
    index: Option<(Identity, Stamp)>,
    by_name: HashMap<Vec<u8>, Status>,
}

impl Server {
    /// The status that a git command is to see of a denied file, unless that is the real one.
    pub(in crate::server) fn status_for_git(
        &mut self,
        thread: u32,
        intent: Intent,
        path: &Path,
        real: &Statx,
    ) -> Option<Statx> {
        let (top, git_folder) =
            path.ancestors().skip(1).find_map(|top| Some((top, self.git_folder_of(top)?)))?;
        let written = self.consult_index(top, git_folder.as_fd())?.modified;
        let noted = self.denied_entries.by_name.get(path.strip_prefix(top).ok()?.as_os_str().as_bytes())?;
        let noted = noted.of_closed(real, written);
        let unchanged = noted.applied_to(*real)?;
        // Seeing a change, git stops before it begins rather than when it fails to overwrite the file.
        let mut changed = unchanged;
        changed.stx_size += 1;
        match intent {
            Intent::Report => noted.could_be_copied_to(real).then_some(unchanged),
            Intent::Diff if self.is_first_look(thread, path) => Some(unchanged),
            Intent::Merge | Intent::Diff | Intent::DiffStaged => Some(changed),
            // Afterwards it lists the changes that it has carried over.
            Intent::Switch if disk::status_in(&git_folder, "index.lock".as_ref()).is_ok() => Some(changed),
            Intent::Switch | Intent::Reset | Intent::Stage | Intent::Clean | Intent::Other => Some(unchanged),
        }
    }

    /// A diff looks at a file to see if it has changed. If it needs the indexed content, it looks again, and would
    /// take that from an unchanged file, or nothing from one that it cannot open. Its other threads look in advance.
    fn is_first_look(&mut self, thread: u32, path: &Path) -> bool {
        self.looks.retain(|_, (_, last)| last.elapsed() < LOOK_KEPT);
        if !self.callers.is_main(thread) {
            return false;
        }
        let (paths, last) = self.looks.entry(thread).or_insert_with(|| (HashSet::default(), Instant::now()));
        *last = Instant::now();
        paths.insert(path.to_owned())
    }

    /// Has `denied_entries` hold those of a git folder's index, and returns its stamp.
    fn consult_index(&mut self, top: &Path, git_folder: BorrowedFd<'_>) -> Option<Stamp> {
        let version = |status: &Statx| Some((Identity::of(status), Stamp::of(status)));
        if self.denied_entries.index != version(&disk::status_in(git_folder, "index".as_ref()).ok()?) {
            let (content, status) = disk::read_file(git_folder, "index".as_ref(), index::MAX_SIZE)?;
            let is_denied = |entry: &Entry| {
                self.gate.decision(Access::Read, &top.join(OsStr::from_bytes(&entry.name))) == Decision::Deny
            };
            let entries = index::select(&content, is_denied).into_iter().flat_map(|found| found.entries);
            let by_name = entries.map(|entry| (entry.name, entry.status)).collect();
            self.denied_entries = DeniedEntries { index: version(&status), by_name };
        }
        self.denied_entries.index.map(|(_, stamp)| stamp)
    }
}
