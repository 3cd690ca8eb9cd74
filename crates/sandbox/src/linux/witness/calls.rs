//! The calls that name paths, and what each needs of them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::platform::caller::{Caller, Memory};
use crate::platform::finder::is_read_only;
use crate::platform::metadata::SYS_FCHMODAT2;

/// The C library's binding lacks it on AArch64.
const SYS_RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const SYS_TRUNCATE: i64 = if cfg!(target_arch = "x86_64") { 76 } else { 45 };
const SYS_STATFS: i64 = if cfg!(target_arch = "x86_64") { 137 } else { 43 };
const SYS_NEWFSTATAT: i64 = if cfg!(target_arch = "x86_64") { 262 } else { 79 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Look,
    /// Of a file that exists.
    Change,
    /// Of a name that is free.
    Make,
    MakeOrChange,
    /// Of a name that exists: to remove or move it.
    Remove,
    /// Of a socket.
    Connect,
}

pub(super) struct Attempt {
    /// From `/`, as seen inside.
    pub(super) path: PathBuf,
    pub(super) follows_link: bool,
    pub(super) need: Need,
}

/// Which arguments of a call are one path: the folder that it starts at, if that is not the current one, and its text.
#[derive(Clone, Copy)]
pub(in crate::platform) struct Name(Option<usize>, Spelling, Need, Link);

#[derive(Clone, Copy)]
enum Spelling {
    /// This argument. If it is null or empty, the call is about the descriptor itself.
    Text(usize),
    /// This argument is the address of a socket, and the next its length.
    Address(usize),
    /// The call has only the descriptor.
    Unnamed,
}

/// Whether a link at the end of the path is followed.
#[derive(Clone, Copy)]
enum Link {
    Followed,
    Kept,
    /// Kept if this argument has `AT_SYMLINK_NOFOLLOW`.
    By(usize),
}

use Link::{By, Followed, Kept};
use Need::{Change, Connect, Look, Make, MakeOrChange, Remove};
use Spelling::{Address, Text, Unnamed};

