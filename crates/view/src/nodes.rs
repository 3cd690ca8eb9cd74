//! The names that the kernel knows. A node is a name, not a file: two hard links are two nodes, each with its
//! own verdict.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rustix::fs::{FileType, Statx};
use rustix::io::Errno;

use crate::disk::{Identity, Stamp};

/// Never used twice.
pub(crate) type NodeId = u64;
pub(crate) const ROOT: NodeId = 1;

pub(crate) struct Node {
    /// As the policy spells it. A node that has lost its name keeps its last path.
    pub(crate) path: Arc<Path>,
    /// The folder in which it has its name.
    pub(crate) parent: Option<NodeId>,
    /// It lost its name to a request from inside, so the kernel no longer finds it by that name.
    pub(crate) was_removed: bool,
    pub(crate) identity: Identity,
    /// The file as it was last described to the kernel.
    pub(crate) described: Stamp,
    /// The kernel may remember that description.
    pub(crate) is_remembered: bool,
    pub(crate) cached: Cached,
    /// Its content was put in that cache at its first open, and has not been dropped since.
    pub(crate) was_sent_whole: bool,
    pub(crate) handles: Vec<u64>,
    pub(crate) folder: Option<Box<Folder>>,
    /// How many references the kernel holds.
    lookups: u64,
}

/// What the kernel's cache holds of a file's content.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Cached {
    Nothing,
    AsOf(Stamp),
    Unknown,
}

impl Cached {
    /// The cache as it is once it has been filled from a file with this stamp.
    pub(crate) fn as_of(stamp: Stamp) -> Self {
        if stamp.is_settled() { Self::AsOf(stamp) } else { Self::Unknown }
    }
}

#[derive(Default)]
pub(crate) struct Folder {
    pub(crate) children: HashMap<OsString, NodeId>,
    /// The names that the kernel remembers as missing.
    pub(crate) missing: HashSet<OsString>,
    pub(crate) watch: Option<i32>,
    /// Whether its file system tells `a` from `A`, once that is known.
    pub(crate) heeds_case: Option<bool>,
    /// An approver let a listing of it begin.
    pub(crate) listing_approved: bool,
}

impl Node {
    fn new(path: Arc<Path>, parent: Option<NodeId>, status: &Statx) -> Box<Self> {
        let identity = Identity::of(status);
        let folder = (identity.kind() == FileType::Directory).then(Box::default);
        let (described, cached) = (Stamp::of(status), Cached::Nothing);
        Box::new(Self {
            path,
            parent,
            was_removed: false,
            identity,
            described,
            is_remembered: false,

            cached,
            was_sent_whole: false,
            handles: Vec::new(),
            folder,
            lookups: 1,
        })
    }

    pub(crate) fn watch(&self) -> Option<i32> {
        self.folder.as_ref()?.watch
    }
}

pub(crate) struct Nodes {
    /// Boxed, or each growth of the table would copy them all to fresh pages.
    nodes: HashMap<NodeId, Box<Node>>,
    last: NodeId,
    /// The nodes that were removed from inside, and that the kernel still knows.
    removed: BTreeSet<(Identity, NodeId)>,
}

impl Nodes {
    pub(crate) fn new(path: &Path, root: &Statx) -> Self {
        Self {
            nodes: [(ROOT, Node::new(path.into(), None, root))].into_iter().collect(),
            last: ROOT,
            removed: BTreeSet::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn get(&self, id: NodeId) -> Result<&Node, Errno> {
        Ok(self.nodes.get(&id).ok_or(Errno::STALE)?)
    }

    pub(crate) fn get_mut(&mut self, id: NodeId) -> Result<&mut Node, Errno> {
        Ok(self.nodes.get_mut(&id).ok_or(Errno::STALE)?)
    }

    pub(crate) fn folder_mut(&mut self, id: NodeId) -> Result<&mut Folder, Errno> {
        self.get_mut(id)?.folder.as_deref_mut().ok_or(Errno::NOTDIR)
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = (NodeId, &Folder)> {
        self.nodes.iter().filter_map(|(&id, node)| Some((id, node.folder.as_deref()?)))
    }

    pub(crate) fn child(&self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        self.nodes.get(&folder)?.folder.as_ref()?.children.get(name).copied()
    }

    /// Counts one more reference to the node of a name, which is a new node if the name leads to another file.
    pub(crate) fn look_up(&mut self, folder: NodeId, name: &OsStr, path: &Path, status: &Statx) -> NodeId {
        if let Some(id) = self.child(folder, name)
            && let Some(node) = self.nodes.get_mut(&id).filter(|node| node.identity == Identity::of(status))
        {
            node.lookups += 1;
            return id;
        }
        self.last += 1;
        self.nodes.insert(self.last, Node::new(path.into(), Some(folder), status));
        self.name(self.last, folder, name);
        self.last
    }

    /// Takes a name from the node that has it.
    pub(crate) fn unname(&mut self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        let id = self.folder_mut(folder).ok()?.children.remove(name)?;
        self.nodes.get_mut(&id)?.parent = None;
        Some(id)
    }

    /// The same, for a name that was removed from inside.
    pub(crate) fn remove(&mut self, folder: NodeId, name: &OsStr) {
        if let Some(id) = self.unname(folder, name)
            && let Some(node) = self.nodes.get_mut(&id)
        {
            node.was_removed = true;
            self.removed.insert((node.identity, id));
        }
    }

    /// Whether a file may still be open under a name that was removed.
    pub(crate) fn has_removed_name(&self, file: Identity) -> bool {
        self.removed.range((file, NodeId::MIN)..=(file, NodeId::MAX)).next().is_some()
    }

    /// Gives a node that has no name a new one, and all beneath it their new paths.
    pub(crate) fn rename(&mut self, id: NodeId, folder: NodeId, name: &OsStr, path: &Path) {
        self.name(id, folder, name);
        let mut pending = vec![(id, path.to_owned())];
        while let Some((id, path)) = pending.pop() {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            let children = node.folder.iter().flat_map(|folder| &folder.children);
            pending.extend(children.map(|(name, &child)| (child, path.join(name))));
            node.path = path.into();
        }
    }

    fn name(&mut self, id: NodeId, folder: NodeId, name: &OsStr) {
        self.unname(folder, name);
        if let Ok(entries) = self.folder_mut(folder) {
            entries.missing.remove(name);
            entries.children.insert(name.to_owned(), id);
        }
        if let Ok(node) = self.get_mut(id) {
            node.parent = Some(folder);
        }
    }

    /// Counts references that the kernel has given up, and returns the node if they were its last.
    pub(crate) fn forget(&mut self, id: NodeId, lookups: u64) -> Option<Box<Node>> {
        let node = self.nodes.get_mut(&id).filter(|_| id != ROOT)?;
        node.lookups = node.lookups.saturating_sub(lookups);
        if node.lookups > 0 {
            return None;
        }
        let node = self.nodes.remove(&id)?;
        self.removed.remove(&(node.identity, id));
        if let Some((folder, name)) = node.parent.zip(node.path.file_name()) {
            self.unname(folder, name);
        }
        Some(node)
    }
}
