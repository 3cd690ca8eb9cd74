//! Watches on the host's folders, which are what allows the kernel to cache them.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use foldhash::{HashMap, HashSet};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::disk;
use crate::nodes::NodeId;

/// The most watches of one view, however many the system allows.
const MAX_WATCHES: usize = 65_536;
/// The most events taken at once; the kernel's own queue holds as many by default.
const MAX_EVENTS: usize = 16_384;

/// Something that happened on the host's side, or that the view did there.
#[derive(Debug, Eq, Hash, PartialEq)]
pub(crate) enum Change {
    /// A name in a folder came or went.
    Name(NodeId, OsString),
    /// The content or attributes of an entry of a folder.
    Entry(NodeId, OsString),
    /// A folder's own listing or attributes.
    Folder(NodeId),
    /// A folder is no longer watched.
    Unwatched(NodeId),
    /// Events were lost.
    Anything,
}

#[derive(Default)]
pub(crate) struct Watches {
    inotify: Option<OwnedFd>,
    limit: usize,
    /// A folder that was moved, or is mounted twice, is more than one node.
    folders: HashMap<i32, Vec<NodeId>>,
}

impl Watches {
    /// Makes watches available, if the system allows it.
    pub(crate) fn start(&mut self) {
        // The allowance is the user's, shared with editors and other views: leave them three quarters.
        let allowance = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
        let allowance: usize = allowance.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(8192);
        self.limit = MAX_WATCHES.min(allowance / 4);
        self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
    }

    /// Readable when there are changes.
    pub(crate) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    pub(crate) fn has_room(&self) -> bool {
        self.inotify.is_some() && self.folders.len() < self.limit
    }

    pub(crate) fn add(&mut self, node: NodeId, folder: BorrowedFd<'_>) -> Option<i32> {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        // Writing through a map raises no event until the file is closed.
        let edits = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let watch = inotify::add_watch(self.descriptor()?, disk::alias(folder), names | edits).ok()?;
        self.folders.entry(watch).or_default().push(node);
        Some(watch)
    }

    pub(crate) fn remove(&mut self, node: NodeId, watch: i32) {
        let Some((nodes, inotify)) = self.folders.get_mut(&watch).zip(self.inotify.as_ref()) else { return };
        nodes.retain(|&other| other != node);
        if nodes.is_empty() {
            let _ = inotify::remove_watch(inotify, watch);
            self.folders.remove(&watch);
        }
    }

    /// What has changed since the last call.
    pub(crate) fn changes(&mut self) -> HashSet<Change> {
        let mut changes = HashSet::default();
        let Some(inotify) = &self.inotify else { return changes };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        for count in 0.. {
            if count >= MAX_EVENTS && reader.is_buffer_empty() {
                break;
            }
            let Ok(event) = reader.next() else { break };
            let kind = event.events();
            if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                changes.insert(Change::Anything);
            } else if kind.contains(ReadFlags::IGNORED) {
                changes.extend(self.folders.remove(&event.wd()).into_iter().flatten().map(Change::Unwatched));
            }
            let renames = ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO;
            for &folder in self.folders.get(&event.wd()).into_iter().flatten() {
                match event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned()) {
                    Some(name) if kind.intersects(renames) => {
                        changes.extend([Change::Name(folder, name), Change::Folder(folder)]);
                    }
                    Some(name) => changes.extend([Change::Entry(folder, name)]),
                    None => changes.extend([Change::Folder(folder)]),
                }
            }
        }
        changes
    }
}
