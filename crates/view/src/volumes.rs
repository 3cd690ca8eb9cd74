//! The file systems beneath the root: which may be cached, and which not even entered.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::disk::{self, Identity};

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

/// By device.
#[derive(Default)]
pub(crate) struct Volumes(HashMap<u64, Volume>);

impl Volumes {
    /// The kind of file system that the entry `name` of `folder` is on.
    pub(crate) fn of_entry(
        &mut self,
        device: u64,
        folder: BorrowedFd<'_>,
        name: &OsStr,
    ) -> Result<Volume, Errno> {
        if let Some(&volume) = self.0.get(&device) {
            return Ok(volume);
        }
        let file = disk::open_beneath(folder, name.as_bytes(), OFlags::PATH)?;
        if Identity::of(&disk::status(&file)?).device != device {
            return Err(Errno::STALE);
        }
        Ok(*self.0.entry(device).or_insert(Volume::of(file.as_fd())?))
    }

    /// Whether a watch sees every change on a device that [`Self::of_entry`] has been asked about.
    pub(crate) fn is_local(&self, device: u64) -> bool {
        self.0.get(&device) == Some(&Volume::Local)
    }
}
