//! A place in the index, moved one segment at a time.

use smallvec::SmallVec;

use super::bounds::Outlook;
use super::index::{ANY_DEPTH, Ending, Index, NodeId, TOP};
use crate::lists::{Hits, List};

type Nodes = SmallVec<[NodeId; 16]>;

#[derive(Debug)]
pub(super) struct Cursor {
    /// The nodes that the last segment reached.
    active: Nodes,
    /// The `**` nodes reached so far.
    deep: Nodes,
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

impl Clone for Cursor {
    #[inline]
    fn clone(&self) -> Self {
        Self { active: Nodes::from_slice(&self.active), deep: Nodes::from_slice(&self.deep), ..*self }
    }
}

impl Cursor {
    /// At `/`, without the any-depth patterns.
    pub(super) fn top(index: &Index) -> Self {
        let (active, deep) = (Nodes::from_slice(&[TOP]), Nodes::new());
        let mut cursor =
            Self { active, deep, hits: Hits::NONE, suspended: Hits::NONE, waiting: 0, lifted: 0 };
        cursor.arrive(index);
        cursor
    }

    /// Lets the any-depth patterns match from here down.
    pub(super) fn with_any_depth(mut self, index: &Index) -> Self {
        if index.node(ANY_DEPTH).is_some_and(|node| node.ahead_by_name | node.ahead_by_wildcard != 0) {
            self.deep.push(ANY_DEPTH);
        }
        self
    }

    #[inline]
    pub(super) fn step(&mut self, index: &Index, name: &[u8]) {
        let stale = self.active.len();
        for at in 0..stale + self.deep.len() {
            let id = if at < stale { self.active.get(at) } else { self.deep.get(at - stale) };
            if let Some((id, node)) = id.and_then(|&id| Some((id, index.node(id)?))) {
                index.children(id, node, name, |child| self.active.push(child));
            }
        }
        let fresh = self.active.len() - stale;
        for at in 0..fresh {
            self.active.swap(at, at + stale);
        }
        self.active.truncate(fresh);
        if fresh != 0 || self.waiting != 0 {
            self.arrive(index);
        }
    }

    #[inline]
    fn arrive(&mut self, index: &Index) {
        let mut lifted_here = 0;
        for node in self.active.iter().filter_map(|&id| index.node(id)) {
            if let Some(deep) = node.deep.filter(|deep| !self.deep.contains(deep)) {
                self.deep.push(deep);
            }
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
        let due = self.waiting & !(self.lifted | lifted_here);
        if due != 0 {
            for slot in List::ALL.map(List::rules).into_iter().filter(|slot| due & slot.bit() != 0) {
                self.suspended.first(slot).into_iter().for_each(|rule| self.hits.record(slot, rule));
            }
            self.waiting &= !due;
        }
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
        let nodes = self.active.iter().chain(&self.deep).filter_map(|&id| index.node(id));
        let ahead = nodes.fold(self.waiting, |slots, node| {
            slots
                | node.ahead_by_wildcard
                | if past_landmarks || node.floats { node.ahead_by_name } else { 0 }
        });
        let here =
            Self::exact_grants(&self.active, index).fold(0, |slots, ending| slots | ending.mark.slot().bit());
        Outlook { sure: self.hits, maybe: (ahead | here) & !self.lifted }
    }

    /// Whether a grant in `list` is this very path, with no wildcard.
    pub(super) fn is_named_by(&self, index: &Index, list: List) -> bool {
        let nodes = self.active.iter().filter_map(|&id| index.node(id)).filter(|node| !node.floats);
        nodes.flat_map(|node| &node.endings).any(|ending| ending.mark.slot() == list.rules())
    }
}
