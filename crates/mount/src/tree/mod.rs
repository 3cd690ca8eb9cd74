//! Folders as values.
//!
//! A source, a checkout, what a plan wants and what an image holds are all a [`Node`]. Each folder carries the
//! digest of all that is beneath it and is shared by reference, so comparing two trees, or changing one file
//! in one, costs what differs and not what they hold.

mod compare;
mod dir;
mod flush;
mod hash;
mod links;
mod scan;
mod stamp;
pub(crate) mod store;
mod write;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::compare::pairs;
pub(crate) use self::compare::{Difference, coarse_differences, differences};
pub(crate) use self::dir::{Dir, file_type};
pub(crate) use self::flush::flush;
pub(crate) use self::links::stays_inside;
pub(crate) use self::scan::{Hashing, Scan};
pub(crate) use self::stamp::{Stamp, now, wait_for_tick};
pub(crate) use self::write::{UNREAD, Writer};
use crate::digest::Digest;

/// How deep folders are followed. It bounds both the stack and the open descriptors.
pub(crate) const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    /// While the disk still shows this stamp, a file has this digest and a folder has these names.
    pub(crate) stamp: Stamp,
    /// Where to copy from. `None` means the entry of the same name in the parent's origin.
    #[serde(skip)]
    pub(crate) origin: Option<Arc<Origin>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    File { digest: Digest, size: u64, executable: bool },
    Link(OsString),
    Folder(Arc<Folder>),
    Other(Oddity),
}

/// Something that is never opened or copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Oddity {
    Special,
    Unreadable,
    TooDeep,
    /// A file whose content a crash kept from reaching the disk.
    Torn,
}

#[derive(Debug)]
pub(crate) enum Origin {
    /// A real path.
    Disk(PathBuf),
    Bytes(Vec<u8>),
    /// A folder that exists nowhere yet, whose entries have origins of their own.
    Made,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Folder {
    /// Sorted by name.
    entries: Vec<(OsString, Node)>,
    digest: Digest,
    /// How many things that are not folders lie beneath it, and their size.
    files: u64,
    bytes: u64,
}

impl Oddity {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Special => "a FIFO, socket or device",
            Self::Unreadable => "not readable",
            Self::TooDeep => "more than 100 folders deep",
            Self::Torn => "a file that a crash cut short",
        }
    }
}

impl Kind {
    /// A folder of entries that are already sorted by name.
    pub(crate) fn folder(entries: Vec<(OsString, Node)>) -> Self {
        let mut listing = Vec::with_capacity(entries.len() * 64);
        let (mut files, mut bytes) = (0u64, 0u64);
        for (name, node) in &entries {
            listing.extend_from_slice(name.as_encoded_bytes());
            listing.push(0);
            let (digest, tag) = node.identity();
            listing.extend(digest.as_bytes());
            listing.push(tag);
            files += node.files();
            bytes = bytes.saturating_add(node.bytes());
        }
        Self::Folder(Arc::new(Folder { entries, digest: Digest::of(listing), files, bytes }))
    }
}

impl Node {
    pub(crate) fn new(kind: Kind) -> Self {
        Self { kind, stamp: Stamp::NONE, origin: None }
    }

    pub(crate) fn empty_folder() -> Self {
        Self::new(Kind::folder(Vec::new())).from(Origin::Made)
    }

    pub(crate) fn file(content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        let kind = Kind::File { digest: Digest::of(&content), size: content.len() as u64, executable: false };
        Self::new(kind).from(Origin::Bytes(content))
    }

    pub(crate) fn from(self, origin: Origin) -> Self {
        Self { origin: Some(Arc::new(origin)), ..self }
    }

    fn identity(&self) -> (Digest, u8) {
        match &self.kind {
            Kind::File { digest, executable, .. } => (*digest, if *executable { b'x' } else { b'f' }),
            Kind::Link(target) => (Digest::of(target.as_encoded_bytes()), b'l'),
            Kind::Folder(folder) => (folder.digest, b'd'),
            Kind::Other(oddity) => (Digest::of(oddity.reason()), b'o'),
        }
    }

    /// Covers names, content, run bits and link targets, and no times.
    pub(crate) fn digest(&self) -> Digest {
        let (content, tag) = self.identity();
        Digest::new(blake3::Hasher::new().update(content.as_bytes()).update(&[tag]).finalize())
    }

