//! Starts the embedded init program, and speaks to it.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use super::protocol::{self, MOST_DESCRIPTORS, Message};

const INIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/init"));

/// The host's end of the socket to the init. When it closes, for whatever reason, the sandbox ends.
#[derive(Debug)]
pub(crate) struct Remote(OwnedFd);

impl Remote {
    pub(crate) fn kill(&self) {
        self.send([protocol::KILL, 0, 0]);
    }

    pub(crate) fn signal(&self, signal: i32) {
        self.send([protocol::SIGNAL, signal.cast_unsigned(), 0]);
    }

    /// Does nothing if the init is gone.
    pub(super) fn send(&self, message: Message) {
        let bytes = message.map(u32::to_ne_bytes);
        let _ = retry_on_intr(|| net::send(&self.0, bytes.as_flattened(), SendFlags::NOSIGNAL));
    }

    /// Sends the whole script to process 1 and to the command's, in which `descriptors` get the numbers from 1 up.
    pub(super) fn send_whole(&self, script: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let file = script_file(script)?;
        (0..2).try_for_each(|_| self.send_script(&file, script.len(), descriptors))
    }

    fn send_script(&self, file: &File, length: usize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let all: Vec<_> = [file.as_fd()].into_iter().chain(descriptors.iter().copied()).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        if !attached.push(SendAncillaryMessage::ScmRights(&all)) {
            return Err(Errno::MFILE.into());
        }
        net::sendmsg(&self.0, &[IoSlice::new(&length.to_ne_bytes())], &mut attached, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// The next message, with the descriptor that came with it; `None` when the keeper is gone.
    pub(super) fn receive(&self) -> Option<(Message, Option<OwnedFd>)> {
        let mut bytes = [[0; 4]; 3];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(bytes.as_flattened_mut())];
        let received = loop {
            match net::recvmsg(&self.0, buffers, &mut attached, RecvFlags::CMSG_CLOEXEC) {
                // A keeper that ends with a script unread causes a reset, which comes before its last messages.
                Err(Errno::INTR | Errno::CONNRESET) => {}
                received => break received,
            }
        };
        let descriptor = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        (received.ok()?.bytes == size_of::<Message>()).then_some((bytes.map(u32::from_ne_bytes), descriptor))
    }

    /// Ends the sandbox if it still runs, and lets the keeper clean up.
    pub(super) fn hang_up(&self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
        // A view's device that is still on its way would keep the init waiting for that view.
        while self.receive().is_some() {}
    }
}

impl AsFd for Remote {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Starts a keeper on `script`.
///
/// The standard library starts it with `posix_spawn`, which copies none of the host's memory.
pub(super) fn start(script: &[u8]) -> io::Result<(process::Child, Remote)> {
    let (ours, theirs) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    let remote = Remote(ours);
    remote.send_script(&script_file(script)?, script.len(), &[])?;

    let program = memory_file("bailiwick-init", INIT, MemfdFlags::EXEC)?;
    // Clear of the standard streams, which a host may have closed and the new process replaces.
    let program = rustix::io::fcntl_dupfd_cloexec(program, 3)?;
    let mut keeper = process::Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    Ok((keeper.arg0("sandbox-init").env_clear().stdin(theirs).spawn()?, remote))
}

fn script_file(script: &[u8]) -> io::Result<File> {
    memory_file("bailiwick-script", script, MemfdFlags::NOEXEC_SEAL)
}

/// A sealed file in memory. Kernels before 6.3 know neither of the flags about execution.
fn memory_file(name: &str, content: &[u8], execution: MemfdFlags) -> io::Result<File> {
    let create =
        |flags| rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | flags);
    let mut file = File::from(match create(execution) {
        Err(Errno::INVAL) => create(MemfdFlags::empty()),
        other => other,
    }?);
    file.write_all(content)?;
    rustix::fs::fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )?;
    Ok(file)
}
