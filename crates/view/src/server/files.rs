//! Open files. Every open comes here to be judged; reads are then served from the kernel's cache.

use std::io::IoSlice;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;

use bailiwick_policy::Access;

use rustix::fs::{FallocateFlags, OFlags, SeekFrom, Statx};
use rustix::io::{Errno, ReadWriteFlags};

use super::{Outcome, Server, Unanswered, Wait, reply};
use crate::disk::{self, Stamp};

use crate::nodes::{Cached, NodeId};
use crate::wire::Call;
use crate::wire::abi::{self, opcode, opened};

/// A file up to this size is sent along with its first open, which saves the request for its first read.
const SENT_WITH_OPEN: u64 = 64 << 10;
/// The most that is copied for one request, so that others get their turn.
const MAX_COPY: u64 = 16 << 20;
/// The most threads that wait for the disk.
const MAX_HELPERS: usize = 32;

pub(super) struct Handle {
    pub(super) file: Arc<OwnedFd>,
    pub(super) writable: bool,
}

impl Handle {
    /// One that gives no right to change the node.
    pub(super) fn plain(file: OwnedFd) -> Self {
        Self { file: Arc::new(file), writable: false }
    }
}

/// The flags of the host's open, for those of the caller's.
pub(super) fn host_flags(asked: OFlags) -> OFlags {
    let mode = match asked & OFlags::ACCMODE {
        OFlags::RDONLY if asked.contains(OFlags::TRUNC) => OFlags::RDWR,
        mode => mode,
    };
    mode | disk::WARY
}

impl Server {
    pub(super) fn handle(&self, handle: u64) -> Result<&Handle, Errno> {
        self.handles.get(&handle).ok_or(Errno::STALE)
    }

    pub(super) fn is_open_for_writing(&self, id: NodeId) -> bool {
        let mut handles = self.nodes.get(id).into_iter().flat_map(|node| &node.handles);
        handles.any(|&handle| self.handle(handle).is_ok_and(|handle| handle.writable))
    }

    pub(super) fn open(&mut self, mut call: Call<'_>) -> Outcome {
        let asked = OFlags::from_bits_retain(call.take()?);
        let flags = host_flags(asked);
        let access = if flags.intersects(OFlags::ACCMODE) { Access::Write } else { Access::Read };
        self.permit(&call, access, &self.path(call.node)?)?;
        if access == Access::Read
            && let Some(opened) = self.open_lightly(call.node)
        {
            return reply(opened);
        }
        self.complete_opens();
        let (file, mut status) = if self.nodes.get(call.node)?.was_removed {
            // It is still open, and is being opened again through `/proc/self/fd`.
            let (file, status) = self.reach(call.node, true)?;
            (disk::reopen(file, flags)?, status)
        } else {
            self.open_node(call.node, flags)?
        };
        if asked.contains(OFlags::TRUNC) {
            rustix::fs::ftruncate(&file, 0)?;
            status = disk::status(&file)?;
        }
        reply(self.add_handle(call.node, file, &status, asked)?)
    }

    /// Keeps an open file, and sees to it that the kernel serves its current content.
    pub(super) fn add_handle(
        &mut self,
        id: NodeId,
        file: OwnedFd,
        status: &Statx,
        asked: OFlags,
    ) -> Result<abi::OpenOut, Errno> {
        let (node, stamp) = (self.nodes.get_mut(id)?, Stamp::of(status));
        let (mode, mut flags) = (asked & OFlags::ACCMODE, 0);

        if node.described != stamp {
            self.device.expire_attributes(id)?;
        } else if node.cached == Cached::Nothing
            && mode == OFlags::RDONLY
            && status.stx_size <= SENT_WITH_OPEN
        {
            // The file has never been open, so there is no read of it for the kernel to wait for.
            let content = disk::read_at(&file, 0, status.stx_size as usize).unwrap_or_default();
            node.was_sent_whole = !content.is_empty() && self.device.store(id, &content).is_ok();
        }
        if [Cached::Nothing, Cached::AsOf(stamp)].contains(&node.cached) {
            flags |= opened::KEEP_CACHE;
        } else {
            node.was_sent_whole = false;
        }
        node.cached = Cached::as_of(stamp);
        if mode == OFlags::WRONLY {
            // Through the cache, one append could arrive in two parts, with the host's own between them.
            flags |= opened::DIRECT_IO;
        }
        if mode == OFlags::RDONLY && !self.locks.is_locked(node.identity) {
            // Its close has nothing to write back, and any lock taken through it ends with the handle.
            flags |= opened::NO_FLUSH;
        }
        self.last_handle += 1;
        node.handles.push(self.last_handle);
        self.handles
            .insert(self.last_handle, Handle { file: Arc::new(file), writable: mode != OFlags::RDONLY });
        Ok(abi::OpenOut { handle: self.last_handle, flags, padding: 0 })
    }

