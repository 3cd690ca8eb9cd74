//! The few system calls that rustix does not offer: all of the library's `unsafe`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

fn check(result: impl Into<i64>) -> io::Result<u64> {
    u64::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

/// The newest version of Landlock that the kernel speaks.
pub(super) fn landlock_version() -> io::Result<u64> {
    const VERSION: usize = 1;
    // SAFETY: with this flag the call takes a null pointer and a zero size, and makes no descriptor.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0_usize, VERSION) })
}

/// Takes the next system call that the filter has stopped.
pub(super) fn receive_notification(listener: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut notification = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request's number encodes the size of `seccomp_notif`, and the kernel writes one to
    // `notification`, which outlives the call.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification)
    })?;
    Ok(notification)
}

pub(super) fn answer_notification(
    listener: BorrowedFd<'_>,
    answer: &libc::seccomp_notif_resp,
) -> io::Result<()> {
    // SAFETY: the kernel only reads one `seccomp_notif_resp`, which is borrowed for the call.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, ptr::from_ref(answer)) })
        .map(drop)
}

/// Whether the process is still stopped in this call, so that its pid has not passed to another.
pub(super) fn notification_is_live(listener: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: the kernel only reads one `u64` from `id`, which outlives the call.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

/// Makes the stopped process and its judge take turns on one processor. Needs Linux 6.6.
pub(super) fn wake_synchronously(listener: BorrowedFd<'_>) -> io::Result<()> {
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: this request takes its flags by value.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) })
        .map(drop)
}

/// Copies from another process's memory, and gives the number of bytes copied.
pub(super) fn read_memory(pid: i32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote =
        libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes at most `buffer.len()` bytes to `buffer`, which is borrowed exclusively.
    // `remote` is an address in the other process, which the kernel checks.
    let copied = unsafe { libc::process_vm_readv(pid, &raw const local, 1, &raw const remote, 1, 0) };
    check(copied as i64).map(|copied| copied as usize)
}

/// Gives a process's soft and hard `RLIMIT_LOCKS`, and sets them if `new` is given.
pub(super) fn lock_limits(pid: i32, new: Option<[u64; 2]>) -> io::Result<[u64; 2]> {
    let new = new.map(|[rlim_cur, rlim_max]| libc::rlimit { rlim_cur, rlim_max });
    let new = new.as_ref().map_or(ptr::null(), ptr::from_ref);
    let mut old = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `new` is null or points to a local `rlimit`, and the kernel writes one to `old`.
    check(unsafe { libc::prlimit(pid, libc::RLIMIT_LOCKS, new, &raw mut old) })?;
    Ok([old.rlim_cur, old.rlim_max])
}
