//! Modes, owners and times without namespaces. Landlock lets them be changed on any file, so the filter stops
//! those calls, and the host makes each one itself on the very file that it has checked.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use bailiwick_policy::Access;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::caller::errno_of;
use super::notification::{Answer, Notification};
use super::plan::Plan;
use super::witness;

pub(super) const SYS_FCHMODAT2: i64 = 452;
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_FILE_SETATTR: i64 = 469;

pub(super) const JUDGED: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
];

/// Extended attributes, which programs do without on many file systems, and calls that C libraries have dropped.
pub(super) const UNSUPPORTED: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_SETXATTRAT,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
];

/// The `ioctl`s that change a file through a read-only descriptor: `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and
/// `FS_IOC_ENABLE_VERITY`.
pub(super) const CONTROLS: [u32; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];

enum Change {
    Mode(u64),
    Owner([u64; 2]),
    /// The address of two `timespec`s, or 0 for now.
    Times(u64),
}

pub(super) fn serve(plan: &Plan, notification: Notification) {
    let answer = apply(plan, &notification).map_or_else(Answer::Fail, |()| Answer::Done);
    notification.answer(answer);
}

fn apply(plan: &Plan, notification: &Notification) -> Result<(), Errno> {
    let [a, b, c, d, e, _] = notification.caller.arguments;
    #[cfg(target_arch = "x86_64")]
    let here = libc::AT_FDCWD as u64;
    let (folder, path, flags, change) = match notification.caller.call {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (here, a, 0, Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (here, a, 0, Change::Owner([b, c])),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (here, a, libc::AT_SYMLINK_NOFOLLOW as u64, Change::Owner([b, c])),
        libc::SYS_fchmod => (a, 0, 0, Change::Mode(b)),
        libc::SYS_fchmodat => (a, b, 0, Change::Mode(c)),
        SYS_FCHMODAT2 => (a, b, d, Change::Mode(c)),
        libc::SYS_fchown => (a, 0, 0, Change::Owner([b, c])),
        libc::SYS_fchownat => (a, b, e, Change::Owner([c, d])),
        libc::SYS_utimensat => (a, b, d, Change::Times(c)),
        _ => return Err(Errno::NOSYS),
    };
    let file = open(notification, folder as i32, path, flags as i32)?;
    notification.check_live()?;
    let held = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let real = fs::read_link(&held).map_err(|error| errno_of(&error))?;
    let status = rustix::fs::fstat(&file)?;
    // A file with no name left is nobody else's.
    if !plan.layout.is_writable(&real) && status.st_nlink != 0 {
        witness::report(plan, Access::Write, &real);
        return Err(Errno::ACCESS);
    }
    // The host may be root, whose capabilities the command does not have.
    if geteuid().is_root() && status.st_uid != 0 {
        return Err(Errno::PERM);
    }
    match change {
        Change::Mode(mode) => rustix::fs::chmod(&held, Mode::from_bits_truncate(mode as u32)),
        Change::Owner([user, group]) => {
            let keeps_user = [u32::MAX, status.st_uid].contains(&(user as u32));
            match group as u32 {
                group if keeps_user && [u32::MAX, status.st_gid].contains(&group) => Ok(()),
                group if keeps_user && group == getegid().as_raw() => {
                    rustix::fs::chown(&held, None, Some(getegid()))
                }
                _ => Err(Errno::PERM),
            }
        }
        Change::Times(address) => {
            rustix::fs::utimensat(CWD, &held, &times(notification, address)?, AtFlags::empty())
        }
    }
}

/// Opens the file that the caller means, as a place only.
fn open(notification: &Notification, folder: i32, path: u64, flags: i32) -> Result<OwnedFd, Errno> {
    let place = OFlags::PATH | OFlags::CLOEXEC;
    let named = if path == 0 { None } else { Some(notification.caller.memory().path(path)?) };
    let start = notification.caller.descriptor_link(folder);
    let Some(named) = named.filter(|named| named != Path::new("") || flags & libc::AT_EMPTY_PATH == 0) else {
        return rustix::fs::open(start, place, Mode::empty());
    };
    let whole = match named.strip_prefix("/proc/self") {
        _ if named == Path::new("") => return Err(Errno::NOENT),
        Ok(own) => notification.caller.in_proc(own),
        Err(_) => start.join(named),
    };
    let follow = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
    rustix::fs::open(whole, place | follow, Mode::empty())
}

fn times(notification: &Notification, address: u64) -> Result<Timestamps, Errno> {
    let mut memory = notification.caller.memory();
    let mut time = |offset: u64| -> Result<Timespec, Errno> {
        if address == 0 {
            return Ok(Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW });
        }
        let mut field = |at| memory.word(address.wrapping_add(offset + at)).map(u64::cast_signed);
        Ok(Timespec { tv_sec: field(0)?, tv_nsec: field(8)? })
    };
    Ok(Timestamps { last_access: time(0)?, last_modification: time(16)? })
}
