//! The host's folder. Every path is opened afresh beneath its root, through no link, so the file that is reached
//! is the one at the path that was judged, and the view holds no descriptor for what is not open inside.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bailiwick_policy::files::settles;
use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

/// Should a pipe or a terminal be in a file's place, an open with these flags neither waits nor adopts it.
pub(crate) const WARY: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

/// Which file a name leads to.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Identity {
    pub(crate) device: u64,
    pub(crate) ino: u64,
    format: u32,
}

impl Identity {
    pub(crate) fn of(status: &Statx) -> Self {
        let device = rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor);
        Self { device, ino: status.stx_ino, format: u32::from(status.stx_mode) & libc::S_IFMT }
    }

    pub(crate) fn kind(self) -> FileType {
        FileType::from_raw_mode(self.format)
    }
}

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Stamp {
    size: u64,
    pub(crate) modified: (i64, u32),
    changed: (i64, u32),
}

impl Stamp {
    pub(crate) fn of(status: &Statx) -> Self {
        let [modified, changed] =
            [status.stx_mtime, status.stx_ctime].map(|time| (time.tv_sec, time.tv_nsec));
        Self { size: status.stx_size, modified, changed }
    }

    /// Whether the file system's clock has ticked since, so that a further change must give another stamp.
    pub(crate) fn is_settled(self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| settles(changed) < now)
    }
}

pub(crate) struct Disk {
    root: OwnedFd,
    /// The root's path as the policy spells it, with no `/` at its end.
    prefix: Vec<u8>,
}

impl Disk {
    pub(crate) fn new(root: OwnedFd, path: &Path) -> Self {
        let path = path.as_os_str().as_bytes();
        Self { root, prefix: path.strip_suffix(b"/").unwrap_or(path).to_vec() }
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.beneath(path).is_ok()
    }

    /// Opens what is at `path`. A link is not followed, there or on the way.
    pub(crate) fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        open_beneath(self.root.as_fd(), self.beneath(path)?, flags)
    }

    /// The status of what is at `path`, in one call. That may follow a link on the way, so it serves only to confirm
    /// what has been found through none.
    pub(crate) fn peek(&self, path: &Path) -> Result<Statx, Errno> {
        status_in(&self.root, OsStr::from_bytes(self.beneath(path)?))
    }

    fn beneath<'a>(&self, path: &'a Path) -> Result<&'a [u8], Errno> {
        match path.as_os_str().as_bytes().strip_prefix(&*self.prefix) {
            Some(b"" | b"/") => Ok(b"."),
            Some([b'/', beneath @ ..]) => Ok(beneath),
            _ => Err(Errno::XDEV),
        }
    }
}

pub(crate) fn open_beneath(folder: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
    // A tree may be deeper than one call can name.
    if let Some(head) = path.get(..libc::PATH_MAX as usize) {
        let cut = head.iter().rposition(|&byte| byte == b'/').ok_or(Errno::NAMETOOLONG)?;
        let (head, tail) = path.get(..cut).zip(path.get(cut + 1..)).ok_or(Errno::NAMETOOLONG)?;
        return open_beneath(
            open_beneath(folder, head, OFlags::PATH | OFlags::DIRECTORY)?.as_fd(),
            tail,
            flags,
        );
    }
    let (flags, resolve) = (flags | OFlags::NOFOLLOW, ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS);
    rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)
}

pub(crate) fn status(file: impl AsFd) -> Result<Statx, Errno> {
    rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS)
}

/// The status of an entry of `folder`; of the link itself, if it is one.
pub(crate) fn status_in(folder: impl AsFd, name: &OsStr) -> Result<Statx, Errno> {
    rustix::fs::statx(
        folder,
        name,
        AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT,
        StatxFlags::BASIC_STATS,
    )
}

/// Calls `visit` with the name and kind of each entry of a folder that is open for reading.
pub(crate) fn each_entry(
    folder: OwnedFd,
    mut visit: impl FnMut(&OsStr, FileType) -> Result<(), Errno>,
) -> Result<(), Errno> {
    let mut entries = Dir::new(folder)?;
    while let Some(entry) = entries.read().transpose()? {
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        match entry.file_type() {
            _ if name == "." || name == ".." => {}
            FileType::Unknown => visit(name, Identity::of(&status_in(entries.fd()?, name)?).kind())?,
            kind => visit(name, kind)?,
        }
    }
    Ok(())
}

/// A path that leads to the very file that is open, for the calls that take no descriptor.
pub(crate) fn alias(file: impl AsFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Opens an open file again, with its own position and locks.
pub(crate) fn reopen(file: impl AsFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(alias(file.as_fd()), flags | OFlags::CLOEXEC, Mode::empty())
}

pub(crate) fn read_at(file: &OwnedFd, offset: u64, size: usize) -> Result<Vec<u8>, Errno> {
    let mut content = Vec::with_capacity(size);
    // The kernel takes a short reply for the end of the file.
    while content.len() < size {
        let position = offset.saturating_add(content.len() as u64);
        if rustix::io::pread(file, spare_capacity(&mut content), position)? == 0 {
            break;
        }
    }
    content.truncate(size);
    Ok(content)
}

/// The content and status of an entry of `folder`, if it is a file of at most `max_size` bytes.
pub(crate) fn read_file(folder: BorrowedFd<'_>, name: &OsStr, max_size: usize) -> Option<(Vec<u8>, Statx)> {
    let file = open_beneath(folder, name.as_bytes(), OFlags::RDONLY | WARY).ok()?;
    let status = status(&file).ok()?;
    if Identity::of(&status).kind() != FileType::RegularFile || status.stx_size > max_size as u64 {
        return None;
    }
    Some((read_at(&file, 0, status.stx_size as usize).ok()?, status))
}

/// Makes a file that is not there yet, and leaves none if it cannot be filled.
pub(crate) fn create_file(
    folder: BorrowedFd<'_>,
    name: &str,
    mode: Mode,
    content: &[u8],
) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, mode)?);
    if let Err(error) = file.write_all(content) {
        rustix::fs::unlinkat(folder, name, AtFlags::empty())?;
        return Err(Errno::from_io_error(&error).unwrap_or(Errno::IO));
    }
    Ok(file)
}
