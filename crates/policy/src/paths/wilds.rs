//! A node's wildcard edges, and how the few that fit a name are found.

use smallvec::SmallVec;

use super::index::NodeId;
use super::name::Name;
use super::pattern::NameTest;
use crate::affix::{AffixIndex, SetId};
use crate::wildcard::Wildcard;

/// Up to this many edges, trying each is quicker than a search.
const FEW: usize = 12;

/// Rules out most names for some wildcard edges at once: each edge sets a bit for its start or for its end.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sieve {
    starts: u64,
    ends: u64,
}

impl Sieve {
    pub(super) const ALL: Self = Self { starts: u64::MAX, ends: 0 };

    pub(super) fn of(wildcard: &Wildcard) -> Self {
        let Affixes { words: [head, tail], masks } = Affixes::of(wildcard);
        match (masks[0].count_ones() / 8, masks[1].count_ones() / 8) {
            (2.., 2..) => Self { starts: both_bit(head, tail), ends: 0 },
            (2.., _) => Self { starts: start_bit(head), ends: 0 },
            (_, 3..) => Self { starts: 0, ends: end_bit(tail, 3) },
            (_, 2) => Self { starts: 0, ends: end_bit(tail, 2) },
            _ => Self::ALL,
        }
    }

    #[inline(always)]
    pub(super) fn or(self, other: Self) -> Self {
        Self { starts: self.starts | other.starts, ends: self.ends | other.ends }
    }

    /// The bits that a wildcard which matches `name` might set.
    #[inline(always)]
    pub(super) fn of_name(name: &Name<'_>) -> Self {
        let [head, tail] = name.words;
        Self { starts: start_bit(head) | both_bit(head, tail), ends: end_bit(tail, 2) | end_bit(tail, 3) }
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.starts | self.ends == 0
    }

    #[inline(always)]
    pub(super) fn meets(self, other: Self) -> bool {
        self.starts & other.starts | self.ends & other.ends != 0
    }
}

#[inline(always)]
fn start_bit(head: u64) -> u64 {
    bit(head & 0xffff)
}

#[inline(always)]
fn end_bit(tail: u64, bytes: u32) -> u64 {
    bit(tail >> (64 - bytes * 8))
}

#[inline(always)]
fn both_bit(head: u64, tail: u64) -> u64 {
    bit(head << 16 & 0xffff_ffff | tail >> 48)
}

#[inline(always)]
fn bit(value: u64) -> u64 {
    1 << ((value as u32).wrapping_mul(0x9e37_79b9) >> 26)
}

/// Up to eight bytes of a wildcard's literal start and end, placed as in [`Name::words`].
#[derive(Debug, Clone, Copy)]
struct Affixes {
    words: [u64; 2],
    masks: [u64; 2],
}

impl Affixes {
    fn of(wildcard: &Wildcard) -> Self {
        let pack = |bytes: &mut dyn Iterator<Item = u8>| {
            (0..8).zip(bytes).fold((0, 0), |(word, mask), (at, byte)| {
                (word | u64::from(byte) << (at * 8), mask << 8 | 0xff)
            })
        };
        let (head, tail) = (pack(&mut wildcard.prefix()), pack(&mut wildcard.reversed_suffix()));
        Self { words: [head.0, tail.0.swap_bytes()], masks: [head.1, u64::swap_bytes(tail.1)] }
    }

    #[inline(always)]
    fn fit(&self, [head, tail]: [u64; 2]) -> bool {
        tail & self.masks[1] == self.words[1] && head & self.masks[0] == self.words[0]
    }
}

#[derive(Debug)]
pub(super) struct WildEdge {
    affixes: Affixes,
    /// If fitting the affixes is already a match, the length that keeps them apart.
    least_length: Option<usize>,
    pub(super) child: NodeId,
    pub(super) test: NameTest,
}

impl WildEdge {
    fn new(test: NameTest, child: NodeId) -> Self {
        let (start, end) = (test.written.prefix().count(), test.written.reversed_suffix().count());
        let affixes_suffice = test.class.is_none() && test.written.has_one_star() && start.max(end) <= 8;
        Self {
            affixes: Affixes::of(test.outline()),
            least_length: affixes_suffice.then_some(start + end),
            child,
            test,
        }
    }

    /// The last word of `.ext`, if it matches just the names with that extension.
    pub(super) fn extension(&self) -> Option<u64> {
        let Affixes { words: [_, tail], masks: [head, _] } = self.affixes;
        let dot = self.test.written.reversed_suffix().position(|byte| byte == b'.')?;
        (head == 0 && self.least_length == Some(dot + 1)).then_some(tail)
    }

    #[inline(always)]
    fn matches(&self, name: &Name<'_>) -> bool {
        let bytes = name.bytes;
        self.affixes.fit(name.words)
            && self.least_length.map_or_else(|| self.test.matches(bytes), |least| bytes.len() >= least)
    }
}

/// The wildcard edges of one node.
#[derive(Debug, Default)]
pub(super) struct Wilds {
    few: Vec<WildEdge>,
    /// Those that came after the few.
    many: Option<Box<(AffixIndex<WildEdge>, SetId)>>,
}

impl Wilds {
    /// Adds an edge to `child`, unless there is an equal one. Gives the child of whichever stands.
    pub(super) fn insert(&mut self, test: NameTest, child: NodeId) -> Option<NodeId> {
        // The search for an equal edge is bounded, to keep compiling linear. A missed one only costs a node.
        let equal = |edges: &[WildEdge]| {
            let is_same = |edge: &&WildEdge| {
                edge.test.written == test.written && edge.test.class.is_none() && test.class.is_none()
            };
            edges.iter().take(16).find(is_same).map(|edge| edge.child)
        };
        if let Some(child) = equal(&self.few) {
            return Some(child);
        }
        let edges = if self.few.len() < FEW {
            &mut self.few
        } else {
            let (index, set) = &mut **self.many.get_or_insert_with(|| {
                let mut index = AffixIndex::new();
                let set = index.new_set();
                Box::new((index, set))
            });
            index.entries(*set, test.outline().prefix(), test.outline().reversed_suffix())?
        };
        equal(edges).or_else(|| {
            edges.push(WildEdge::new(test, child));
            Some(child)
        })
    }

    /// Visits each child whose wildcard matches `name`.
    #[inline(always)]
    pub(super) fn children(&self, name: &Name<'_>, mut visit: impl FnMut(NodeId)) {
        for edge in &self.few {
            if edge.matches(name) {
                visit(edge.child);
            }
        }
        if let Some((index, set)) = self.many.as_deref() {
            search(index, *set, name.bytes).into_iter().for_each(visit);
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &WildEdge> {
        self.few.iter().chain(self.many.iter().flat_map(|many| many.0.all()))
    }
}

/// It takes only the bytes, so that its caller can keep the rest of a name in registers.
#[inline(never)]
fn search(index: &AffixIndex<WildEdge>, set: SetId, name: &[u8]) -> SmallVec<[NodeId; 12]> {
    let (name, mut children) = (Name::new(name), SmallVec::new());
    index.visit(set, name.bytes, |edge| children.extend(edge.matches(&name).then_some(edge.child)));
    children
}
