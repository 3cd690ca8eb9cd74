//! The paths at which what holds changes, each with all that holds there, found by hash.
//!
//! A rule that adds nothing to those above it, such as a grant within a granted folder, makes no landmark.

use std::ops::Range;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::cursor::{Cursor, Plain};
use super::filter::Filter;
use super::glance::{Glance, LIMIT, Offsets, halves};
use super::index::{Index, NodeId, Step};
use super::matched::Matched;
use super::prefixes::Prefixes;
use super::wilds::Sieve;

/// A node whose floating edges apply to a path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope {
    pub(super) node: NodeId,
    pub(super) sieve: Sieve,
    /// What its wildcard edges can lead to.
    pub(super) by_wildcard: Matched,
    /// What its literal edges can lead to, if they float.
    pub(super) by_name: Matched,
    /// The first and the last offset at which a name that they apply to can start.
    pub(super) starts: (u8, u8),
}

impl Scope {
    /// There is none for a node with no floating edges.
    fn new(index: &Index, id: NodeId, starts: (u8, u8)) -> Option<Self> {
        let node = index.node(id).filter(|node| node.has_floating_edges())?;
        Some(Self {
            node: id,
            sieve: node.sieve,
            by_wildcard: Matched::of_slots(node.ahead_by_wildcard),
            by_name: Matched::of_slots(if node.floats { node.ahead_by_name } else { 0 }),
            starts,
        })
    }

    fn adds_to(&self, known: Matched) -> bool {
        (self.by_wildcard | self.by_name).adds_to(known)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Landmark {
    hash: u64,
    /// Where its path from the root is in [`Landmarks::spellings`].
    spelling: u32,
    length: u8,
    pub(super) matched: Matched,
    scopes: Range<u32>,
    /// Of those of its scopes whose wildcards could add to what has matched.
    pub(super) sieve: Sieve,
}

#[derive(Debug)]
pub(super) struct Landmarks {
    root: Landmark,
    by_hash: HashTable<Landmark>,
    /// The lengths of their paths, of those that one glance takes in.
    lengths: Offsets,
    filter: Filter,
    spellings: Vec<u8>,
    scopes: Vec<Scope>,
}

impl Landmarks {
    /// There are none where an exception lifts a restriction on the root itself.
    pub(super) fn new(index: &Index, at_root: &Cursor) -> Option<Self> {
        let Plain { literal, matched, active, deep } = at_root.plain()?;
        let nodes = active.iter().map(|&id| (id, 0)).chain(deep.iter().map(|&id| (id, u8::MAX)));
        let scopes: Vec<_> = nodes.filter_map(|(id, last)| Scope::new(index, id, (0, last))).collect();
        let matched = matched.saturated();
        let mut landmarks = Self {
            root: Landmark {
                hash: 0,
                spelling: 0,
                length: 0,
                matched,
                scopes: 0..u32::try_from(scopes.len()).ok()?,
                sieve: sieve(&scopes, matched),
            },
            by_hash: HashTable::new(),
            lengths: 0,
            filter: Filter::default(),
            spellings: Vec::new(),
            scopes,
        };
        if let Some(root) = literal {
            index.trails(root, |trail| landmarks.insert(index, trail));
        }
        landmarks.filter = Filter::new(landmarks.by_hash.iter().map(|found| (found.hash, Matched::UNSURE)));
        Some(landmarks)
    }

    /// Adds the path that these names and nodes lead to from the root, if something changes there.
    fn insert(&mut self, index: &Index, trail: &[Step<'_>]) -> Option<()> {
        let (mut matched, mut above) = (self.root.matched, self.root.matched);
        let (mut own, mut next_start) = (SmallVec::<[Scope; 8]>::new(), 0_u8);
        for &Step { name, landmark } in trail {
            next_start = next_start.checked_add(u8::try_from(name.len() + 1).ok()?)?;
            let Some(id) = landmark else { continue };
            let node = index.node(id)?;
            (above, matched) = (matched, (matched | node.matched).saturated());
            if node.ahead_by_wildcard != 0 {
                own.extend(Scope::new(index, id, (next_start, next_start)));
                own.extend(node.deep.and_then(|deep| Scope::new(index, deep, (next_start, u8::MAX))));
            }
        }
        own.retain(|scope| scope.adds_to(matched));
        if matched == above && own.last().is_none_or(|scope| scope.starts.0 != next_start) {
            return None;
        }

        let spelling = self.spellings.len();
        trail.iter().for_each(|step| self.spellings.extend(step.name.iter().chain(b"/")));
        let length = next_start.checked_sub(1)?;
        let path = self.spellings.get(spelling..)?.get(..length.into())?;
        let hash = Prefixes::new(path).hash(path.len());
        self.lengths |= Offsets::checked_shl(1, length.into()).unwrap_or_default();

        let mut scopes = self.root.scopes.clone();
        if !own.is_empty() {
            scopes.start = self.scopes.len().try_into().ok()?;
            self.scopes.extend_from_within(..self.root.scopes.len());
            self.scopes.extend(own);
            scopes.end = self.scopes.len().try_into().ok()?;
        }
        let sieve = sieve(self.scopes.get(scopes.start as usize..scopes.end as usize)?, matched);
        let landmark = Landmark { hash, spelling: spelling.try_into().ok()?, length, matched, scopes, sieve };
        // Of several with one hash only the first is kept, so that no lookup is slow.
        self.by_hash.entry(hash, |other| other.hash == hash, |other| other.hash).or_insert(landmark);
        Some(())
    }

    /// The last landmark on a path, given the glances that cover it. There is none to trust after a collision.
    #[inline(always)]
    pub(super) fn deepest(&self, path: &[u8], glances: &[Glance<'_>]) -> Option<&Landmark> {
        let prefixes = Prefixes::new(path);
        for glance in glances.iter().rev() {
            let whole = Offsets::from(glance.path.len() == path.len())
                << (path.len().wrapping_sub(glance.start) % LIMIT);
            let [mut low, mut at] = halves(
                (glance.slashes | whole) & if glance.start == 0 { self.lengths } else { Offsets::MAX },
            );
            loop {
                // A branch here would be one more to mispredict.
                (at, low) = std::hint::select_unpredictable(at.1 == 0, (low, (0, 0)), (at, low));
                let Some(bit) = at.1.checked_ilog2() else { break };
                at.1 ^= 1 << bit;
                let end = glance.start.wrapping_add(at.0 | bit as usize);
                let hash = prefixes.hash(end);
                if self.filter.get(hash) != Matched::default()
                    && let Some(found) = self.by_hash.find(hash, |found| found.hash == hash)
                {
                    let spelling = self.spellings.get(found.spelling as usize..)?;
                    let is_it = usize::from(found.length) == end && spelling.starts_with(path.get(..end)?);
                    return is_it.then_some(found);
                }
            }
        }
        Some(&self.root)
    }

    #[inline(always)]
    pub(super) fn scopes(&self, landmark: &Landmark) -> Option<&[Scope]> {
        self.scopes.get(landmark.scopes.start as usize..landmark.scopes.end as usize)
    }
}

fn sieve(scopes: &[Scope], known: Matched) -> Sieve {
    let telling = scopes.iter().filter(|scope| scope.by_wildcard.adds_to(known));
    telling.fold(Sieve::default(), |sieve, scope| sieve.or(scope.sieve))
}
