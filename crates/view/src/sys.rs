//! The kernel calls that have no safe wrapper. All of the crate's `unsafe` is here.
#![expect(unsafe_code, reason = "a thread's own descriptor table and clock, and locks on ranges of a file")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::UnshareFlags;

/// Runs `work` on a thread with a umask and a descriptor table of its own, which holds only standard error and
/// copies of `keep`.
///
/// Closing any descriptor of a file drops the POSIX locks that its table holds on that file, so a server that
/// shared the host's table would unlock the host's databases. Nor can a sandbox use up the host's descriptors.
///
/// `work` must own no descriptor, pass none to the host's threads, and run none of the host's code: a number
/// means another file on each side.
pub(crate) fn spawn_apart<const N: usize>(
    name: &str,
    keep: [BorrowedFd<'_>; N],
    work: impl FnOnce([OwnedFd; N]) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let keep = keep.map(|descriptor| descriptor.as_raw_fd());
    let (report, parted) = mpsc::channel();
    let thread = thread::Builder::new().name(name.to_owned()).spawn(move || match part(keep) {
        Ok(copies) => {
            drop(report);
            work(copies);
        }
        Err(error) => drop(report.send(error)),
    })?;
    // The borrows of `keep` last until the thread has its copies.
    parted.recv().map_or(Ok(thread), Err)
}

fn part<const N: usize>(keep: [RawFd; N]) -> io::Result<[OwnedFd; N]> {
    // SAFETY: this thread is new and holds no descriptor, and `spawn_apart`'s callers keep descriptors from
    // crossing between it and the others.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FILES | UnshareFlags::FS) }?;
    let mut kept: Vec<u32> = keep.iter().chain(&[libc::STDERR_FILENO]).map(|fd| fd.unsigned_abs()).collect();
    kept.sort_unstable();
    let mut first = 0;
    for next in kept.into_iter().chain([u32::MAX]) {
        // SAFETY: the table is this thread's own copy, in which no value owns a descriptor yet.
        if first < next && unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        first = next.saturating_add(1);
    }
    // SAFETY: each was open, and so distinct, when the table was copied, and nothing else owns the copy.
    Ok(keep.map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }))
}

/// For how long this thread has had a core.
pub(crate) fn time_run() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`, which lives through it.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A lock on the bytes `start..=end` of a file. `kind` is `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RangeLock {
    pub(crate) kind: i32,
    pub(crate) start: i64,
    pub(crate) end: i64,
}

impl RangeLock {
    /// Takes, changes or gives up the lock for the open file `file`, without waiting.
    pub(crate) fn set(self, file: BorrowedFd<'_>) -> Result<(), Errno> {
        self.call(file, libc::F_OFD_SETLK).map(drop)
    }

    /// A lock that stands in this one's way, or one of the kind `F_UNLCK`.
    pub(crate) fn obstacle(self, file: BorrowedFd<'_>) -> Result<Self, Errno> {
        self.call(file, libc::F_OFD_GETLK)
    }

    fn call(self, file: BorrowedFd<'_>, command: i32) -> Result<Self, Errno> {
        let length = if self.end == i64::MAX { 0 } else { self.end.wrapping_sub(self.start).wrapping_add(1) };
        let mut lock = libc::flock {
            l_type: self.kind.try_into().map_err(|_| Errno::INVAL)?,
            l_whence: 0,
            l_start: self.start,
            l_len: length,
            l_pid: 0,
        };
        // SAFETY: both commands read and write one `flock`, which lives through the call, as `file` does.
        if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
        }
        let end = if lock.l_len == 0 { i64::MAX } else { lock.l_start.saturating_add(lock.l_len - 1) };
        Ok(Self { kind: lock.l_type.into(), start: lock.l_start, end })
    }
}
