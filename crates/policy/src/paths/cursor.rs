//! A place in the index, moved one segment at a time.

use smallvec::SmallVec;

use super::bounds::Outlook;
use super::index::{ANY_DEPTH, Ending, Index, NodeId, Place, TOP};
use super::matched::Matched;
use super::name::Name;
use super::wilds::Sieve;
use crate::lists::{Hits, List, Slot};

type Nodes = SmallVec<[NodeId; 12]>;

#[derive(Debug)]
pub(super) struct Cursor {
    /// The node that the names so far spell literally.
    literal: Option<Place>,
    /// Lets through each name that could match a wildcard edge here, or that needs a closer look anyway.
    sieve: Sieve,
    /// The nodes that the last name reached, but for a literal one with only literal edges.
    active: Nodes,
    /// The `**` nodes reached so far.
    deep: Nodes,
    /// The part of `sieve` that comes from them.
    deep_sieve: Sieve,
    /// What holds for this path and all beneath it.
    hits: Hits,
    /// Restrictions that matched, but that an exception has lifted at every level since. An exception has to
    /// match at each level, which is why it cannot reopen a file inside a denied folder.
    suspended: Hits,
    /// The slots that have something in `suspended`.
    waiting: u16,
    /// The slots whose restrictions are lifted for all beneath.
    lifted: u16,
}

/// The whole of a [`Cursor`] in which no exception has lifted a restriction.
pub(super) struct Plain<'a> {
    pub(super) literal: Option<NodeId>,
    pub(super) matched: Matched,
    pub(super) active: &'a [NodeId],
    pub(super) deep: &'a [NodeId],
}

/// The usual lengths need no call to `memcpy`.
#[inline(always)]
fn copy(nodes: &Nodes) -> Nodes {
    match *nodes.as_slice() {
        [] => Nodes::new(),
        [only] => Nodes::from_buf_and_len([only; 12], 1),
        _ => Nodes::from_slice(nodes),
    }
}

impl Clone for Cursor {
    #[inline]
    fn clone(&self) -> Self {
        Self { active: copy(&self.active), deep: copy(&self.deep), ..*self }
    }
}

impl Cursor {
    /// At `/`, without the any-depth patterns.
    pub(super) fn top(index: &Index) -> Self {
        let mut cursor = Self {
            literal: index.place(TOP),
            sieve: Sieve::default(),
            active: Nodes::from_slice(&[TOP]),
            deep: Nodes::new(),
            deep_sieve: Sieve::default(),
            hits: Hits::NONE,
            suspended: Hits::NONE,
            waiting: 0,
            lifted: 0,
        };
        cursor.arrive(index);
        cursor
    }

    /// Lets the any-depth patterns match from here down.
    pub(super) fn with_any_depth(mut self, index: &Index) -> Self {
        self.deep.push(ANY_DEPTH);
        let sieve = index.node(ANY_DEPTH).map(|node| node.sieve).unwrap_or_default();
        (self.sieve, self.deep_sieve) = (self.sieve.or(sieve), self.deep_sieve.or(sieve));
        self
    }

    /// Most names only follow a literal edge, or nothing at all, and this is all that they cost.
    #[inline(always)]
    pub(super) fn step(&mut self, index: &Index, name: &Name<'_>) {
        let child = self.literal.and_then(|literal| index.named_child(literal, name));
        self.literal = child.map(|(child, _)| child);
        let landmark = child.filter(|&(_, is_landmark)| is_landmark).map(|(child, _)| child.id);
        let by_name = index.by_floating_name(name) != Matched::default();
        if self.sieve.meets(Sieve::of_name(name)) | by_name {
            self.advance(index, name, by_name);
        } else {
            self.active.clear();
            self.sieve = self.deep_sieve;
            if landmark.is_none() {
                return;
            }
        }
        landmark.into_iter().for_each(|id| self.active.push(id));
        self.arrive(index);
    }