    pub(crate) fn same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// Whether a scan found this as the earlier tree has it, stamps and all.
    pub(crate) fn is_unchanged_from(&self, earlier: &Self) -> bool {
        self.stamp == earlier.stamp
            && match (&self.kind, &earlier.kind) {
                (Kind::Folder(left), Kind::Folder(right)) => Arc::ptr_eq(left, right),
                _ => self.same(earlier),
            }
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder(_))
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File { .. })
    }

    pub(crate) fn files(&self) -> u64 {
        if let Kind::Folder(folder) = &self.kind { folder.files } else { 1 }
    }

    pub(crate) fn bytes(&self) -> u64 {
        match &self.kind {
            Kind::File { size, .. } => *size,
            Kind::Folder(folder) => folder.bytes,
            Kind::Link(_) | Kind::Other(_) => 0,
        }
    }

    /// A folder's entries, by name; none for anything else.
    pub(crate) fn entries(&self) -> &[(OsString, Node)] {
        if let Kind::Folder(folder) = &self.kind { &folder.entries } else { &[] }
    }

    pub(crate) fn child(&self, name: &OsStr) -> Option<&Self> {
        let entries = self.entries();
        let place = entries.binary_search_by(|(other, _)| other.as_os_str().cmp(name)).ok()?;
        entries.get(place).map(|(_, node)| node)
    }

    pub(crate) fn get(&self, path: impl AsRef<Path>) -> Option<&Self> {
        path.as_ref().iter().try_fold(self, Self::child)
    }

    /// The node at `path`, knowing its origin without its parents.
    pub(crate) fn extract(&self, path: &Path) -> Option<Self> {
        path.iter().try_fold(self.clone(), |parent, name| Some(parent.child(name)?.adrift(&parent, name)))
    }

    fn adrift(&self, parent: &Self, name: &OsStr) -> Self {
        match (&self.origin, parent.origin.as_deref()) {
            (None, Some(Origin::Disk(folder))) => self.clone().from(Origin::Disk(folder.join(name))),
            _ => self.clone(),
        }
    }

    fn with_entries(&self, entries: Vec<(OsString, Node)>) -> Self {
        Self { kind: Kind::folder(entries), stamp: Stamp::NONE, origin: self.origin.clone() }
    }

    /// This tree with each path set to its node, or removed for `None`. Folders are made on the way, in the place
    /// of whatever else is there. Edits beneath an edited path apply to its new node.
    pub(crate) fn edited(&self, edits: impl IntoIterator<Item = (PathBuf, Option<Node>)>) -> Self {
        let edits: Vec<_> = edits.into_iter().collect();
        let mut borrowed: Vec<_> = edits.iter().map(|(path, node)| (path.iter(), node.as_ref())).collect();
        borrowed.sort_by(|left, right| left.0.as_path().cmp(right.0.as_path()));
        edit(Some(self), &mut borrowed).unwrap_or_else(Self::empty_folder)
    }

    /// The union of two trees, in which this one wins wherever they are not both folders.
    pub(crate) fn over(&self, below: &Self) -> Self {
        if !self.is_folder() || !below.is_folder() {
            return self.clone();
        }
        let merged = pairs(Some(self), Some(below)).into_iter().filter_map(|(name, near, far)| {
            let far = far.map(|far| far.adrift(below, name));
            let node = match (near, far) {
                (Some(near), Some(far)) => Some(near.over(&far)),
                (near, far) => near.cloned().or(far),
            };
            Some((name.to_owned(), node?))
        });
        self.with_entries(merged.collect())
    }

    /// This tree, with the stamps of `seen` wherever the two hold the same.
    pub(crate) fn stamped_like(&self, seen: Option<&Self>) -> Self {
        match seen {
            Some(seen) if seen.same(self) => seen.clone(),
            Some(seen) if self.is_folder() => {
                let stamp =
                    |(name, node): &(OsString, Node)| (name.clone(), node.stamped_like(seen.child(name)));
                self.with_entries(self.entries().iter().map(stamp).collect())
            }
            _ => Self { stamp: Stamp::NONE, ..self.clone() },
        }
    }

    /// The things beneath this node that are not folders and that `keep` accepts, in their folders.
    pub(crate) fn filtered(&self, keep: &mut impl FnMut(&Path, &Self) -> bool) -> Self {
        fn filter(folder: &Node, path: &Path, keep: &mut impl FnMut(&Path, &Node) -> bool) -> Node {
            let kept = folder.entries().iter().filter_map(|(name, node)| {
                let kept = match node.is_folder() {
                    true => Some(filter(node, &path.join(name), keep)).filter(|folder| folder.files() > 0),
                    false => keep(&path.join(name), node).then(|| node.clone()),
                };
                Some((name.clone(), kept?))
            });
            folder.with_entries(kept.collect())
        }
        filter(self, Path::new(""), keep)
    }

    /// This node if it is not a folder, or else all such beneath it, given that it is at `path`.
    pub(crate) fn leaves(&self, path: &Path) -> Vec<(PathBuf, &Self)> {
        match self.is_folder() {
            true => self.entries().iter().flat_map(|(name, node)| node.leaves(&path.join(name))).collect(),
            false => vec![(path.to_owned(), self)],
        }
    }

    /// Visits everything beneath this node, parents first. A folder is entered if `visit` returns true.
    pub(crate) fn walk(&self, visit: &mut impl FnMut(&Path, &Self) -> bool) {
        self.walk_from(&mut PathBuf::new(), visit);
    }

    fn walk_from(&self, path: &mut PathBuf, visit: &mut impl FnMut(&Path, &Self) -> bool) {
        for (name, node) in self.entries() {
            path.push(name);
            if visit(path, node) {
                node.walk_from(path, visit);
            }
            path.pop();
        }
    }
}

/// Applies edits that are sorted by what is left of their paths.
fn edit(node: Option<&Node>, mut edits: &mut [(std::path::Iter<'_>, Option<&Node>)]) -> Option<Node> {
    let mut node = node;
    while let Some((_, replacement)) = edits.first().filter(|(rest, _)| rest.clone().next().is_none()) {
        node = *replacement;
        edits = edits.get_mut(1..).unwrap_or_default();
    }
    if edits.is_empty() {
        return node.cloned();
    }
    let folder = node.filter(|node| node.is_folder()).cloned().unwrap_or_else(Node::empty_folder);
    let mut entries = Vec::with_capacity(folder.entries().len() + 1);
    let mut old = folder.entries().iter().peekable();
    for group in edits.chunk_by_mut(|left, right| left.0.clone().next() == right.0.clone().next()) {
        let name = group.iter_mut().fold(None, |_, (rest, _)| rest.next())?;
        entries.extend(std::iter::from_fn(|| old.next_if(|(other, _)| other.as_os_str() < name)).cloned());
        let child = old.next_if(|(other, _)| other == name).map(|(_, child)| child);
        entries.extend(edit(child, group).map(|child| (name.to_owned(), child)));
    }
    entries.extend(old.cloned());
    Some(folder.with_entries(entries))
}
