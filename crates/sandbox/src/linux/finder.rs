//! Follows a path as a stopped process would, to learn which file it means.
//!
//! Paths are followed through the layout to the host's own files. The kernel keeps the host out of the views and the
//! root that it serves, or it could come to wait for itself.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags};
use rustix::io::Errno;

use crate::platform::caller::{Caller, errno_of};
use crate::platform::layout::{Content, MOST_LINKS, locate};
use crate::platform::plan::Plan;

/// Where the host can look at a part of the sandbox's file system.
#[derive(Debug)]
enum Place {
    /// It `is_open` if the mounts refuse nothing there.
    Host {
        source: PathBuf,
        is_open: bool,
    },
    /// In the folder of this number, in the file system that holds the private folders.
    Private(usize),
    Processes,
    /// In the process's own folder of `/proc`.
    OwnProcess,
    Link(PathBuf),
    /// Nowhere; it holds no program.
    Bare,
}

/// The layout, indexed by the bytes of each path, since it is consulted several times for every exec.
#[derive(Debug)]
pub(super) struct Places {
    index: HashMap<OsString, Place>,
    private: OnceLock<OwnedFd>,
    processes: OnceLock<OwnedFd>,
}

impl Places {
    pub(super) fn new(plan: &Plan) -> Self {
        let place = |number, content: &Content| match content {
            Content::Link(target) => Place::Link(target.clone()),
            Content::Scratch => Place::Private(number),
            Content::Processes => Place::Processes,
            Content::Bind(bind) => Place::Host { source: bind.source.clone(), is_open: bind.is_writable },
            Content::View(view) => Place::Host { source: view.source.clone(), is_open: true },
            _ => Place::Bare,
        };
        let entries = plan.layout.entries.iter().enumerate();
        let mut index: HashMap<OsString, _> = match plan.means.namespaces {
            true => entries.map(|(number, (path, content))| (path.into(), place(number, content))).collect(),
            false => [(OsString::new(), Place::Host { source: "/".into(), is_open: false })].into(),
        };
        index.extend(["/proc/self", "/proc/thread-self"].map(|path| (path.into(), Place::OwnProcess)));
        Self { index, private: OnceLock::new(), processes: OnceLock::new() }
    }

    pub(super) fn set_private(&self, folder: OwnedFd) {
        let _ = self.private.set(folder);
    }

    pub(super) fn set_processes(&self, folder: OwnedFd) {
        let _ = self.processes.set(folder);
    }

    /// Where the host sees the sandbox's `/proc`.
    pub(super) fn processes(&self) -> Option<PathBuf> {
        self.processes.get().map(path_of)
    }

    /// The place that a normal, absolute path is in, and the rest of the path.
    fn of<'a>(&self, path: &'a Path) -> (&Place, &'a Path) {
        let path = path.as_os_str().as_bytes();
        let mut ends = (0..=path.len()).rev().filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        let found = ends.find_map(|end| Some((self.index.get(OsStr::from_bytes(path.get(..end)?))?, end)));
        let (place, end) = found.unwrap_or((&Place::Bare, 0));
        (place, Path::new(OsStr::from_bytes(path.get(end + 1..).unwrap_or_default())))
    }
}

fn path_of(held: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", held.as_raw_fd()).into()
}

pub(super) struct Finder<'a> {
    pub(super) places: &'a Places,
    pub(super) caller: &'a Caller,
}

enum Seen {
    Link(PathBuf),
    Program,
    /// Anything else, with what an exec of it would say.
    Other(Errno),
}

/// A path being followed.
#[derive(Default)]
struct Walk {
    at: PathBuf,
    links: usize,
    /// The last link of `/proc` that was followed. It may lead to a file that has no name, or none inside.
    through_proc: Option<PathBuf>,
}