    /// Follows the wildcard edges, and the literal ones of the nodes that float.
    #[inline(never)]
    fn advance(&mut self, index: &Index, name: &Name<'_>, by_name: bool) {
        let mut reached = Nodes::new();
        for &id in self.active.iter().chain(&self.deep) {
            if by_name && let Some(child) = index.floating_child(id, name) {
                reached.push(child);
            }
            index.wild_children(id, name, |child| reached.push(child));
        }
        self.active = reached;
    }

    #[inline(never)]
    fn arrive(&mut self, index: &Index) {
        let (mut lifted_here, mut sieve) = (0, Sieve::default());
        for node in self.active.iter().filter_map(|&id| index.node(id)) {
            if let Some(deep) = node.deep.filter(|deep| !self.deep.contains(deep)) {
                self.deep.push(deep);
                self.deep_sieve =
                    self.deep_sieve.or(index.node(deep).map(|node| node.sieve).unwrap_or_default());
            }
            sieve = sieve.or(node.sieve);
            for &Ending { mark, beneath } in &node.endings {
                let slot = mark.list.rules().bit();
                match (mark.list.is_grant(), mark.exception) {
                    (true, _) if beneath => self.hits.add(mark),
                    (true, _) => {}
                    (false, true) if beneath => self.lifted |= slot,
                    (false, true) => lifted_here |= slot,
                    (false, false) => {
                        self.suspended.add(mark);
                        self.waiting |= slot;
                    }
                }
            }
        }
        let mut due = self.waiting & !(self.lifted | lifted_here);
        self.waiting &= !due;
        while let Some(slot) = Slot::take_first(&mut due) {
            self.suspended.first(slot).into_iter().for_each(|rule| self.hits.record(slot, rule));
        }
        self.sieve = if self.waiting == 0 { sieve.or(self.deep_sieve) } else { Sieve::ALL };
    }

    /// The grants that end here and do not reach beneath.
    #[inline]
    fn exact_grants<'a>(active: &'a Nodes, index: &'a Index) -> impl Iterator<Item = &'a Ending> {
        let endings = active.iter().filter_map(|&id| index.node(id)).flat_map(|node| &node.endings);
        endings.filter(|ending| !ending.beneath && ending.mark.list.is_grant())
    }

    /// What holds for this very path. The cursor must not move afterwards.
    #[inline]
    pub(super) fn finish(&mut self, index: &Index) -> &Hits {
        Self::exact_grants(&self.active, index).for_each(|ending| self.hits.add(ending.mark));
        &self.hits
    }

    /// What holds for all beneath, and the slots that may match only some of it. Unless `past_landmarks`, the
    /// patterns that name a deeper path literally are left out.
    pub(super) fn outlook(&self, index: &Index, past_landmarks: bool) -> Outlook {
        let literal = self.literal.map(|literal| literal.id);
        let nodes = self.active.iter().chain(&self.deep).chain(&literal).filter_map(|&id| index.node(id));
        let ahead = nodes.fold(self.waiting, |slots, node| {
            slots
                | node.ahead_by_wildcard
                | if past_landmarks || node.floats { node.ahead_by_name } else { 0 }
        });
        let here =
            Self::exact_grants(&self.active, index).fold(0, |slots, ending| slots | ending.mark.slot().bit());
        Outlook { sure: self.hits, maybe: (ahead | here) & !self.lifted }
    }

    pub(super) fn plain(&self) -> Option<Plain<'_>> {
        (self.waiting | self.lifted == 0).then(|| Plain {
            literal: self.literal.map(|literal| literal.id),
            matched: Matched::of_slots(self.hits.slots()),
            active: &self.active,
            deep: &self.deep,
        })
    }

    /// Whether a grant in `list` is this very path, with no wildcard.
    pub(super) fn is_named_by(&self, index: &Index, list: List) -> bool {
        let nodes = self.active.iter().filter_map(|&id| index.node(id)).filter(|node| !node.floats);
        nodes.flat_map(|node| &node.endings).any(|ending| ending.mark.slot() == list.rules())
    }
}
