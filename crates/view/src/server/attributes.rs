//! Attributes, plain and extended.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use bailiwick_policy::{Access, Decision};
use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Statx, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use super::{Outcome, Server, Unanswered, Wait, reply};
use crate::disk::{self, Identity, Stamp};
use crate::nodes::{Node, NodeId};
use crate::wire::Call;
use crate::wire::abi::{self, opcode, set};

/// The bits that would run a program with the rights of the host's user.
pub(super) const SET_ID: u32 = libc::S_ISUID | libc::S_ISGID;
/// The kernel's limit on an extended attribute's value, and on a list of their names.
const MAX_XATTR: usize = 64 << 10;

impl Server {
    pub(super) fn describe(&mut self, id: NodeId, status: &Statx) -> Result<abi::AttrOut, Errno> {
        let valid_seconds = self.attributes_last(id, self.nodes.get(id)?, status);
        let (node, stamp) = (self.nodes.get_mut(id)?, Stamp::of(status));
        (node.described, node.is_remembered) = (stamp, valid_seconds != 0);

        let Identity { device, ino, .. } = Identity::of(status);
        let attr = abi::Attr {
            // A view is one device, so the files of a mount beneath it need numbers of their own.
            ino: ino ^ (device ^ self.home_device).reverse_bits() >> 1,
            size: status.stx_size,
            blocks: status.stx_blocks,
            atime: status.stx_atime.tv_sec,
            mtime: status.stx_mtime.tv_sec,
            ctime: status.stx_ctime.tv_sec,
            atime_ns: status.stx_atime.tv_nsec,
            mtime_ns: status.stx_mtime.tv_nsec,
            ctime_ns: status.stx_ctime.tv_nsec,
            mode: status.stx_mode.into(),
            links: status.stx_nlink,
            uid: self.owner.uid,
            gid: self.owner.gid,
            block_size: status.stx_blksize,
            ..Default::default()
        };
        Ok(abi::AttrOut { valid_seconds, attr, ..Default::default() })
    }

    /// The node's file, by its path or else through a handle: an open file outlives its name.
    ///
    /// One that the host has moved is now under rules that were never consulted, so it is not reached `to_change`.
    pub(super) fn reach(&self, id: NodeId, to_change: bool) -> Result<(Arc<OwnedFd>, Statx), Errno> {
        self.open_node(id, OFlags::PATH).map(|(file, status)| (Arc::new(file), status)).or_else(|errno| {
            let node = self.nodes.get(id)?;
            let file = &self.handle(*node.handles.first().ok_or(errno)?)?.file;
            let status = disk::status(file)?;
            let was_moved = status.stx_nlink > 0 && !node.was_removed && errno == Errno::STALE;
            if to_change && was_moved { Err(errno) } else { Ok((Arc::clone(file), status)) }
        })
    }

