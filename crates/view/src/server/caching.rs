//! What the kernel may remember, and telling it when that no longer holds. No verdict rests on any of this.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use foldhash::HashMap;
use rustix::fs::{OFlags, Statx};
use rustix::io::Errno;

use super::Server;
use crate::disk::{self, Identity};
use crate::nodes::{Cached, Node, NodeId};
use crate::notifier::{Notice, Notifier};
use crate::watches::{Change, Watches};

/// For how many seconds the kernel keeps what a watch covers.
pub(super) const WATCHED: u64 = 3600;
/// How many requests are answered before anything is watched. Giving up watches takes the kernel milliseconds,
/// which is more than a short command gains from a cache.
const WARM_UP: u64 = 500;
/// In how many folders a name must have been missed before the kernel may remember it as missing.
const PROBED_FOLDERS: u8 = 4;
const MAX_PROBES: usize = 1024;
const MAX_MISSING_IN_FOLDER: usize = 64;

#[derive(Default)]
pub(super) struct Caching {
    pub(super) watches: Watches,
    notifier: Option<Notifier>,
    calls: u64,
    /// For each name that was missed: where last, and in how many folders.
    probes: HashMap<OsString, (NodeId, u8)>,
}

impl Caching {
    pub(super) fn count_call(&mut self) {
        self.calls += 1;
        if self.calls == WARM_UP {
            self.watches.start();
        }
    }

    pub(super) fn finish(&mut self) -> Option<JoinHandle<()>> {
        self.notifier.take().map(Notifier::finish)
    }
}

impl Server {
    /// Watches a folder if it can be, and says whether it is watched. Call it before reading what is to be cached.
    pub(super) fn watch(&mut self, id: NodeId) -> bool {
        let Ok(node) = self.nodes.get(id) else { return false };
        if node.folder.is_none() || node.watch().is_some() {
            return node.watch().is_some();
        }
        if !self.caching.watches.has_room() || !self.volumes.is_local(node.identity.device) {
            return false;
        }
        let opened = self.open_node(id, OFlags::PATH).ok();
        let watch = opened.and_then(|(folder, _)| self.caching.watches.add(id, folder.as_fd()));
        self.nodes.folder_mut(id).is_ok_and(|folder| {
            folder.watch = watch;
            watch.is_some()
        })
    }

    /// For how many seconds the kernel may keep a node's attributes.
    pub(super) fn attributes_last(&self, id: NodeId, node: &Node, status: &Statx) -> u64 {
        let watched = if node.folder.is_some() {
            node.watch().is_some() && self.questions.waiting_at(id).next().is_none()
        } else {
            // A change through another hard link is reported under that link's name.
            let parent = node.parent.and_then(|parent| self.nodes.get(parent).ok());
            status.stx_nlink == 1
                && !self.nodes.has_removed_name(node.identity)
                && parent.and_then(Node::watch).is_some()
        };
        // How a denied file is described depends on who asks.
        if watched && !self.gate.is_unlisted(&node.path) { WATCHED } else { 0 }
    }

    /// Notes that a name is missing from a watched folder, and says whether the kernel may remember that.
    ///
    /// It may for the names that tools look for in every folder, such as `.gitignore`. Any other may be a file
    /// that the host is about to hand over, which must be found the moment that it exists.
    pub(super) fn remember_missing(&mut self, folder: NodeId, name: &OsStr) -> bool {
        let probes = &mut self.caching.probes;
        if probes.len() >= MAX_PROBES {
            probes.retain(|_, (_, folders)| *folders >= PROBED_FOLDERS);
            if probes.len() >= MAX_PROBES / 2 {
                probes.clear();
            }
        }
        let (last, folders) = probes.entry(name.to_owned()).or_default();
        *folders = folders.saturating_add((*last != folder).into());
        *last = folder;
        *folders >= PROBED_FOLDERS
            && self.nodes.folder_mut(folder).is_ok_and(|entries| {
                entries.missing.len() < MAX_MISSING_IN_FOLDER && {
                    entries.missing.insert(name.to_owned());
                    true
                }
            })
    }

    pub(super) fn notify(&mut self, notices: Vec<Notice>) -> Result<(), Errno> {
        let notifier = match self.caching.notifier.take() {
            Some(notifier) => notifier,
            None => Notifier::start(Arc::clone(&self.device))?,
        };
        self.caching.notifier.insert(notifier).send(notices);
        Ok(())
    }

    /// Has the kernel drop what has changed on the host.
    pub(super) fn take_changes(&mut self) {
        let notices = self.changed();
        if !notices.is_empty() {
            // Without a thread to spare, opens still find the current file.
            let _ = self.notify(notices);
        }
    }

    pub(super) fn changed(&mut self) -> Vec<Notice> {
        // One of them may have been moved.
        self.entered.clear();
        let mut notices = Vec::new();
        for change in self.caching.watches.changes() {
            match change {
                Change::Name(folder, name) => self.check_name(folder, name, &mut notices),
                Change::Entry(folder, name) => {
                    notices.extend(self.nodes.child(folder, &name).and_then(|node| self.expire(node)));
                }
                Change::Folder(folder) => notices.extend(self.expire(folder)),
                Change::Unwatched(folder) => {
                    self.check_folder(folder, &mut notices);
                    let _ = self.nodes.folder_mut(folder).map(|folder| folder.watch = None);
                }
                Change::Anything => {
                    let folders: Vec<NodeId> = self.nodes.folders().map(|(id, _)| id).collect();
                    folders.into_iter().for_each(|folder| self.check_folder(folder, &mut notices));
                }
            }
        }
        notices
    }

    fn check_folder(&mut self, id: NodeId, notices: &mut Vec<Notice>) {
        let Ok(folder) = self.nodes.folder_mut(id) else { return };
        let names: Vec<OsString> = folder.children.keys().chain(&folder.missing).cloned().collect();
        names.into_iter().for_each(|name| self.check_name(id, name, notices));
        notices.extend(self.expire(id));
    }

    /// Expires a name only if it leads elsewhere than the kernel thinks. Most events are echoes of the view's own
    /// work, and expiring a folder's name would unmount what is on it and strand the processes that are in it.
    fn check_name(&mut self, folder: NodeId, name: OsString, notices: &mut Vec<Notice>) {
        if let Some(child) = self.nodes.child(folder, &name) {
            let found =
                self.open_node(folder, OFlags::PATH).and_then(|(folder, _)| disk::status_in(folder, &name));
            notices.extend(self.expire(child));
            if found.is_ok_and(|status| {
                self.nodes.get(child).is_ok_and(|node| node.identity == Identity::of(&status))
            }) {
                return;
            }
            self.nodes.unname(folder, &name);
        } else if !self.nodes.folder_mut(folder).is_ok_and(|folder| folder.missing.remove(&name)) {
            return;
        }
        notices.push(Notice::Name { folder, name });
    }

    fn expire(&mut self, id: NodeId) -> Option<Notice> {
        let is_written = self.is_open_for_writing(id);
        let node = self.nodes.get_mut(id).ok()?;
        if node.cached != Cached::Nothing {
            node.cached = Cached::Unknown;
        }
        // The next open drops a closed file's content. A file that is being written inside would lose its cache to
        // each echo; there the kernel drops it when a read finds a new modification time.
        let content = node.folder.is_some() || (!node.handles.is_empty() && !is_written);
        // A needless notice makes the kernel discard the attributes that are on their way, and read from its cache.
        (content || node.is_remembered).then_some(Notice::Node { node: id, parent: node.parent, content })
    }
}
