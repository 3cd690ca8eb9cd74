//! All of a layer's path patterns as one trie of segments.
//!
//! A path is read once, whatever the number of rules. Literal edges are in one hash table; wildcard edges are
//! found by their literal start and end; a `**` is a node that stays active once it is reached.

use camino::Utf8PathBuf;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::filter::Filter;
use super::matched::Matched;
use super::name::{Name, hash};
use super::pattern::{NameTest, Pattern, Segment, Start};
use super::wilds::{Sieve, Wilds};
use crate::lists::Mark;

pub(super) type NodeId = u32;

/// The node for `/`.
pub(super) const TOP: NodeId = 0;
/// The node that any-depth patterns start from.
pub(super) const ANY_DEPTH: NodeId = 1;

/// A pattern that ends at a node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ending {
    pub(super) mark: Mark,
    pub(super) beneath: bool,
}

/// A node, with what its literal edges are hashed by. That follows from the names that lead to it, so the
/// lookups for a path's names do not have to wait for one another.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub(super) id: NodeId,
    seed: u64,
}

#[derive(Debug, Default)]
pub(super) struct Node {
    seed: u64,
    /// Where its wildcard edges are in [`Index::wilds`].
    wild: Option<u32>,
    pub(super) sieve: Sieve,
    pub(super) deep: Option<NodeId>,
    pub(super) endings: SmallVec<[Ending; 1]>,
    /// What its endings match of the very path that leads here.
    pub(super) matched: Matched,
    /// What it matches of the paths beneath that one.
    pub(super) matched_beneath: Matched,
    /// The slots of the patterns that go on by a literal edge.
    pub(super) ahead_by_name: u16,
    /// The slots of the patterns that go on by a wildcard.
    pub(super) ahead_by_wildcard: u16,
    /// Whether a wildcard leads here, so that it stands for no one path.
    pub(super) floats: bool,
}

impl Node {
    fn is_landmark(&self) -> bool {
        !self.endings.is_empty() || self.ahead_by_wildcard != 0
    }

    /// The slots of the patterns that go on beneath it.
    fn ahead(&self) -> u16 {
        self.ahead_by_name | self.ahead_by_wildcard
    }

    /// Whether one name can lead from it to a node that floats.
    pub(super) fn has_floating_edges(&self) -> bool {
        self.wild.is_some() || (self.floats && self.ahead_by_name != 0)
    }
}

/// A name on the way to a landmark.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) name: &'a [u8],
    /// The node that it leads to, if that is a landmark too.
    pub(super) landmark: Option<NodeId>,
}

/// What is known of every name that an edge matches.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    /// It has a dot, and these last two bytes.
    DottedEnding([u8; 2]),
    Other {
        initial: Option<u8>,
        length: Option<usize>,
    },
}

#[derive(Debug)]
struct NameEdge {
    words: [u64; 2],
    parent: NodeId,
    child: NodeId,
    /// Where the name is in [`Index::spellings`].
    start: u32,
    length: u16,
    /// Whether the child has anything but literal edges.
    is_landmark: bool,
    floats: bool,
}

#[derive(Debug)]
pub(super) struct Index {
    nodes: Vec<Node>,
    names: HashTable<NameEdge>,
    wilds: Vec<Wilds>,
    spellings: Vec<u8>,
    /// The names of the literal edges from nodes that float.
    floating_names: Filter,
    /// The folder that the last pattern started at, which is nearly always the next one's too.
    last_start: (String, NodeId, u16),
}

impl Index {
    pub(super) fn for_rules(count: usize) -> Self {
        // Rules share their first names, so there are about two nodes to each.
        let mut nodes = Vec::with_capacity(count * 5 / 2 + 8);
        nodes.extend([Node::default(), Node { floats: true, seed: 1, ..Node::default() }]);
        Self {
            nodes,
            names: HashTable::with_capacity(count * 2),
            wilds: Vec::new(),
            spellings: Vec::new(),
            floating_names: Filter::default(),
            last_start: (String::new(), TOP, 0),
        }
    }

