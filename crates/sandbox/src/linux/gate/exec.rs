//! What a stopped exec asks for, and which program that is.
//!
//! Paths are followed through the layout to the host's own files. Going in through `/proc/PID/root` could lead
//! into a view, and a host that waits on its own view cannot even be killed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use crate::platform::layout::{Content, MOST_LINKS};
use crate::platform::notification::{Notification, errno_of};
use crate::platform::plan::Plan;

/// More than the kernel takes for all arguments together.
const MOST_ARGUMENT_BYTES: usize = 6 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Exec {
    /// The program's path as it was given.
    pub(super) written: PathBuf,
    /// That path from `/`.
    pub(super) absolute: PathBuf,
    /// That path with its links followed.
    pub(super) real: PathBuf,
    /// The name that the program will be told that it has.
    pub(super) own_name: String,
    pub(super) arguments: Vec<String>,
}

impl Exec {
    /// Fails as the kernel would if there is no such program, so that a search of `PATH` goes on unjudged.
    pub(super) fn read(notification: &Notification, finder: &Finder<'_>) -> Result<Self, Errno> {
        let (folder, path, mut next) = match (notification.call, notification.arguments) {
            (libc::SYS_execveat, [folder, path, words, ..]) => (folder as i32, path, words),
            (_, [path, words, ..]) => (libc::AT_FDCWD, path, words),
        };
        let mut memory = notification.memory();
        let written = memory.path(path)?;
        let absolute = match written.as_os_str().is_empty() {
            true if folder == libc::AT_FDCWD => return Err(Errno::NOENT),
            true => PathBuf::from(format!("/proc/self/fd/{folder}")),
            false if written.is_absolute() => written.clone(),
            false => notification.descriptor_path(folder)?.join(&written),
        };
        let real = finder.program_at(&absolute)?;

        let (mut words, mut room) = (Vec::new(), MOST_ARGUMENT_BYTES);
        while next != 0
            && let address @ 1.. = memory.word(next)?
        {
            let word = memory.text(address, room, Errno::TOOBIG)?;
            room = room.checked_sub(word.len() + size_of::<u64>()).ok_or(Errno::TOOBIG)?;
            words.push(word.to_string_lossy().into_owned());
            next = next.wrapping_add(8);
        }
        let mut words = words.into_iter();
        // A login shell has a dash before its name.
        let own_name = base_name(Path::new(words.next().unwrap_or_default().trim_start_matches('-')));
        Ok(Self {
            written,
            absolute: absolute.components().collect(),
            real,
            own_name,
            arguments: words.collect(),
        })
    }

    /// The command line, with the program called `program`.
    pub(super) fn line(&self, program: &str) -> Vec<String> {
        [program.to_owned()].into_iter().chain(self.arguments.iter().cloned()).collect()
    }
}

pub(super) fn base_name(path: &Path) -> String {
    path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().into_owned()
}

/// Looks at the file system as one stopped process sees it.
pub(super) struct Finder<'a> {
    pub(super) plan: &'a Plan,
    pub(super) notification: &'a Notification,
}

/// A path being followed.
struct Walk {
    at: PathBuf,
    links: usize,
    /// Whether a link of `/proc` was followed, which may lead to a file that has no name.
    through_proc: bool,
}

impl Finder<'_> {
    /// The real path of the program at `path`.
    pub(super) fn program_at(&self, path: &Path) -> Result<PathBuf, Errno> {
        let mut walk = Walk { at: PathBuf::from("/"), links: 0, through_proc: false };
        self.follow(&mut walk, path)?;
        let found = self
            .on_host(&walk.at)
            .ok_or(Errno::NOENT)
            .and_then(|path| fs::symlink_metadata(path).map_err(|error| errno_of(&error)));
        match found {
            Ok(found) if found.is_file() && found.permissions().mode() & 0o111 != 0 => Ok(walk.at),
            Ok(_) => Err(Errno::ACCESS),
            Err(_) if walk.through_proc => Ok(walk.at),
            Err(errno) => Err(errno),
        }
    }

    fn follow(&self, walk: &mut Walk, path: &Path) -> Result<(), Errno> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(walk.at.pop()),
                _ => walk.at.push(component),
            }
            if let (Component::Normal(_), Some(target)) = (component, self.link_at(&walk.at)) {
                walk.links += 1;
                if walk.links > MOST_LINKS {
                    return Err(Errno::LOOP);
                }
                walk.through_proc |= walk.at.starts_with("/proc");
                walk.at.pop();
                self.follow(walk, &target)?;
            }
        }
        Ok(())
    }

    fn link_at(&self, path: &Path) -> Option<PathBuf> {
        match self.plan.layout.at(path) {
            Some(Content::Link(target)) => Some(target.clone()),
            Some(_) => None,
            None => fs::read_link(self.on_host(path)?).ok(),
        }
    }

    /// Where the host can look at `path`, whose folders are no links.
    fn on_host(&self, path: &Path) -> Option<PathBuf> {
        if let Ok(own) = path.strip_prefix("/proc/self").or(path.strip_prefix("/proc/thread-self")) {
            return Some(self.notification.in_proc(own));
        }
        match self.plan.layout.cover(path) {
            _ if !self.plan.means.namespaces => Some(path.to_owned()),
            Some((_, Content::Scratch | Content::Processes)) => {
                Some(self.notification.in_proc("root").join(path.strip_prefix("/").ok()?))
            }
            _ => self.plan.layout.on_host(path),
        }
    }
}
