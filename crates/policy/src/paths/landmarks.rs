//! The paths at which a pattern ends or meets its first wildcard, each with all that holds there, found by hash.

use std::ops::Range;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::cursor::{Cursor, Plain};
use super::glance::{Glance, LIMIT, Offsets, halves};
use super::index::{Index, NodeId, Step};
use super::prefixes::Prefixes;
use super::wilds::Sieve;
use crate::lists::PlainHits;

/// A node whose floating edges apply to a path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope {
    pub(super) node: NodeId,
    pub(super) sieve: Sieve,
    pub(super) has_names: bool,
    /// The first and the last offset at which a name that they apply to can start.
    pub(super) starts: (u8, u8),
}

impl Scope {
    /// There is none for a node with no floating edges.
    fn new(index: &Index, id: NodeId, starts: (u8, u8)) -> Option<Self> {
        let node = index.node(id).filter(|node| node.has_floating_edges())?;
        Some(Self { node: id, sieve: node.sieve, has_names: node.has_floating_names(), starts })
    }
}

/// It fills one cache line.
#[derive(Debug, Clone)]
#[repr(align(64))]
pub(super) struct Landmark {
    hash: u64,
    /// Of its path from the root.
    length: u8,
    scopes: Range<u32>,
    /// Of all its scopes.
    pub(super) sieve: Sieve,
    /// None where an exception applies.
    pub(super) hits: Option<PlainHits>,
}

/// Where a landmark and its path are. Both are here so that they can be fetched at once.
#[derive(Debug, Clone, Copy)]
struct Entry {
    landmark: u32,
    spelling: u32,
}

#[derive(Debug)]
pub(super) struct Landmarks {
    root: Landmark,
    all: Vec<Landmark>,
    by_hash: HashTable<Entry>,
    /// The lengths of their paths, of those that one glance takes in.
    lengths: Offsets,
    /// A bit for each of their hashes. Its length is a power of two.
    filter: Vec<u64>,
    spellings: Vec<u8>,
    scopes: Vec<Scope>,
}

impl Landmarks {
    /// There are none where an exception applies to the root itself.
    pub(super) fn new(index: &Index, at_root: &Cursor) -> Option<Self> {
        let Plain { literal, hits, active, deep } = at_root.plain()?;
        let nodes = active.iter().map(|&id| (id, 0)).chain(deep.iter().map(|&id| (id, u8::MAX)));
        let scopes: Vec<_> = nodes.filter_map(|(id, last)| Scope::new(index, id, (0, last))).collect();
        let count = index.landmark_ids().count();
        let mut landmarks = Self {
            root: Landmark {
                hash: 0,
                length: 0,
                scopes: 0..u32::try_from(scopes.len()).ok()?,
                sieve: sieve(&scopes),
                hits: Some(hits),
            },
            all: Vec::with_capacity(count),
            by_hash: HashTable::with_capacity(count),
            lengths: 0,
            filter: vec![0; (count / 4).max(64).next_power_of_two()],
            spellings: Vec::with_capacity(count * 64),
            scopes,
        };
        if let Some(root) = literal {
            index.trails(root, |trail| landmarks.insert(index, trail));
        }
        Some(landmarks)
    }

    /// Adds the landmark that these names and nodes lead to from the root.
    fn insert(&mut self, index: &Index, trail: &[Step<'_>]) -> Option<()> {
        let start = self.spellings.len();
        let (mut hits, mut own) = (self.root.hits, SmallVec::<[Scope; 8]>::new());
        for &Step { name, landmark } in trail {
            self.spellings.extend_from_slice(name);
            self.spellings.push(b'/');
            let Some(id) = landmark else { continue };
            let (node, first) = (index.node(id)?, u8::try_from(self.spellings.len() - start).ok()?);
            hits = hits.and_then(|mut hits| {
                node.endings.iter().try_for_each(|ending| hits.add(ending.mark)).map(|()| hits)
            });
            if node.ahead_by_wildcard != 0 {
                own.extend(Scope::new(index, id, (first, first)));
                own.extend(node.deep.and_then(|deep| Scope::new(index, deep, (first, u8::MAX))));
            }
        }
        self.spellings.pop();
        let path = self.spellings.get(start..)?;
        let hash = Prefixes::new(path).hash(path.len());
        self.lengths |= Offsets::checked_shl(1, path.len() as u32).unwrap_or_default();
        let (word, bit) = self.filter_bit(hash);
        *self.filter.get_mut(word)? |= bit;

        let length = u8::try_from(path.len()).ok()?;
        let mut landmark = Landmark { hash, length, hits, ..self.root.clone() };
        if !own.is_empty() {
            let start = u32::try_from(self.scopes.len()).ok()?;
            landmark.sieve = landmark.sieve.or(sieve(&own));
            self.scopes.extend_from_within(..self.root.scopes.len());
            self.scopes.extend(own);
            landmark.scopes = start..u32::try_from(self.scopes.len()).ok()?;
        }
        // Of several with one hash only the first is kept, so that no lookup is slow.
        if self.with_hash(hash).is_none() {
            let entry = Entry { landmark: self.all.len().try_into().ok()?, spelling: start.try_into().ok()? };
            self.all.push(landmark);
            self.by_hash.insert_unique(hash, entry, |entry| {
                self.all.get(entry.landmark as usize).map_or(0, |other| other.hash)
            });
        }
        Some(())
    }

    #[inline(always)]
    fn with_hash(&self, hash: u64) -> Option<(&Landmark, &[u8])> {
        for entry in self.by_hash.iter_hash(hash) {
            let landmark = self.all.get(entry.landmark as usize)?;
            if landmark.hash == hash {
                return Some((landmark, self.spellings.get(entry.spelling as usize..)?));
            }
        }
        None
    }

    #[inline(always)]
    fn filter_bit(&self, hash: u64) -> (usize, u64) {
        ((hash >> 6) as usize & self.filter.len().wrapping_sub(1), 1 << (hash & 63))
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
                let (word, bit) = self.filter_bit(hash);
                if self.filter.get(word)? & bit != 0
                    && let Some((found, spelling)) = self.with_hash(hash)
                {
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

fn sieve(scopes: &[Scope]) -> Sieve {
    scopes.iter().fold(Sieve::default(), |sieve, scope| sieve.or(scope.sieve))
}
