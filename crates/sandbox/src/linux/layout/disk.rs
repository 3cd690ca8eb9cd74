//! The few looks that a layout takes at the host's files.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// The kernel's limit on the links in one path.
pub(in crate::platform) const MOST_LINKS: usize = 40;

/// Where a host path really leads.
#[derive(Debug)]
pub(in crate::platform) struct Trail {
    /// Each link on the way, and its target as written.
    pub(super) links: Vec<(PathBuf, PathBuf)>,
    /// The real path.
    pub(in crate::platform) end: PathBuf,
    /// Its kind; `None` if it does not exist.
    pub(super) kind: Option<fs::FileType>,
}

impl Trail {
    pub(in crate::platform) fn follow(path: &Path) -> Self {
        Self::of_existing(path).unwrap_or_else(|| Self::name_by_name(path))
    }

    /// `None` if a name is missing before any link is met. One call settles the many that have no link.
    pub(super) fn of_existing(path: &Path) -> Option<Self> {
        match locate(path) {
            Err(Errno::NOENT) => None,
            Ok(file) if !path.components().any(|part| part == Component::ParentDir) => {
                let kind = File::from(file).metadata().ok().map(|metadata| metadata.file_type());
                Some(Self { links: Vec::new(), end: path.components().collect(), kind })
            }
            _ => Some(Self::name_by_name(path)),
        }
    }

    fn name_by_name(path: &Path) -> Self {
        let mut trail = Self { links: Vec::new(), end: PathBuf::from("/"), kind: None };
        trail.walk(path);
        trail.kind = trail.kind.or_else(|| Some(fs::symlink_metadata(&trail.end).ok()?.file_type()));
        trail
    }

    pub(super) fn is_plain_folder(&self) -> bool {
        self.links.is_empty() && self.kind.is_some_and(|kind| kind.is_dir())
    }

    fn walk(&mut self, path: &Path) {
        for component in path.components() {
            self.kind = None;
            if component == Component::ParentDir {
                self.end.pop();
                continue;
            }
            self.end.push(component);
            if component == Component::RootDir {
                continue;
            }
            self.kind = fs::symlink_metadata(&self.end).ok().map(|metadata| metadata.file_type());
            if self.kind.is_some_and(|kind| kind.is_symlink())
                && self.links.len() < MOST_LINKS
                && let Ok(target) = fs::read_link(&self.end)
            {
                self.links.push((self.end.components().collect(), target.clone()));
                self.end.pop();
                self.walk(&target);
            }
        }
        self.end = self.end.components().collect();
    }
}

/// Opens a path as a place only. Fails with `ELOOP` if it has a link on it.
pub(in crate::platform) fn locate(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Reads from a file that a command may have made huge, or a pipe.
pub(in crate::platform) fn read_start(path: &Path, most: u64) -> Option<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let mut start = Vec::new();
    file.metadata().ok().filter(fs::Metadata::is_file)?;
    file.take(most).read_to_end(&mut start).ok()?;
    Some(start)
}

/// The text of a small file, such as one of git's.
pub(in crate::platform) fn read_small(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&read_start(path, 1 << 20)?).into_owned())
}

/// The paths in a folder; none if it cannot be listed.
pub(in crate::platform) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
