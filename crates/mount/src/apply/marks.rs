//! What a session can leave on a file or folder without changing its content: modes, extended attributes and times.

use std::path::{Path, PathBuf};

use rustix::fs::{RawMode, Stat};
use rustix::io::Errno;

use crate::image::record::Record;
use crate::path::CONTEXT_FILE;
use crate::tree::{Dir, Node, Stamp, UNREAD, file_type};

/// What was placed in the writable paths, and is still there.
pub(super) struct Marks<'a> {
    pub(super) record: &'a Record,
    pub(super) placed: &'a Node,
    pub(super) scanned: &'a Node,
}

impl Marks<'_> {
    /// What must be written again for another session, and the folders that need only new times.
    pub(super) fn find(&self, root: &Dir) -> (Vec<PathBuf>, Vec<PathBuf>) {
        // No session can write this file, so its mode shows the umask that the image was made under.
        let plain = root.stat_beneath(CONTEXT_FILE.as_ref()).map_or(0o644, |context| context.st_mode & 0o644);
        let (mut marked, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        self.walk(|path, placed| {
            let is_marked = is_marked(&root.path().join(path), placed, plain);
            if is_marked || placed.is_folder() {
                if is_marked { &mut marked } else { &mut folders }.push(path.to_owned());
            }
            !is_marked
        });
        (marked, folders)
    }

    /// Edits that drop the stamps of files that were only given another time. Stored, those would pass for ours.
    pub(super) fn unstamp_redated(&self) -> Vec<(PathBuf, Option<Node>)> {
        let mut edits = Vec::new();
        self.walk(|path, placed| {
            let Some(found) = self.scanned.get(path).filter(|found| !found.is_unchanged_from(placed)) else {
                return false;
            };
            if !found.is_folder() && found.stamp.modified != placed.stamp.modified {
                edits.push((path.to_owned(), Some(Node { stamp: Stamp::NONE, ..found.clone() })));
            }
            true
        });
        edits
    }

    /// Gives each path, and what was placed there. A folder is entered if `visit` returns true.
    fn walk(&self, mut visit: impl FnMut(&Path, &Node) -> bool) {
        self.scanned.walk(&mut |path, found| {
            if !self.record.terms.is_writable(path) {
                return !self.record.terms.is_read_only(path);
            }
            let is_kept = |placed: &&Node| placed.same(found) || placed.is_folder() && found.is_folder();
            self.placed.get(path).filter(is_kept).is_some_and(|placed| visit(path, placed))
        });
    }
}

/// Dates folders to the present. Writing one again, as is done for a file, would mean writing all that it holds.
pub(super) fn reset_times(root: &Dir, folders: &[PathBuf]) {
    for folder in folders {
        if let Err(error) = root.descend(folder).and_then(|folder| folder.touch()) {
            tracing::debug!(%error, "a folder keeps its times");
        }
    }
}

fn is_marked(path: &Path, placed: &Node, plain: RawMode) -> bool {
    let Ok(stat) = rustix::fs::lstat(path) else { return true };
    let (mode, runnable) = (stat.st_mode, plain | (plain & 0o444) >> 2);
    let has_its_times = Stamp::of(&stat).modified == placed.stamp.modified && is_unread(&stat);
    let is_plain = match file_type(&stat) {
        // A folder inherits the set-group-id bit.
        kind if kind.is_dir() => mode & 0o5777 == runnable,
        kind => has_its_times && (kind.is_symlink() || [plain, runnable].contains(&(mode & 0o7777))),
    };
    !is_plain || has_attributes(path)
}

fn is_unread(stat: &Stat) -> bool {
    stat.st_atime == UNREAD.last_access.tv_sec && stat.st_atime_nsec == 0
}

/// Security labels are the system's, and a fresh file has them too.
fn has_attributes(path: &Path) -> bool {
    let mut names = [0u8; 1024];
    match rustix::fs::llistxattr(path, &mut names[..]) {
        Ok(length) => (names.get(..length).unwrap_or_default().split(|&byte| byte == 0))
            .any(|name| !name.is_empty() && !name.starts_with(b"security.")),
        Err(error) => error != Errno::NOTSUP,
    }
}