/// The calls that open a file, and which argument holds their flags. The path is the one before.
pub(in crate::platform) const OPENS: &[(i64, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

const MOVE_AT: &[Name] = &[Name(Some(0), Text(1), Remove, Kept), Name(Some(2), Text(3), MakeOrChange, Kept)];

const CHANGE_OPEN_FILE: &[Name] = &[Name(Some(0), Unnamed, Change, Followed)];

pub(in crate::platform) const CHANGES: &[(i64, &[Name])] = &[
    (libc::SYS_bind, &[Name(None, Address(1), Make, Kept)]),
    (libc::SYS_connect, &[Name(None, Address(1), Connect, Followed)]),
    (libc::SYS_fchmod, CHANGE_OPEN_FILE),
    (libc::SYS_fchown, CHANGE_OPEN_FILE),
    (libc::SYS_fsetxattr, CHANGE_OPEN_FILE),
    (libc::SYS_fremovexattr, CHANGE_OPEN_FILE),
    (libc::SYS_mkdirat, &[Name(Some(0), Text(1), Make, Kept)]),
    (libc::SYS_mknodat, &[Name(Some(0), Text(1), Make, Kept)]),
    (libc::SYS_symlinkat, &[Name(Some(1), Text(2), Make, Kept)]),
    (libc::SYS_linkat, &[Name(Some(2), Text(3), Make, Kept)]),
    (libc::SYS_unlinkat, &[Name(Some(0), Text(1), Remove, Kept)]),
    (SYS_RENAMEAT, MOVE_AT),
    (libc::SYS_renameat2, MOVE_AT),
    (SYS_TRUNCATE, &[Name(None, Text(0), Change, Followed)]),
    (libc::SYS_fchmodat, &[Name(Some(0), Text(1), Change, Followed)]),
    (SYS_FCHMODAT2, &[Name(Some(0), Text(1), Change, By(3))]),
    (libc::SYS_fchownat, &[Name(Some(0), Text(1), Change, By(4))]),
    (libc::SYS_utimensat, &[Name(Some(0), Text(1), Change, By(3))]),
    (libc::SYS_setxattr, &[Name(None, Text(0), Change, Followed)]),
    (libc::SYS_lsetxattr, &[Name(None, Text(0), Change, Kept)]),
    (libc::SYS_removexattr, &[Name(None, Text(0), Change, Followed)]),
    (libc::SYS_lremovexattr, &[Name(None, Text(0), Change, Kept)]),
    // Its flags are in memory, where the filter cannot see them.
    (libc::SYS_openat2, &[]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, &[Name(None, Text(0), MakeOrChange, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, &[Name(None, Text(0), Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, &[Name(None, Text(1), Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, &[Name(None, Text(1), Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, &[Name(None, Text(0), Remove, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, &[Name(None, Text(0), Remove, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, &[Name(None, Text(0), Remove, Kept), Name(None, Text(1), MakeOrChange, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, &[Name(None, Text(0), Change, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, &[Name(None, Text(0), Change, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, &[Name(None, Text(0), Change, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, &[Name(None, Text(0), Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, &[Name(None, Text(0), Change, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, &[Name(None, Text(0), Change, Followed)]),
];

pub(in crate::platform) const LOOKS: &[(i64, &[Name])] = &[
    (SYS_NEWFSTATAT, &[Name(Some(0), Text(1), Look, By(3))]),
    (libc::SYS_statx, &[Name(Some(0), Text(1), Look, By(2))]),
    (libc::SYS_faccessat, &[Name(Some(0), Text(1), Look, Followed)]),
    (libc::SYS_faccessat2, &[Name(Some(0), Text(1), Look, By(3))]),
    (libc::SYS_chdir, &[Name(None, Text(0), Look, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, &[Name(None, Text(0), Look, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, &[Name(None, Text(0), Look, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, &[Name(None, Text(0), Look, Followed)]),
];

/// Looks that are not worth stopping every call for, but are told apart once the path is known to be missing.
const RARE_LOOKS: &[(i64, &[Name])] = &[
    (libc::SYS_execve, &[Name(None, Text(0), Look, Followed)]),
    (libc::SYS_execveat, &[Name(Some(0), Text(1), Look, By(4))]),
    (libc::SYS_readlinkat, &[Name(Some(0), Text(1), Look, Kept)]),
    (SYS_STATFS, &[Name(None, Text(0), Look, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, &[Name(None, Text(0), Look, Kept)]),
];

/// The paths that a call names; none that cannot be read.
pub(super) fn attempts(caller: &Caller) -> impl Iterator<Item = Attempt> {
    let argument = |index: usize| caller.arguments.get(index).copied().unwrap_or(0);
    let listed = CHANGES.iter().chain(LOOKS).chain(RARE_LOOKS).find(|(call, _)| *call == caller.call);
    let opened = OPENS.iter().find(|(call, _)| *call == caller.call);
    let mut memory = caller.memory();
    let opened = match caller.call {
        libc::SYS_openat2 => memory.word(argument(2)).ok().map(|flags| opened_name(2, flags as i32)),
        _ => opened.map(|&(_, flags)| opened_name(flags, argument(flags) as i32)),
    };
    listed.into_iter().flat_map(|(_, names)| names.iter().copied()).chain(opened).filter_map(move |name| {
        let Name(folder, spelling, need, link) = name;
        let folder = folder.map_or(libc::AT_FDCWD, |index| argument(index) as i32);
        let path = match spelling {
            Text(text) if argument(text) != 0 => memory.path(argument(text)).ok()?,
            Address(address) => socket_path(&mut memory, argument(address), argument(address + 1))?,
            Text(_) | Unnamed => PathBuf::new(),
        };
        // A descriptor may have come from outside, where its path means something else.
        let is_refused =
            || need == Change && folder != libc::AT_FDCWD && is_read_only(&caller.descriptor_link(folder));
        if path.as_os_str().is_empty() && !is_refused() {
            return None;
        }
        let path = if path.is_absolute() { path } else { caller.descriptor_path(folder).ok()?.join(path) };
        let follows_link = match link {
            Followed => true,
            Kept => false,
            By(flags) => argument(flags) as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        Some(Attempt { path, follows_link, need })
    })
}

/// The path in a `sockaddr_un`, which need not end in a NUL.
fn socket_path(memory: &mut Memory<'_>, address: u64, length: u64) -> Option<PathBuf> {
    memory.bytes(address).ok().filter(|&family| i32::from(u16::from_ne_bytes(family)) == libc::AF_UNIX)?;
    let offsets = 2..length.min(size_of::<libc::sockaddr_un>() as u64);
    let bytes = offsets
        .map_while(|offset| memory.bytes(address.wrapping_add(offset)).ok().filter(|&[byte]| byte != 0));
    Some(OsString::from_vec(bytes.flatten().collect()).into())
}

fn opened_name(position: usize, flags: i32) -> Name {
    let has = |flag| flags & flag != 0;
    let need = match (has(libc::O_CREAT), has(libc::O_EXCL)) {
        (true, true) => Make,
        (true, false) => MakeOrChange,
        _ if has(libc::O_WRONLY | libc::O_RDWR | libc::O_TRUNC) => Change,
        _ => Look,
    };
    let link = if need == Make || has(libc::O_NOFOLLOW) { Kept } else { Followed };
    Name(position.checked_sub(2), Text(position.saturating_sub(1)), need, link)
}
