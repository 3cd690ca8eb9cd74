//! All of a layer's path patterns as one trie of segments.
//!
//! A path is read once, whatever the number of rules. Literal edges are in one hash table; wildcard edges are
//! found by their literal start and end; a `**` is a node that stays active once it is reached.

use std::hash::{BuildHasher, Hasher};

use camino::Utf8PathBuf;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::pattern::{NameTest, Pattern, Segment, Start};
use crate::affix::{AffixIndex, SetId};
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

#[derive(Debug, Default)]
pub(super) struct Node {
    /// A bit for each literal child, which spares most failing lookups.
    name_bits: u64,
    wild: Option<SetId>,
    pub(super) deep: Option<NodeId>,
    pub(super) endings: SmallVec<[Ending; 1]>,
    /// The slots of the patterns that go on by a literal edge.
    pub(super) ahead_by_name: u16,
    /// The slots of the patterns that go on by a wildcard.
    pub(super) ahead_by_wildcard: u16,
    /// Whether a wildcard leads here, so that it stands for no one path.
    pub(super) floats: bool,
}

#[derive(Debug)]
struct NameEdge {
    parent: NodeId,
    child: NodeId,
    name: SmallVec<[u8; 16]>,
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
    hasher: RandomState,
    /// The folder that the last pattern started at, which is nearly always the next one's too.
    last_start: (String, NodeId, u16),
}

impl Index {
    pub(super) fn new() -> Self {
        Self {
            nodes: vec![Node::default(), Node { floats: true, ..Node::default() }],
            names: HashTable::new(),
            wilds: AffixIndex::new(),
            hasher: RandomState::default(),
            last_start: (String::new(), TOP, 0),
        }
    }

    #[inline]
    pub(super) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id as usize)
    }

    /// Visits each child of `parent` whose edge matches `name`.
    #[inline]
    pub(super) fn children(&self, id: NodeId, parent: &Node, name: &[u8], mut visit: impl FnMut(NodeId)) {
        if parent.name_bits & name_bit(name) != 0
            && let Some(child) = self.named_child(id, name)
        {
            visit(child);
        }
        if let Some(set) = parent.wild {
            self.wilds.visit(set, name, |edge| {
                if edge.affixes_suffice || edge.test.matches(name) {
                    visit(edge.child);
                }
            });
        }
    }

    #[inline]
    fn named_child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        let edge = self
            .names
            .find(hash(&self.hasher, parent, name), |edge| edge.parent == parent && *edge.name == *name);
        edge.map(|edge| edge.child)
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

    fn push_node(&mut self, floats: bool) -> Option<NodeId> {
        self.nodes.push(Node { floats, ..Node::default() });
        NodeId::try_from(self.nodes.len() - 1).ok()
    }

    fn insert_name(&mut self, parent: NodeId, name: &[u8], slot: u16) -> Option<NodeId> {
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_name |= slot;
        node.name_bits |= name_bit(name);
        let floats = node.floats;
        self.named_child(parent, name).or_else(|| {
            let edge = NameEdge { parent, child: self.push_node(floats)?, name: SmallVec::from_slice(name) };
            let hash_edge = |edge: &NameEdge| hash(&self.hasher, edge.parent, &edge.name);
            Some(self.names.insert_unique(hash_edge(&edge), edge, hash_edge).get().child)
        })
    }

    fn insert_wild(&mut self, parent: NodeId, test: NameTest, slot: u16) -> Option<NodeId> {
        let child = NodeId::try_from(self.nodes.len()).ok()?;
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_wildcard |= slot;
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
        self.push_node(true)
    }

    fn insert_deep(&mut self, parent: NodeId, slot: u16) -> Option<NodeId> {
        let deep = self.node(parent)?.deep.or_else(|| self.push_node(true))?;
        let node = self.nodes.get_mut(parent as usize)?;
        node.ahead_by_wildcard |= slot;
        node.deep = Some(deep);
        Some(deep)
    }

    /// Each path at which some pattern ends or meets its first wildcard.
    pub(super) fn landmarks(&self) -> Vec<Utf8PathBuf> {
        let edges: foldhash::HashMap<_, _> = self.names.iter().map(|edge| (edge.child, edge)).collect();
        let is_landmark =
            |node: &Node| !node.floats && (!node.endings.is_empty() || node.ahead_by_wildcard != 0);
        let path = |id: NodeId| {
            let upwards: Vec<_> =
                std::iter::successors(edges.get(&id), |edge| edges.get(&edge.parent)).collect();
            let names = upwards.iter().rev().map(|edge| String::from_utf8_lossy(&edge.name).into_owned());
            std::iter::once("/".to_owned()).chain(names).collect()
        };
        (0..).zip(&self.nodes).filter(|(_, node)| is_landmark(node)).map(|(id, _)| path(id)).collect()
    }
}

#[inline]
fn name_bit(name: &[u8]) -> u64 {
    let (first, last) = (name.first().copied().unwrap_or(0), name.last().copied().unwrap_or(0));
    1 << (name.len().wrapping_mul(7).wrapping_add(usize::from(first) * 3 + usize::from(last)) & 63)
}

#[inline]
fn hash(state: &RandomState, parent: NodeId, name: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write_u32(parent);
    hasher.write(name);
    hasher.finish()
}
