//! An open folder, beneath which no link is followed.
//!
//! Staying under a root is not enough here: a link from `deliverables/` to `.bailiwick/` never leaves the image.
//! So every call takes one name and refuses a link, and a longer path is opened a folder at a time.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bailiwick_resolve::files::LockFile;
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, Timespec, Timestamps};

use super::{MAX_DEPTH, Stamp, UNREAD};
use crate::error::{During, Error, Result, if_found};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Opening a FIFO or a terminal must neither block nor take it over.
const FILE: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
/// One thread removes this many names, so that a small folder starts no other.
const FEW_TO_REMOVE: usize = 8;

#[derive(Debug)]
pub(crate) struct Dir {
    handle: File,
    /// For messages only.
    path: PathBuf,
}

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

impl Dir {
    /// Opens a folder that the host named. This is the one call that follows links.
    pub(crate) fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let handle = rustix::fs::open(path, FOLDER, Mode::empty()).during("open", path)?;
        Ok(Self { handle: handle.into(), path: path.to_owned() })
    }

    /// The folder that really holds a file or folder that the host named, and its name there.
    pub(crate) fn parent_of(path: &Path) -> Result<(Self, OsString)> {
        let real = path.canonicalize().during("find", path)?;
        Ok((Self::open(real.parent().unwrap_or(&real))?, real.file_name().unwrap_or(".".as_ref()).to_owned()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn lock_file(&self) -> Result<LockFile> {
        self.handle.try_clone().map(LockFile).during("lock", &self.path)
    }

    fn named<T>(
        &self,
        result: Result<T, impl Into<io::Error>>,
        action: &'static str,
        name: &OsStr,
    ) -> Result<T> {
        result.map_err(|error| Error::Io { action, path: self.path.join(name), source: error.into() })
    }

    pub(crate) fn child(&self, name: impl AsRef<OsStr>) -> Result<Self> {
        let name = name.as_ref();
        let opened = rustix::fs::openat(&self.handle, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
        Ok(Self { handle: self.named(opened, "open", name)?.into(), path: self.path.join(name) })
    }

    pub(crate) fn descend(&self, path: impl AsRef<Path>) -> Result<Self> {
        path.as_ref().iter().try_fold(self.child(".")?, |dir, name| dir.child(name))
    }

    pub(crate) fn make_child(&self, name: impl AsRef<OsStr>) -> Result<Self> {
        let name = name.as_ref();
        self.named(rustix::fs::mkdirat(&self.handle, name, Mode::from_raw_mode(0o755)), "create", name)?;
        self.child(name)
    }

    pub(crate) fn ensure_child(&self, name: impl AsRef<OsStr>) -> Result<Self> {
        match self.make_child(&name) {
            Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => self.child(name),
            other => other,
        }
    }

    /// The names in the folder, sorted.
    pub(crate) fn names(&self) -> Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.handle).during("list", &self.path)? {
            let entry = entry.during("list", &self.path)?;
            let name = entry.file_name().to_bytes();
            if !matches!(name, b"." | b"..") {
                names.push(OsStr::from_bytes(name).to_owned());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) fn stat(&self, name: impl AsRef<OsStr>) -> Result<Option<Stat>> {
        let name = name.as_ref();
        if_found(self.named(
            rustix::fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW),
            "inspect",
            name,
        ))
    }

    /// What is at a path beneath this folder, if the way there is all real folders.
    pub(crate) fn stat_beneath(&self, path: &Path) -> Option<Stat> {
        self.descend(path.parent()?).ok()?.stat(path.file_name()?).ok()?
    }

    pub(crate) fn has_folder(&self, path: impl AsRef<Path>) -> bool {
        self.stat_beneath(path.as_ref()).is_some_and(|stat| file_type(&stat).is_dir())
    }

    pub(crate) fn own_stat(&self) -> Result<Stat> {
        rustix::fs::fstat(&self.handle).during("inspect", &self.path)
    }

    /// Dates the folder to the present, and returns what its filesystem takes that to be.
    pub(crate) fn touch(&self) -> Result<i64> {
        let last_modification = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        self.set_times(".".as_ref(), &Timestamps { last_modification, ..UNREAD })?;
        Ok(Stamp::of(&self.own_stat()?).changed)
    }

    pub(crate) fn set_times(&self, name: &OsStr, times: &Timestamps) -> Result<()> {
        self.named(rustix::fs::utimensat(&self.handle, name, times, AtFlags::SYMLINK_NOFOLLOW), "date", name)
    }

    pub(crate) fn open_file(&self, name: impl AsRef<OsStr>) -> Result<(File, Stat)> {
        let name = name.as_ref();
        let open = || {
            let file = rustix::fs::openat(&self.handle, name, FILE | OFlags::NOFOLLOW, Mode::empty())?;
            let stat = rustix::fs::fstat(&file)?;
            match file_type(&stat) {
                FileType::RegularFile => Ok((file.into(), stat)),
                _ => Err(io::Error::other("it is not a regular file")),
            }
        };
        self.named(open(), "read", name)
    }

    pub(crate) fn read(&self, name: impl AsRef<OsStr>) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.named(self.open_file(&name)?.0.read_to_end(&mut content), "read", name.as_ref())?;
        Ok(content)
    }

    pub(crate) fn read_link(&self, name: &OsStr) -> Result<OsString> {
        let target = self.named(rustix::fs::readlinkat(&self.handle, name, Vec::new()), "read", name)?;
        Ok(OsString::from_vec(target.into_bytes()))
    }

    /// Creates a file that must not exist yet.
    pub(crate) fn create_file(&self, name: &OsStr, executable: bool) -> Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if executable { 0o755 } else { 0o644 });
        self.named(rustix::fs::openat(&self.handle, name, flags, mode), "create", name).map(File::from)
    }

    pub(crate) fn write(&self, name: impl AsRef<OsStr>, content: &[u8]) -> Result<()> {
        let name = name.as_ref();
        self.named(self.create_file(name, false)?.write_all(content), "write", name)
    }

    pub(crate) fn create_link(&self, name: &OsStr, target: &OsStr) -> Result<()> {
        self.named(rustix::fs::symlinkat(target, &self.handle, name), "create", name)
    }

    pub(crate) fn rename(&self, name: impl AsRef<OsStr>, to: &Self, new: impl AsRef<OsStr>) -> Result<()> {
        let name = name.as_ref();
        self.named(rustix::fs::renameat(&self.handle, name, &to.handle, new.as_ref()), "move", name)
    }

    /// Opens a folder in order to change it, though the agent may have taken its owner's rights away.
    pub(crate) fn unlock_child(&self, name: &OsStr) -> Result<Self> {
        let child = match self.child(name) {
            // A link fails with another error, so this is a folder.
            Err(error) if error.io_kind() == Some(ErrorKind::PermissionDenied) => {
                self.named(
                    rustix::fs::chmodat(&self.handle, name, Mode::RWXU, AtFlags::empty()),
                    "open",
                    name,
                )?;
                self.child(name)?
            }
            other => other?,
        };
        let mode = Mode::from_raw_mode(child.own_stat()?.st_mode);
        if !mode.contains(Mode::RWXU) {
            self.named(rustix::fs::fchmod(&child.handle, mode | Mode::RWXU), "open", name)?;
        }
        Ok(child)
    }

    /// Removes whatever has this name, with all that is beneath it.
    pub(crate) fn remove(&self, name: impl AsRef<OsStr>) -> Result<()> {
        let name = name.as_ref();
        if self.remove_unless_folder(name)? {
            let folder = self.unlock_child(name)?;
            while folder.empty(&folder, 0)? {}
            self.named(rustix::fs::unlinkat(&self.handle, name, AtFlags::REMOVEDIR), "remove", name)?;
        }
        Ok(())
    }

    /// Returns whether a folder has the name, and so is still there.
    fn remove_unless_folder(&self, name: &OsStr) -> Result<bool> {
        let removed = rustix::fs::unlinkat(&self.handle, name, AtFlags::empty());
        if removed.is_err() && self.has_folder(name) {
            return Ok(true);
        }
        if_found(self.named(removed, "remove", name)).map(|_| false)
    }

    /// Empties this folder. What lies too deep moves up into `top`, for another pass; returns whether any did.
    fn empty(&self, top: &Self, depth: usize) -> Result<bool> {
        let remove = |name: &OsString| {
            if !self.remove_unless_folder(name)? {
                return Ok(false);
            }
            let child = self.unlock_child(name)?;
            if depth == MAX_DEPTH {
                return self.rename(name, top, format!(".deep-{}", child.own_stat()?.st_ino)).map(|()| true);
            }
            let moved = child.empty(top, depth + 1)?;
            self.named(rustix::fs::unlinkat(&self.handle, name, AtFlags::REMOVEDIR), "remove", name)?;
            Ok(moved)
        };
        let names = self.names()?;
        names
            .par_iter()
            .with_min_len(FEW_TO_REMOVE)
            .map(remove)
            .try_reduce(|| false, |one, other| Ok(one || other))
    }
}