    pub(super) fn release(&mut self, mut call: Call<'_>) -> Outcome {
        let handle: u64 = call.take()?;
        if self.light_opens.release(handle) {
            return Ok(Vec::new());
        }
        self.handles.remove(&handle);
        let node = self.nodes.get_mut(call.node)?;
        node.handles.retain(|&other| other != handle);
        self.locks.release_handle(node.identity, handle);
        self.retry(Wait::Lock);
        Ok(Vec::new())
    }

    pub(super) fn read(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::TransferIn { handle, offset, size, .. } = call.take()?;
        Ok(disk::read_at(&self.handle(handle)?.file, offset, size as usize)?)
    }

    pub(super) fn write(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::TransferIn { handle, offset, transfer_flags, flags, .. } = call.take()?;
        // The end that the kernel knows of is not the real one if the host appends too.
        let appends = flags & OFlags::APPEND.bits() != 0 && transfer_flags & abi::WRITE_IS_FROM_CACHE == 0;
        let how = if appends { ReadWriteFlags::APPEND } else { ReadWriteFlags::empty() };
        let size =
            rustix::io::pwritev2(&self.handle(handle)?.file, &[IoSlice::new(call.rest())], offset, how)?;
        reply(abi::SizeOut { size: size as u32, padding: 0 })
    }

    pub(super) fn seek(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::LseekIn { handle, offset, whence, .. } = call.take()?;
        let sought = if whence == libc::SEEK_DATA { SeekFrom::Data(offset) } else { SeekFrom::Hole(offset) };
        reply(rustix::fs::seek(&self.handle(handle)?.file, sought)?)
    }

    pub(super) fn copy(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::CopyIn { from, mut from_offset, to, mut to_offset, length, .. } = call.take()?;
        let (from, to, length) =
            (&self.handle(from)?.file, &self.handle(to)?.file, length.min(MAX_COPY) as usize);
        let size =
            rustix::fs::copy_file_range(from, Some(&mut from_offset), to, Some(&mut to_offset), length)?;
        reply(abi::SizeOut { size: size as u32, padding: 0 })
    }

    pub(super) fn allocate(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::FallocateIn { handle, offset, length, mode, .. } = call.take()?;
        rustix::fs::fallocate(
            &self.handle(handle)?.file,
            FallocateFlags::from_bits_retain(mode),
            offset,
            length,
        )?;
        Ok(Vec::new())
    }

    /// Waits for the disk on another thread, if one can be had.
    pub(super) fn sync(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::FsyncIn { handle, flags, .. } = call.take()?;
        let file = match call.opcode {
            opcode::FSYNCDIR => Arc::new(self.open_node(call.node, OFlags::RDONLY | OFlags::DIRECTORY)?.0),
            _ => Arc::clone(&self.handle(handle)?.file),
        };
        let (device, unique) = (Arc::clone(&self.device), call.unique);
        let sync = move || {
            let data_only = flags & abi::SYNC_DATA_ONLY != 0;
            let synced = if data_only { rustix::fs::fdatasync(file) } else { rustix::fs::fsync(file) };
            device.reply(unique, synced.map(|()| [].as_slice()));
        };
        self.helpers.retain(|helper| !helper.is_finished());
        match (self.helpers.len() < MAX_HELPERS).then(|| thread::Builder::new().spawn(sync.clone())) {
            Some(Ok(helper)) => self.helpers.push(helper),
            _ => sync(),
        }
        Err(Unanswered::Settled)
    }
}
