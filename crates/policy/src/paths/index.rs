//! All of a layer's path patterns as one trie of segments.
//!
//! A path is read once, whatever the number of rules. Literal edges are in one hash table; wildcard edges are
//! found by their literal start and end; a `**` is a node that stays active once it is reached.

use camino::Utf8PathBuf;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::pattern::{NameTest, Pattern, Segment, Start};
use super::scan::{Name, mix};
use crate::affix::{AffixIndex, SetId};
use crate::lists::Mark;
use crate::wildcard::Wildcard;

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

/// Rules out most names for a node's wildcard edges at once: each edge sets a bit for its start or for its end.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sieve {
    starts: u64,
    ends: u64,
}

impl Sieve {
    pub(super) const ALL: Self = Self { starts: u64::MAX, ends: 0 };

    fn of(wildcard: &Wildcard) -> Self {
        let start: Vec<_> = wildcard.prefix().take(2).collect();
        let mut end: Vec<_> = wildcard.reversed_suffix().take(3).collect();
        end.reverse();
        match (start.len(), end.len()) {
            (_, 3) => Self { starts: 0, ends: Name::new(&end).end_bit() },
            (2, _) => Self { starts: Name::new(&start).start_bit(), ends: 0 },
            _ => Self::ALL,
        }
    }

    #[inline(always)]
    pub(super) fn or(self, other: Self) -> Self {
        Self { starts: self.starts | other.starts, ends: self.ends | other.ends }
    }

    #[inline(always)]
    pub(super) fn passes(self, name: &Name<'_>) -> bool {
        self.starts & name.start_bit() | self.ends & name.end_bit() != 0
    }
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
    wild: Option<SetId>,
    pub(super) sieve: Sieve,
    pub(super) deep: Option<NodeId>,
    pub(super) endings: SmallVec<[Ending; 1]>,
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
}

#[derive(Debug)]
struct WildEdge {
    child: NodeId,
    /// Whether fitting the affixes is already a match.
    affixes_suffice: bool,
    test: NameTest,
}

#[derive(Debug)]
pub(super) struct Index {
    nodes: Vec<Node>,
    names: HashTable<NameEdge>,
    wilds: AffixIndex<WildEdge>,
    spellings: Vec<u8>,
    /// A bit for the name of each literal edge from a node that floats. Its length is a power of two.
    floating_names: Vec<u64>,
    /// The folder that the last pattern started at, which is nearly always the next one's too.
    last_start: (String, NodeId, u16),
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            nodes: vec![Node::default(), Node { floats: true, seed: 1, ..Node::default() }],
            names: HashTable::new(),
            wilds: AffixIndex::new(),
            spellings: Vec::new(),
            floating_names: Vec::new(),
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

    /// Visits each child of `parent` whose wildcard matches `name`.
    #[inline]
    pub(super) fn wild_children(&self, parent: &Node, name: &Name<'_>, mut visit: impl FnMut(NodeId)) {
        if let Some(set) = parent.wild.filter(|_| parent.sieve.passes(name)) {
            self.wilds.visit(set, name.bytes, |edge| {
                if edge.affixes_suffice || edge.test.matches(name.bytes) {
                    visit(edge.child);
                }
            });
        }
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

    /// Whether any node that floats might have a literal edge of this name.
    #[inline(always)]
    pub(super) fn may_float(&self, name: &Name<'_>) -> bool {
        let (word, bit) = self.floating_bit(name);
        self.floating_names.get(word).is_some_and(|bits| bits & bit != 0)
    }

    #[inline(always)]
    fn floating_bit(&self, name: &Name<'_>) -> (usize, u64) {
        ((name.hash >> 6) as usize & self.floating_names.len().wrapping_sub(1), 1 << (name.hash & 63))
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
        let floating =
            || self.names.iter().filter(|edge| self.node(edge.parent).is_some_and(|parent| parent.floats));
        let names: Vec<_> = floating().map(|edge| self.spelling(edge).to_vec()).collect();
        self.floating_names = vec![0; (names.len() * 2).next_power_of_two()];
        for name in names {
            let (word, bit) = self.floating_bit(&Name::new(&name));
            self.floating_names.get_mut(word).into_iter().for_each(|bits| *bits |= bit);
        }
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
        let endings = &mut self.nodes.get_mut(at as usize)?.endings;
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
        let edge = NameEdge { words: name.words, parent, child, start, length, is_landmark: false };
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
        let set = *node.wild.get_or_insert_with(|| self.wilds.new_set());
        let edges = self.wilds.entries(set, test.outline().prefix(), test.outline().reversed_suffix())?;
        // The search for an equal edge is bounded, to keep compiling linear. A missed one only costs a node.
        let same = |edge: &&WildEdge| {
            edge.test.written == test.written && edge.test.class.is_none() && test.class.is_none()
        };
        if let Some(edge) = edges.iter().take(16).find(same) {
            return Some(edge.child);
        }
        edges.push(WildEdge {
            child,
            affixes_suffice: test.class.is_none() && test.written.has_one_star(),
            test,
        });
        self.push_node(true, None)
    }

    fn insert_deep(&mut self, parent: NodeId, slot: u16) -> Option<NodeId> {
        let deep = self.node(parent)?.deep.or_else(|| self.push_node(true, None))?;
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_wildcard |= slot;
        node.deep = Some(deep);
        Some(deep)
    }

    /// Each path at which some pattern ends or meets its first wildcard.
    pub(super) fn landmarks(&self) -> Vec<Utf8PathBuf> {
        let edges: foldhash::HashMap<_, _> = self.names.iter().map(|edge| (edge.child, edge)).collect();

        let path = |id: NodeId| {
            let upwards: Vec<_> =
                std::iter::successors(edges.get(&id), |edge| edges.get(&edge.parent)).collect();
            let names =
                upwards.iter().rev().map(|edge| String::from_utf8_lossy(self.spelling(edge)).into_owned());
            std::iter::once("/".to_owned()).chain(names).collect()
        };
        (0..)
            .zip(&self.nodes)
            .filter(|(_, node)| !node.floats && node.is_landmark())
            .map(|(id, _)| path(id))
            .collect()
    }
}

#[inline(always)]
fn child_seed(parent: u64, name: &Name<'_>) -> u64 {
    mix(parent ^ name.hash, 0xa409_3822_299f_31d1)
}
