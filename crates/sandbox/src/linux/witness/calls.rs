//! The calls that name paths, and what each needs of them.

use std::path::PathBuf;

use crate::platform::metadata::SYS_FCHMODAT2;
use crate::platform::notification::Notification;

/// The C library's binding lacks it on AArch64.
const SYS_RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const SYS_TRUNCATE: i64 = if cfg!(target_arch = "x86_64") { 76 } else { 45 };
const SYS_NEWFSTATAT: i64 = if cfg!(target_arch = "x86_64") { 262 } else { 79 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Look,
    /// Of a file that exists.
    Change,
    /// Of a name that is free.
    Make,
    MakeOrChange,
}

pub(super) struct Attempt {
    /// From `/`, as seen inside.
    pub(super) path: PathBuf,
    pub(super) follows_link: bool,
    pub(super) need: Need,
}

/// Which arguments of a call are one path: the folder that it starts at, if that is not the current one, and its text.
#[derive(Clone, Copy)]
pub(in crate::platform) struct Name(Option<usize>, usize, Need, Link);

/// Whether a link at the end of the path is followed.
#[derive(Clone, Copy)]
enum Link {
    Followed,
    Kept,
    /// Kept if this argument has `AT_SYMLINK_NOFOLLOW`.
    By(usize),
}

use Link::{By, Followed, Kept};
use Need::{Change, Look, Make, MakeOrChange};

/// The calls that open a file, and which argument holds their flags. The path is the one before.
pub(in crate::platform) const OPENS: &[(i64, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

const MOVE_AT: &[Name] = &[Name(Some(0), 1, Change, Kept), Name(Some(2), 3, MakeOrChange, Kept)];

pub(in crate::platform) const CHANGES: &[(i64, &[Name])] = &[
    (libc::SYS_mkdirat, &[Name(Some(0), 1, Make, Kept)]),
    (libc::SYS_mknodat, &[Name(Some(0), 1, Make, Kept)]),
    (libc::SYS_symlinkat, &[Name(Some(1), 2, Make, Kept)]),
    (libc::SYS_linkat, &[Name(Some(2), 3, Make, Kept)]),
    (libc::SYS_unlinkat, &[Name(Some(0), 1, Change, Kept)]),
    (SYS_RENAMEAT, MOVE_AT),
    (libc::SYS_renameat2, MOVE_AT),
    (SYS_TRUNCATE, &[Name(None, 0, Change, Followed)]),
    (libc::SYS_fchmodat, &[Name(Some(0), 1, Change, Followed)]),
    (SYS_FCHMODAT2, &[Name(Some(0), 1, Change, By(3))]),
    (libc::SYS_fchownat, &[Name(Some(0), 1, Change, By(4))]),
    (libc::SYS_utimensat, &[Name(Some(0), 1, Change, By(3))]),
    (libc::SYS_setxattr, &[Name(None, 0, Change, Followed)]),
    (libc::SYS_lsetxattr, &[Name(None, 0, Change, Kept)]),
    (libc::SYS_removexattr, &[Name(None, 0, Change, Followed)]),
    (libc::SYS_lremovexattr, &[Name(None, 0, Change, Kept)]),
    // Its flags are in memory, where the filter cannot see them.
    (libc::SYS_openat2, &[]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, &[Name(None, 0, MakeOrChange, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, &[Name(None, 0, Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, &[Name(None, 1, Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, &[Name(None, 1, Make, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, &[Name(None, 0, Change, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, &[Name(None, 0, Change, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, &[Name(None, 0, Change, Kept), Name(None, 1, MakeOrChange, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, &[Name(None, 0, Change, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, &[Name(None, 0, Change, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, &[Name(None, 0, Change, Kept)]),
];

pub(in crate::platform) const LOOKS: &[(i64, &[Name])] = &[
    (SYS_NEWFSTATAT, &[Name(Some(0), 1, Look, By(3))]),
    (libc::SYS_statx, &[Name(Some(0), 1, Look, By(2))]),
    (libc::SYS_faccessat, &[Name(Some(0), 1, Look, Followed)]),
    (libc::SYS_faccessat2, &[Name(Some(0), 1, Look, By(3))]),
    (libc::SYS_chdir, &[Name(None, 0, Look, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, &[Name(None, 0, Look, Followed)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, &[Name(None, 0, Look, Kept)]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, &[Name(None, 0, Look, Followed)]),
];

/// The paths that a stopped call names; none that cannot be read.
pub(super) fn attempts(notification: &Notification) -> impl Iterator<Item = Attempt> {
    let argument = |index: usize| notification.arguments.get(index).copied().unwrap_or(0);
    let listed = CHANGES.iter().chain(LOOKS).find(|(call, _)| *call == notification.call);
    let opened = OPENS.iter().find(|(call, _)| *call == notification.call);
    let mut memory = notification.memory();
    let opened = match notification.call {
        libc::SYS_openat2 => memory.word(argument(2)).ok().map(|flags| opened_name(2, flags as i32)),
        _ => opened.map(|&(_, flags)| opened_name(flags, argument(flags) as i32)),
    };
    listed.into_iter().flat_map(|(_, names)| names.iter().copied()).chain(opened).filter_map(move |name| {
        let Name(folder, text, need, link) = name;
        let path = memory.path(argument(text)).ok().filter(|path| !path.as_os_str().is_empty())?;
        let folder = folder.map_or(libc::AT_FDCWD, |index| argument(index) as i32);
        let path =
            if path.is_absolute() { path } else { notification.descriptor_path(folder).ok()?.join(path) };
        let follows_link = match link {
            Followed => true,
            Kept => false,
            By(flags) => argument(flags) as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        Some(Attempt { path, follows_link, need })
    })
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
    Name(position.checked_sub(2), position.saturating_sub(1), need, link)
}
