//! Requests from, and replies and notices to, the kernel's FUSE device.

pub(crate) mod abi;

use std::ffi::OsStr;
use std::io::IoSlice;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::OFlags;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use crate::nodes::NodeId;

/// The most bytes that one request reads or writes.
pub(crate) const MAX_TRANSFER: u32 = 1 << 20;
/// Room for the largest request.
pub(crate) const MAX_CALL: usize = MAX_TRANSFER as usize + 4096;
const SMALL_MESSAGE: usize = 1024;

/// One request of the kernel's, whose arguments are taken in order.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) opcode: u32,
    /// The number by which a reply names it.
    pub(crate) unique: u64,
    pub(crate) node: NodeId,
    /// The calling thread, or 0 if it is outside the mount's pid namespace.
    pub(crate) thread: u32,
    arguments: &'a [u8],
}

impl<'a> Call<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (abi::InHeader { opcode, unique, node, thread, .. }, arguments) =
            FromBytes::read_from_prefix(bytes).ok()?;
        Some(Self { opcode, unique, node, thread, arguments })
    }

    pub(crate) fn take<T: FromBytes>(&mut self) -> Result<T, Errno> {
        let (value, rest) = T::read_from_prefix(self.arguments).map_err(|_| Errno::INVAL)?;
        self.arguments = rest;
        Ok(value)
    }

    /// Text that ends at a NUL.
    pub(crate) fn text(&mut self) -> Result<&'a OsStr, Errno> {
        let mut parts = self.arguments.splitn(2, |&byte| byte == 0);
        let (text, rest) = parts.next().zip(parts.next()).ok_or(Errno::INVAL)?;
        self.arguments = rest;
        Ok(OsStr::from_bytes(text))
    }

    /// The name of an entry in a folder, which cannot lead anywhere else.
    pub(crate) fn name(&mut self) -> Result<&'a OsStr, Errno> {
        let name = self.text()?;
        let strays = matches!(name.as_bytes(), b"" | b"." | b"..") || name.as_bytes().contains(&b'/');
        if strays { Err(Errno::INVAL) } else { Ok(name) }
    }

    pub(crate) fn rest(self) -> &'a [u8] {
        self.arguments
    }
}

/// The connection to the kernel.
#[derive(Debug)]
pub(crate) struct Device(OwnedFd);

impl Device {
    pub(crate) fn new(descriptor: OwnedFd) -> Result<Self, Errno> {
        rustix::fs::fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
        Ok(Self(descriptor))
    }

    /// The next request, if one is waiting. An error means that the mount is gone.
    pub(crate) fn receive<'a>(&self, buffer: &'a mut [u8]) -> Result<Option<&'a [u8]>, Errno> {
        match rustix::io::read(&self.0, &mut *buffer) {
            Ok(length) => Ok(buffer.get(..length)),
            // NOENT: the request was withdrawn while it was being read.
            Err(Errno::AGAIN | Errno::INTR | Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno),
        }
    }

    pub(crate) fn reply(&self, unique: u64, result: Result<&[u8], Errno>) {
        let error = result.err().map_or(0, |errno| -errno.raw_os_error());
        // This fails only when no one waits for the reply any more.
        let _ = self.send(unique, error, result.unwrap_or_default(), &[]);
    }

    /// Makes the kernel ask for a node's attributes again. Never waits.
    pub(crate) fn expire_attributes(&self, node: NodeId) -> Result<(), Errno> {
        self.send(
            0,
            abi::notice::INVAL_INODE,
            abi::InvalInode { node, offset: -1, length: 0 }.as_bytes(),
            &[],
        )
    }

    /// Drops a node's attributes and its cached content or listing. Waits for reads and writes of a file.
    pub(crate) fn expire_content(&self, node: NodeId) -> Result<(), Errno> {
        self.send(0, abi::notice::INVAL_INODE, abi::InvalInode { node, offset: 0, length: 0 }.as_bytes(), &[])
    }

    /// Makes the kernel look a name up again. Waits for every request that is at work in the folder.
    pub(crate) fn expire_name(&self, folder: NodeId, name: &OsStr) -> Result<(), Errno> {
        let name_length = name.len().try_into().map_err(|_| Errno::NAMETOOLONG)?;
        let notice = abi::InvalEntry { folder, name_length, flags: 0 };
        self.send(0, abi::notice::INVAL_ENTRY, notice.as_bytes(), &[name.as_bytes(), &[0]].concat())
    }

    /// Puts the start of a file in the kernel's cache. Waits for reads of it.
    pub(crate) fn store(&self, node: NodeId, content: &[u8]) -> Result<(), Errno> {
        let size = content.len().try_into().map_err(|_| Errno::FBIG)?;
        self.send(0, abi::notice::STORE, abi::Store { node, offset: 0, size, padding: 0 }.as_bytes(), content)
    }

    fn send(&self, unique: u64, error: i32, record: &[u8], data: &[u8]) -> Result<(), Errno> {
        let length = size_of::<abi::OutHeader>() + record.len() + data.len();
        let header = abi::OutHeader { length: length.try_into().map_err(|_| Errno::FBIG)?, error, unique };
        // The kernel pins the pages of each part, which costs more than copying a small message.
        if length <= SMALL_MESSAGE {
            return rustix::io::write(&self.0, &[header.as_bytes(), record, data].concat()).map(drop);
        }
        rustix::io::writev(&self.0, &[header.as_bytes(), record, data].map(IoSlice::new)).map(drop)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