    #[inline]
    pub(super) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id as usize)
    }

    #[inline]
    pub(super) fn place(&self, id: NodeId) -> Option<Place> {
        self.node(id).map(|node| Place { id, seed: node.seed })
    }

    /// Visits each child of `id` whose wildcard matches `name`.
    #[inline(always)]
    pub(super) fn wild_children(&self, id: NodeId, name: &Name<'_>, visit: impl FnMut(NodeId)) {
        if let Some(wilds) = self.wilds_of(id) {
            wilds.children(name, visit);
        }
    }

    #[inline(always)]
    pub(super) fn wilds_of(&self, id: NodeId) -> Option<&Wilds> {
        self.wilds.get(self.node(id)?.wild? as usize)
    }

    /// The child of that very name, if `id` floats.
    #[inline(always)]
    pub(super) fn floating_child(&self, id: NodeId, name: &Name<'_>) -> Option<NodeId> {
        let seed = self.node(id).filter(|parent| parent.floats)?.seed;
        self.named_child(Place { id, seed }, name).map(|(child, _)| child.id)
    }

    /// The child of that very name, and whether it has anything but literal edges.
    #[inline(always)]
    pub(super) fn named_child(&self, parent: Place, name: &Name<'_>) -> Option<(Place, bool)> {
        let seed = child_seed(parent.seed, name);
        let edge = self.names.find(seed, |edge| {
            let is_alike = (edge.parent == parent.id)
                & (edge.words == name.words)
                & (usize::from(edge.length) == name.bytes.len());
            is_alike && (name.bytes.len() <= 16 || self.spelling(edge) == name.bytes)
        })?;
        Some((Place { id: edge.child, seed }, edge.is_landmark))
    }

    /// What a literal edge of this name, from any node that floats, might lead to.
    #[inline(always)]
    pub(super) fn by_floating_name(&self, name: &Name<'_>) -> Matched {
        self.floating_names.get(name.print)
    }

    fn spelling(&self, edge: &NameEdge) -> &[u8] {
        self.spellings
            .get(edge.start as usize..edge.start as usize + usize::from(edge.length))
            .unwrap_or_default()
    }

    /// Fills in the shortcuts, once every pattern is in.
    pub(super) fn seal(&mut self) {
        for edge in &mut self.names {
            edge.is_landmark = self.nodes.get(edge.child as usize).is_some_and(Node::is_landmark);
        }
        for node in self.nodes.iter_mut().filter(|node| node.ahead() != 0) {
            node.matched_beneath |= Matched::UNSURE;
        }
        let entry = |edge: &NameEdge| {
            let child = self.node(edge.child)?;
            Some((Name::new(self.spelling(edge)).print, child.matched | Matched::of_slots(child.ahead())))
        };
        self.floating_names =
            Filter::new(Vec::from_iter(self.floating_edges().filter_map(entry)).into_iter());
    }

    pub(super) fn insert(&mut self, pattern: Pattern<'_>, mark: Mark) -> Option<()> {
        let slot = mark.slot().bit();
        let mut at = match pattern.start {
            Start::AnyDepth => ANY_DEPTH,
            Start::Folder(folder) => self.insert_start(folder.as_str(), slot)?,
        };
        for segment in pattern.segments {
            at = match segment {
                Segment::Name(name) => self.insert_name(at, name.as_bytes(), slot)?,
                Segment::Wild(test) => self.insert_wild(at, test, slot)?,
                Segment::Deep => self.insert_deep(at, slot)?,
            };
        }
        let Node { endings, matched, matched_beneath, .. } = self.nodes.get_mut(at as usize)?;
        *matched |= Matched::of_slots(slot);
        if pattern.beneath || mark.exception {
            *matched_beneath |= Matched::of_slots(slot);
        }
        // Only the first of several equal rules is ever named.
        if !endings
            .iter()
            .any(|ending| ending.mark.slot() == mark.slot() && ending.beneath == pattern.beneath)
        {
            endings.push(Ending { mark, beneath: pattern.beneath });
        }
        Some(())
    }

    fn insert_start(&mut self, folder: &str, slot: u16) -> Option<NodeId> {
        if self.last_start.0 != folder || self.last_start.2 != slot {
            let node = super::segments(folder.as_bytes())
                .try_fold(TOP, |at, name| self.insert_name(at, name, slot))?;
            self.last_start = (folder.to_owned(), node, slot);
        }
        Some(self.last_start.1)
    }

    fn push_node(&mut self, floats: bool, seed: Option<u64>) -> Option<NodeId> {
        self.nodes.push(Node { floats, seed: seed.unwrap_or(self.nodes.len() as u64), ..Node::default() });
        NodeId::try_from(self.nodes.len() - 1).ok()
    }

    fn insert_name(&mut self, parent: NodeId, name: &[u8], slot: u16) -> Option<NodeId> {
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_name |= slot;
        let (floats, seed, name) = (node.floats, node.seed, Name::new(name));
        if let Some((child, _)) = self.named_child(Place { id: parent, seed }, &name) {
            return Some(child.id);
        }
        let (start, length) = (self.spellings.len().try_into().ok()?, name.bytes.len().try_into().ok()?);
        self.spellings.extend_from_slice(name.bytes);
        let seed = child_seed(seed, &name);
        let child = self.push_node(floats, Some(seed))?;
        let edge = NameEdge { words: name.words, parent, child, start, length, is_landmark: false, floats };
        self.names.insert_unique(seed, edge, |edge| {
            self.nodes.get(edge.child as usize).map_or(0, |child| child.seed)
        });
        Some(child)
    }

    fn insert_wild(&mut self, parent: NodeId, test: NameTest, slot: u16) -> Option<NodeId> {
        let child = NodeId::try_from(self.nodes.len()).ok()?;
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_wildcard |= slot;
        node.sieve = node.sieve.or(Sieve::of(test.outline()));
        let next = u32::try_from(self.wilds.len()).ok()?;
        let at = *node.wild.get_or_insert_with(|| {
            self.wilds.push(Wilds::default());
            next
        });
        let standing = self.wilds.get_mut(at as usize)?.insert(test, child)?;
        if standing == child { self.push_node(true, None) } else { Some(standing) }
    }

    fn insert_deep(&mut self, parent: NodeId, slot: u16) -> Option<NodeId> {
        let deep = self.node(parent)?.deep.or_else(|| self.push_node(true, None))?;
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_wildcard |= slot;
        node.deep = Some(deep);
        Some(deep)
    }

    /// The nodes for the paths at which some pattern ends or meets its first wildcard.
    fn landmark_ids(&self) -> impl Iterator<Item = NodeId> {
        (0..).zip(&self.nodes).filter(|(_, node)| !node.floats && node.is_landmark()).map(|(id, _)| id)
    }

    /// Visits each landmark beneath `top`, as the names and the nodes that lead from there to it.
    pub(super) fn trails<T>(&self, top: NodeId, mut visit: impl FnMut(&[Step<'_>]) -> T) {
        let (mut edges, mut trail) = (vec![None; self.nodes.len()], Vec::new());
        for edge in &self.names {
            edges.get_mut(edge.child as usize).into_iter().for_each(|slot| *slot = Some(edge));
        }
        for mut id in self.landmark_ids().filter(|&id| id != top) {
            trail.clear();
            while id != top
                && let Some(Some(edge)) = edges.get(id as usize)
            {
                trail.push(Step { name: self.spelling(edge), landmark: edge.is_landmark.then_some(id) });
                id = edge.parent;
            }
            if id == top {
                trail.reverse();
                visit(&trail);
            }
        }
    }

    pub(super) fn landmarks(&self) -> Vec<Utf8PathBuf> {
        let mut paths = Vec::from_iter(self.node(TOP).filter(|top| top.is_landmark()).map(|_| "/".into()));
        self.trails(TOP, |trail| {
            let names = trail.iter().map(|step| String::from_utf8_lossy(step.name).into_owned());
            paths.push(std::iter::once("/".to_owned()).chain(names).collect());
        });
        paths
    }

    /// The edges to nodes that float, of those that bear on what is beneath the name that they match.
    pub(super) fn folder_shapes(&self) -> impl Iterator<Item = Shape> {
        let bears_beneath = |id| self.node(id).is_some_and(|node| node.matched_beneath != Matched::default());
        let names = self
            .floating_edges()
            .filter(move |edge| bears_beneath(edge.child))
            .map(|edge| self.spelling(edge));
        let names = names.map(|name| match name.last_chunk().filter(|_| name.contains(&b'.')) {
            Some(&ending) => Shape::DottedEnding(ending),
            None => Shape::Other { initial: name.first().copied(), length: Some(name.len()) },
        });
        let wilds = self.wilds.iter().flat_map(Wilds::all).filter(move |edge| bears_beneath(edge.child));
        names.chain(wilds.map(|edge| edge.test.outline()).map(|outline| {
            let mut suffix = outline.reversed_suffix();
            match suffix.next().zip(suffix.next()).filter(|_| outline.holds(b'.')) {
                Some((last, before)) => Shape::DottedEnding([before, last]),
                None => Shape::Other { initial: outline.prefix().next(), length: None },
            }
        }))
    }

    fn floating_edges(&self) -> impl Iterator<Item = &NameEdge> {
        self.names.iter().filter(|edge| edge.floats)
    }
}

#[inline(always)]
fn child_seed(parent: u64, name: &Name<'_>) -> u64 {
    hash(parent, name.hash())
}
