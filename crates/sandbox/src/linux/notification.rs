//! A system call that the filter has stopped, and the process that made it.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::Errno;

use super::sys;

/// No page is smaller, so a read within one of these never straddles two.
const PAGE: u64 = 4096;

/// What a stopped call is told.
#[derive(Clone, Copy, Debug)]
pub(super) enum Answer {
    /// The kernel goes on with it.
    Proceed,
    /// The host has done it.
    Done,
    Fail(Errno),
}

/// Dropping it unanswered fails the call.
#[derive(Debug)]
pub(super) struct Notification {
    listener: Arc<OwnedFd>,
    id: u64,
    is_answered: bool,
    /// The thread that made the call, as the host numbers it.
    pub(super) pid: i32,
    pub(super) call: i64,
    pub(super) arguments: [u64; 6],
}

impl Notification {
    /// Gives `None` if the caller died before it was heard.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        let libc::seccomp_notif { id, pid, data, .. } = sys::receive_notification(listener.as_fd()).ok()?;
        let (pid, call) = (pid.cast_signed(), data.nr.into());
        Some(Self { listener: listener.clone(), id, is_answered: false, pid, call, arguments: data.args })
    }

    pub(super) fn answer(mut self, answer: Answer) {
        self.send(answer);
    }

    fn send(&mut self, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Fail(errno) => (-errno.raw_os_error(), 0),
        };
        self.is_answered = true;
        // It fails only if the caller has been killed meanwhile.
        let _ = sys::answer_notification(
            self.listener.as_fd(),
            &libc::seccomp_notif_resp { id: self.id, val: 0, error, flags },
        );
    }

    /// Fails if the caller is gone, and so what was learnt through its pid may be another process's.
    pub(super) fn check_live(&self) -> Result<(), Errno> {
        if sys::notification_is_live(self.listener.as_fd(), self.id) { Ok(()) } else { Err(Errno::SRCH) }
    }

    /// The path of something in the caller's folder of `/proc`.
    pub(super) fn in_proc(&self, name: impl AsRef<std::path::Path>) -> PathBuf {
        PathBuf::from(format!("/proc/{}", self.pid)).join(name)
    }

    /// What a `dirfd` argument stands for, as a link in `/proc`.
    pub(super) fn descriptor_link(&self, descriptor: i32) -> PathBuf {
        self.in_proc(if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") })
    }

    /// The path of a `dirfd` argument, as seen inside.
    pub(super) fn descriptor_path(&self, descriptor: i32) -> Result<PathBuf, Errno> {
        fs::read_link(self.descriptor_link(descriptor)).map_err(|_| Errno::BADF)
    }

    pub(super) fn memory(&self) -> Memory {
        Memory { pid: self.pid, pages: Vec::new() }
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        if !self.is_answered {
            self.send(Answer::Fail(Errno::ACCESS));
        }
    }
}

/// Reads another process's memory, keeping the last few pages, in which most arguments lie side by side.
#[derive(Debug)]
pub(super) struct Memory {
    pid: i32,
    pages: Vec<(u64, Vec<u8>)>,
}

impl Memory {
    const KEPT: usize = 4;

    /// The bytes from `address` to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> Result<&[u8], Errno> {
        // AArch64 lets a pointer carry a tag in its top byte.
        let address = if cfg!(target_arch = "aarch64") { address & (u64::MAX >> 8) } else { address };
        let start = address - address % PAGE;
        if !self.pages.iter().any(|(kept, _)| *kept == start) {
            let mut page = vec![0; PAGE as usize];
            let length = sys::read_memory(self.pid, start, &mut page).map_err(|error| errno_of(&error))?;
            page.truncate(length);
            self.pages.truncate(Self::KEPT - 1);
            self.pages.insert(0, (start, page));
        }
        let page = self.pages.iter().find(|(kept, _)| *kept == start);
        page.and_then(|(_, page)| page.get((address % PAGE) as usize..))
            .filter(|rest| !rest.is_empty())
            .ok_or(Errno::FAULT)
    }

    pub(super) fn bytes<const N: usize>(&mut self, address: u64) -> Result<[u8; N], Errno> {
        let mut bytes = [0; N];
        let mut filled = 0;
        while filled < N {
            let rest = self.rest_of_page(address.wrapping_add(filled as u64))?;
            for (byte, value) in bytes.iter_mut().skip(filled).zip(rest) {
                *byte = *value;
                filled += 1;
            }
        }
        Ok(bytes)
    }

    pub(super) fn word(&mut self, address: u64) -> Result<u64, Errno> {
        self.bytes(address).map(u64::from_ne_bytes)
    }

    /// A C string, or `too_long` if it has more than `most` bytes.
    pub(super) fn text(&mut self, address: u64, most: usize, too_long: Errno) -> Result<OsString, Errno> {
        let mut text = Vec::new();
        loop {
            let rest = self.rest_of_page(address.wrapping_add(text.len() as u64))?;
            let part = rest.split(|&byte| byte == 0).next().unwrap_or_default();
            text.extend_from_slice(part);
            if text.len() > most {
                return Err(too_long);
            } else if part.len() < rest.len() {
                return Ok(OsString::from_vec(text));
            }
        }
    }

    pub(super) fn path(&mut self, address: u64) -> Result<PathBuf, Errno> {
        self.text(address, libc::PATH_MAX as usize, Errno::NAMETOOLONG).map(PathBuf::from)
    }
}

pub(super) fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