    pub(super) fn get_attributes(&mut self, call: Call<'_>) -> Outcome {
        if self.questions.waiting_at(call.node).any(|thread| thread == call.thread) {
            return Err(Unanswered::Waits(Wait::Approver));
        }
        self.watch(call.node);
        match self.reach(call.node, false) {
            Ok((_, status)) => {
                let status = self.status_for(&call, status)?;
                reply(self.describe(call.node, &status)?)
            }
            Err(Errno::STALE) if let Some(status) = self.light_opens.status_of_orphan(call.node) => {
                reply(self.describe(call.node, &status)?)
            }
            // A process may still be in it. The kernel knows that it is empty.
            Err(Errno::STALE)
                if let Node { was_removed: true, folder: Some(_), identity, .. } =
                    self.nodes.get(call.node)? =>
            {
                let attr = abi::Attr {
                    links: 0,
                    ..self.stand_in_attributes(libc::S_IFDIR | 0o700, identity.ino, 0)
                };
                reply(abi::AttrOut { attr, ..Default::default() })
            }
            Err(Errno::STALE) => {
                let status = disk::status(self.successor(call.node, OFlags::PATH)?)?;
                reply(abi::AttrOut { valid_seconds: 0, ..self.describe(call.node, &status)? })
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// Whoever was approved to write to a file is not asked again for its attributes while it is open.
    fn permit_attributes(&mut self, call: &Call<'_>) -> Outcome<Arc<OwnedFd>> {
        if !self.is_open_for_writing(call.node) {
            self.permit(call, Access::Write, &self.path(call.node)?)?;
        }
        Ok(self.reach(call.node, true)?.0)
    }

    pub(super) fn set_attributes(&mut self, mut call: Call<'_>) -> Outcome {
        let change: abi::SetattrIn = call.take()?;
        let sets = |field| change.valid & field != 0;
        let handle = self.handle(change.handle).ok().filter(|handle| sets(set::HANDLE) && handle.writable);
        let (file, is_writable) = match handle {
            Some(handle) => (Arc::clone(&handle.file), true),
            None => (self.permit_attributes(&call)?, false),
        };
        if (sets(set::UID) && change.uid != self.owner.uid)
            || (sets(set::GID) && change.gid != self.owner.gid)
        {
            return Err(Errno::PERM.into());
        }
        if sets(set::MODE) {
            set_mode(&file, change.mode)?;
        }
        if sets(set::SIZE) && is_writable {
            rustix::fs::ftruncate(&file, change.size)?;
        } else if sets(set::SIZE) {
            rustix::fs::ftruncate(disk::reopen(&file, OFlags::WRONLY)?, change.size)?;
        }
        // A truncation has set its own time.
        if sets(set::ATIME | set::MTIME) && !sets(set::SIZE) {
            let time = |field, now, tv_sec, nanoseconds: u32| match (sets(field), sets(now)) {
                (false, _) => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT },
                (true, true) => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW },
                (true, false) => Timespec { tv_sec, tv_nsec: nanoseconds.into() },
            };
            let times = Timestamps {
                last_access: time(set::ATIME, set::ATIME_NOW, change.atime, change.atime_ns),
                last_modification: time(set::MTIME, set::MTIME_NOW, change.mtime, change.mtime_ns),
            };
            rustix::fs::utimensat(CWD, disk::alias(&file), &times, AtFlags::empty())?;
        }
        self.describe_changed(call.node, disk::status(&file)?)
    }

    /// The kernel drops a file's content when its modification time changes, except in this reply. So an open file
    /// keeps its old time until it is next asked for, lest an edit through another name be passed over.
    fn describe_changed(&mut self, id: NodeId, mut status: Statx) -> Outcome {
        let node = self.nodes.get(id)?;
        if node.handles.is_empty() {
            return reply(self.describe(id, &status)?);
        }
        (status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec) = node.described.modified;
        reply(abi::AttrOut { valid_seconds: 0, ..self.describe(id, &status)? })
    }

    pub(super) fn describe_volume(&mut self, call: Call<'_>) -> Outcome {
        let volume = rustix::fs::fstatvfs(self.reach(call.node, false)?.0)?;
        reply(abi::StatfsOut {
            blocks: volume.f_blocks,
            free: volume.f_bfree,
            available: volume.f_bavail,
            files: volume.f_files,
            free_files: volume.f_ffree,
            block_size: volume.f_bsize as u32,
            name_length: volume.f_namemax as u32,
            fragment_size: volume.f_frsize as u32,
            ..Default::default()
        })
    }

    pub(super) fn get_xattr(&mut self, mut call: Call<'_>) -> Outcome {
        let (abi::XattrIn { size, .. }, name) = (call.take()?, call.text()?);
        if !is_shown(name.as_bytes()) {
            return Err(Errno::NODATA.into());
        }
        self.permit(&call, Access::Read, &self.path(call.node)?)?;
        let (file, _) = self.reach(call.node, false)?;
        let mut value = Vec::with_capacity(MAX_XATTR);
        rustix::fs::getxattr(disk::alias(&file), name, spare_capacity(&mut value))?;
        sized(value, size)
    }

    /// Lists none for a file that may not be read, as `ls -l` asks about every file.
    pub(super) fn list_xattrs(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::XattrIn { size, .. } = call.take()?;
        let mut names = Vec::with_capacity(MAX_XATTR);
        if self.gate.decision(Access::Read, &self.path(call.node)?) == Decision::Allow {
            let (file, _) = self.reach(call.node, false)?;
            rustix::fs::listxattr(disk::alias(&file), spare_capacity(&mut names))?;
        }
        let shown = names.split_inclusive(|&byte| byte == 0).filter(|name| is_shown(name));
        sized(shown.flatten().copied().collect(), size)
    }

    pub(super) fn change_xattr(&mut self, mut call: Call<'_>) -> Outcome {
        let setting: Option<abi::XattrIn> =
            (call.opcode == opcode::SETXATTR).then(|| call.take()).transpose()?;
        let name: &OsStr = call.text()?;
        if !is_shown(name.as_bytes()) {
            return Err(Errno::OPNOTSUPP.into());
        }
        let file = self.permit_attributes(&call)?;
        match setting.map(|setting| XattrFlags::from_bits_truncate(setting.flags)) {
            Some(flags) => rustix::fs::setxattr(disk::alias(&file), name, call.rest(), flags)?,
            None => rustix::fs::removexattr(disk::alias(&file), name)?,
        }
        Ok(Vec::new())
    }
}

fn set_mode(file: &OwnedFd, mode: u32) -> Result<(), Errno> {
    let status = disk::status(file)?;
    match Identity::of(&status).kind() {
        FileType::Symlink => Err(Errno::OPNOTSUPP),
        FileType::RegularFile if mode & SET_ID & !u32::from(status.stx_mode) != 0 => Err(Errno::PERM),
        _ => rustix::fs::chmod(disk::alias(file), Mode::from_raw_mode(mode)),
    }
}

/// The other namespaces hold capabilities, labels and access lists, whose ids and meaning are the host's.
fn is_shown(xattr: &[u8]) -> bool {
    xattr.starts_with(b"user.")
}

/// A caller that has no room asks how much it needs.
fn sized(value: Vec<u8>, room: u32) -> Outcome {
    match value.len() as u32 {
        size if room == 0 => reply(abi::SizeOut { size, padding: 0 }),
        size if size > room => Err(Errno::RANGE.into()),
        _ => Ok(value),
    }
}