impl Finder<'_> {
    /// The real path of the program at the absolute `path`.
    pub(super) fn program_at(&self, path: &Path) -> Result<PathBuf, Errno> {
        let mut walk = Walk::default();
        match self.follow(&mut walk, path) {
            Ok(()) => Ok(walk.at),
            Err(Errno::NOENT) if walk.through_proc.is_some() => Ok(walk.at),
            Err(errno) => Err(errno),
        }
    }

    /// The absolute `path` with its links followed, as far as it exists. `None` if it is a way back to a descriptor
    /// that no mount restricts, as `/dev/stdout` is.
    pub(super) fn resolve(&self, path: &Path, follows_link: bool) -> Option<PathBuf> {
        let mut walk = Walk::default();
        let last = path.file_name().filter(|_| !follows_link);
        let _ = self.follow(&mut walk, last.and(path.parent()).unwrap_or(path));
        walk.at.extend(last);
        let descriptor =
            walk.through_proc.filter(|link| link.parent().is_some_and(|folder| folder.ends_with("fd")));
        descriptor
            .and_then(|link| self.on_host(&link))
            .is_none_or(|link| is_read_only(&link))
            .then_some(walk.at)
    }

    /// Removes the link at a resolved path, if `is_meant` says so of its target.
    pub(super) fn remove_link(&self, path: &Path, is_meant: impl FnOnce(&Path) -> bool) -> Option<()> {
        let (top, rest) = (
            self.on_host(path.ancestors().nth(self.places.of(path).1.iter().count())?)?,
            self.places.of(path).1,
        );
        // The command may be putting links in the way, to have one of the host's removed.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let top = rustix::fs::open(top, flags, Mode::empty()).ok()?;
        let parent = Path::new(".").join(rest.parent()?);
        let folder =
            rustix::fs::openat2(top, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
        let link = path_of(&folder).join(rest.file_name()?);
        is_meant(&fs::read_link(&link).ok()?).then(|| drop(fs::remove_file(link)))
    }

    /// Whether an absolute path lies in a writable bind or a view and has no link on it, which one call can tell.
    pub(super) fn is_plainly_open(&self, path: &Path) -> bool {
        let (Place::Host { source, is_open: true }, rest) = self.places.of(path) else { return false };
        let mut names = rest.as_os_str().as_bytes().split(|&byte| byte == b'/');
        names.all(|name| !matches!(name, b"" | b"." | b".."))
            && locate(&source.join(rest)).err() != Some(Errno::LOOP)
    }

    /// Whether there is anything at a resolved path.
    pub(super) fn exists(&self, path: &Path) -> bool {
        !matches!(self.look(path), Seen::Other(Errno::NOENT))
    }

    /// Succeeds if the walk ends at a program.
    fn follow(&self, walk: &mut Walk, path: &Path) -> Result<(), Errno> {
        let mut outcome = Err(Errno::ACCESS);
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(walk.at.pop()),
                _ => walk.at.push(component),
            }
            outcome = match matches!(component, Component::Normal(_)).then(|| self.look(&walk.at)) {
                Some(Seen::Link(_)) if walk.links == MOST_LINKS => return Err(Errno::LOOP),
                Some(Seen::Link(target)) => {
                    walk.links += 1;
                    if walk.at.starts_with("/proc") {
                        walk.through_proc = Some(walk.at.clone());
                    }
                    walk.at.pop();
                    self.follow(walk, &target)
                }
                Some(Seen::Program) => Ok(()),
                Some(Seen::Other(errno)) => Err(errno),
                None => Err(Errno::ACCESS),
            };
        }
        outcome
    }

    /// Where the host can look at a resolved path.
    pub(super) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let (place, rest) = self.places.of(path);
        Some(match place {
            Place::Link(_) | Place::Bare => return None,
            Place::Host { source, .. } if rest.as_os_str().is_empty() => source.clone(),
            Place::Host { source, .. } => source.join(rest),
            Place::OwnProcess => self.caller.in_proc(rest),
            Place::Processes => self.places.processes()?.join(rest),
            Place::Private(number) => path_of(self.places.private.get()?).join(number.to_string()).join(rest),
        })
    }

    /// What is at `path`, whose folders are no links.
    fn look(&self, path: &Path) -> Seen {
        let Some(on_host) = self.on_host(path) else {
            return match self.places.of(path) {
                (Place::Link(target), _) => Seen::Link(target.clone()),
                _ => Seen::Other(Errno::NOENT),
            };
        };
        let seen = fs::symlink_metadata(&on_host).and_then(|found| match found {
            _ if found.is_symlink() => fs::read_link(&on_host).map(Seen::Link),
            _ if found.is_file() && found.permissions().mode() & 0o111 != 0 => Ok(Seen::Program),
            _ => Ok(Seen::Other(Errno::ACCESS)),
        });
        seen.unwrap_or_else(|error| Seen::Other(errno_of(&error)))
    }
}

/// Whether a path leads into a read-only mount.
pub(super) fn is_read_only(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY))
}
