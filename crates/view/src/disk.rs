//! The host's folder. Every path is opened afresh beneath its root, through no link, so the file that is reached
//! is the one at the path that was judged, and the view holds no descriptor for what is not open inside.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

/// The most by which a file system with fine times lags behind the clock.
pub(crate) const CLOCK_TICK: Duration = Duration::from_millis(20);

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
        let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.saturating_sub(changed) > tick)
    }
}

/// What kind of file system a file is on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Volume {
    Local,
    /// Changed by others than this kernel, so a watch would miss edits.
    Remote,
    /// The kernel's own, which would show the sandbox the host's processes and controls.
    Kernel,
}

impl Volume {
    fn of(file: BorrowedFd<'_>) -> Result<Self, Errno> {
        // NFS, SMB (three dialects), 9P, FUSE, Ceph, AFS (two), Lustre, GFS2, OCFS2, VirtualBox
        const REMOTE: [u32; 13] = [
            0x6969,
            0x517b,
            0xff53_4d42,
            0xfe53_4d42,
            0x0102_1997,
            0x6573_5546,
            0x00c3_6400,
            0x5346_414f,
            0x6b41_4653,
            0x0bd0_0bd0,
            0x0116_1970,
            0x7461_636f,
            0x786f_4256,
        ];
        // proc, sysfs, devpts, cgroup (two), debugfs, tracefs, securityfs, bpf, configfs, efivarfs, binfmt_misc,
        // fusectl, selinuxfs, pstore, mqueue, nsfs
        const KERNEL: [u32; 17] = [
            0x9fa0,
            0x6265_6572,
            0x1cd1,
            0x0027_e0eb,
            0x6367_7270,
            0x6462_6720,
            0x7472_6163,
            0x7363_6673,
            0xcafe_4a11,
            0x6265_6570,
            0xde5e_81e4,
            0x4249_4e4d,
            0x6573_5543,
            0xf97c_ff8c,
            0x6165_676c,
            0x1980_0202,
            0x6e73_6673,
        ];
        Ok(match rustix::fs::fstatfs(file)?.f_type as u32 {
            magic if REMOTE.contains(&magic) => Self::Remote,
            magic if KERNEL.contains(&magic) => Self::Kernel,
            _ => Self::Local,
        })
    }
}

pub(crate) struct Disk {
    root: OwnedFd,
    /// The length of the root's path as the policy spells it. Every path given to this type starts with it.
    prefix: usize,
    volumes: HashMap<u64, Volume>,
}

impl Disk {
    pub(crate) fn new(root: OwnedFd, path: &Path) -> Self {
        Self { root, prefix: path.as_os_str().len(), volumes: HashMap::default() }
    }

    /// Opens what is at `path`. A link is not followed, there or on the way.
    pub(crate) fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let beneath = path.as_os_str().as_bytes().get(self.prefix..).ok_or(Errno::INVAL)?;
        match beneath.strip_prefix(b"/").unwrap_or(beneath) {
            b"" => open_beneath(self.root.as_fd(), b".", flags),
            beneath => open_beneath(self.root.as_fd(), beneath, flags),
        }
    }

    /// The kind of file system that the entry `name` of `folder` is on.
    pub(crate) fn volume(
        &mut self,
        device: u64,
        folder: BorrowedFd<'_>,
        name: &OsStr,
    ) -> Result<Volume, Errno> {
        if let Some(&volume) = self.volumes.get(&device) {
            return Ok(volume);
        }
        let file = open_beneath(folder, name.as_bytes(), OFlags::PATH)?;
        if Identity::of(&status(&file)?).device != device {
            return Err(Errno::STALE);
        }
        Ok(*self.volumes.entry(device).or_insert(Volume::of(file.as_fd())?))
    }

    /// Whether a watch sees every change on a device that [`Self::volume`] has been asked about.
    pub(crate) fn is_local(&self, device: u64) -> bool {
        self.volumes.get(&device) == Some(&Volume::Local)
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
