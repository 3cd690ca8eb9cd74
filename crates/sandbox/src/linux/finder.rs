//! Follows a path as a stopped process would, to learn which file it means.
//!
//! Paths are followed through the layout to the host's own files. Going in through `/proc/PID/root` could lead
//! into a view, and a host that waits on its own view cannot even be killed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use crate::platform::layout::{Content, MOST_LINKS, locate};
use crate::platform::notification::{Notification, errno_of};
use crate::platform::plan::Plan;

/// Where the host can look at a part of the sandbox's file system.
#[derive(Debug)]
enum Place {
    /// It `is_open` if the mounts refuse nothing there.
    Host {
        source: PathBuf,
        is_open: bool,
    },
    /// Only through the process's root: a private file system.
    Private,
    /// In the process's own folder of `/proc`.
    OwnProcess,
    Link(PathBuf),
    /// Nowhere; it holds no program.
    Bare,
}

/// The layout, indexed by the bytes of each path, since it is consulted several times for every exec.
#[derive(Debug)]
pub(super) struct Places(HashMap<OsString, Place>);

impl Places {
    pub(super) fn new(plan: &Plan) -> Self {
        let place = |content: &Content| match content {
            Content::Link(target) => Place::Link(target.clone()),
            Content::Scratch | Content::Processes => Place::Private,
            Content::Bind(bind) => Place::Host { source: bind.source.clone(), is_open: bind.is_writable },
            Content::View(view) => Place::Host { source: view.source.clone(), is_open: true },
            _ => Place::Bare,
        };
        let mut places: HashMap<OsString, _> = match plan.means.namespaces {
            true => plan.layout.entries.iter().map(|(path, content)| (path.into(), place(content))).collect(),
            false => [(OsString::new(), Place::Host { source: "/".into(), is_open: false })].into(),
        };
        places.extend(["/proc/self", "/proc/thread-self"].map(|path| (path.into(), Place::OwnProcess)));
        Self(places)
    }

    /// The place that a normal, absolute path is in, and the rest of the path.
    fn of<'a>(&self, path: &'a Path) -> (&Place, &'a Path) {
        let path = path.as_os_str().as_bytes();
        let mut ends = (0..=path.len()).rev().filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        let found = ends.find_map(|end| Some((self.0.get(OsStr::from_bytes(path.get(..end)?))?, end)));
        let (place, end) = found.unwrap_or((&Place::Bare, 0));
        (place, Path::new(OsStr::from_bytes(path.get(end + 1..).unwrap_or_default())))
    }
}

pub(super) struct Finder<'a> {
    pub(super) places: &'a Places,
    pub(super) notification: &'a Notification,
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
    /// Whether a link of `/proc` was followed, which may lead to a file that has no name.
    through_proc: bool,
}

impl Finder<'_> {
    /// The real path of the program at the absolute `path`.
    pub(super) fn program_at(&self, path: &Path) -> Result<PathBuf, Errno> {
        let mut walk = Walk::default();
        match self.follow(&mut walk, path) {
            Ok(()) => Ok(walk.at),
            Err(Errno::NOENT) if walk.through_proc => Ok(walk.at),
            Err(errno) => Err(errno),
        }
    }

    /// The absolute `path` with its links followed, as far as it exists.
    pub(super) fn resolve(&self, path: &Path, follows_link: bool) -> PathBuf {
        let mut walk = Walk::default();
        let last = path.file_name().filter(|_| !follows_link);
        let _ = self.follow(&mut walk, last.and(path.parent()).unwrap_or(path));
        walk.at.extend(last);
        walk.at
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
                    walk.through_proc |= walk.at.starts_with("/proc");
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
            Place::OwnProcess => self.notification.in_proc(rest),
            Place::Private => self.notification.in_proc("root").join(path.strip_prefix("/").unwrap_or(path)),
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
