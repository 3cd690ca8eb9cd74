//! The paths at which what holds changes, each with all that holds there, found by hash.
//!
//! A rule that adds nothing to those above it, such as a grant within a granted folder, makes no landmark.

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::filter::Filter;
use super::floating::{Group, Scope, Scopes};
use super::glance::{Glance, LIMIT, Offsets, halves};
use super::index::{Index, NodeId, Step};
use super::matched::Matched;
use super::prefixes::Prefixes;

#[derive(Debug, Default)]
pub(super) struct Landmark {
    hash: u64,
    /// Where its path from the root is in [`Landmarks::spellings`].
    spelling: u32,
    length: u8,
    pub(super) matched: Matched,
    /// All that it or its scopes can match.
    may_match: Matched,
    /// The scopes on the way from the root, but for the root's own.
    pub(super) scopes: Group,
}

#[derive(Debug)]
pub(super) struct Landmarks {
    root: Landmark,
    by_hash: HashTable<Landmark>,
    /// By the index of what is known to match: the lengths of the paths of those that could add to it, within one glance.
    lengths: [Offsets; Matched::SURE],
    filter: Filter,
    spellings: Vec<u8>,
}

impl Landmarks {
    /// Those beneath the node `root`, at which `matched` holds.
    pub(super) fn new(index: &Index, root: Option<NodeId>, matched: Matched, scopes: &mut Scopes) -> Self {
        let mut landmarks = Self {
            root: Landmark { matched, ..Landmark::default() },
            by_hash: HashTable::new(),
            lengths: [0; _],
            filter: Filter::default(),
            spellings: Vec::new(),
        };
        if let Some(root) = root {
            index.trails(root, |trail| landmarks.insert(index, trail, scopes));
        }
        landmarks.filter = Filter::new(landmarks.by_hash.iter().map(|found| (found.hash, found.may_match)));
        for found in &landmarks.by_hash {
            let length = Offsets::checked_shl(1, found.length.into()).unwrap_or_default();
            for (known, lengths) in landmarks.lengths.iter_mut().enumerate() {
                *lengths |= if found.may_match.adds_to(Matched::at(known)) { length } else { 0 };
            }
        }
        landmarks
    }

    /// Adds the path that these names and nodes lead to from the root, if something changes there.
    fn insert(&mut self, index: &Index, trail: &[Step<'_>], scopes: &mut Scopes) -> Option<()> {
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
        own.retain(|scope| scope.may_match().adds_to(matched));
        if matched == above && own.last().is_none_or(|scope| scope.starts.0 != next_start) {
            return None;
        }

        let spelling = self.spellings.len();
        trail.iter().for_each(|step| self.spellings.extend(step.name.iter().chain(b"/")));
        let length = next_start.checked_sub(1)?;
        let path = self.spellings.get(spelling..)?.get(..length.into())?;
        let hash = Prefixes::new(path).hash(path.len());
        let may_match = own.iter().fold(matched, |all, scope| all | scope.may_match());
        let (spelling, scopes) = (spelling.try_into().ok()?, scopes.add(&own)?);
        let landmark = Landmark { hash, spelling, length, matched, may_match, scopes };
        // Of several with one hash only the first is kept, so that no lookup is slow.
        self.by_hash.entry(hash, |other| other.hash == hash, |other| other.hash).or_insert(landmark);
        Some(())
    }

    /// The last landmark on a path, given the glances that cover it, or an earlier one if the later ones add nothing to
    /// what is `known`. There is none to trust after a collision.
    #[inline(always)]
    pub(super) fn deepest(&self, path: &[u8], glances: &[Glance<'_>], known: Matched) -> Option<&Landmark> {
        let (prefixes, lengths) = (Prefixes::new(path), *self.lengths.get(known.index())?);
        for glance in glances.iter().rev() {
            let whole = Offsets::from(glance.path.len() == path.len())
                << (path.len().wrapping_sub(glance.start) % LIMIT);
            let [mut low, mut at] =
                halves((glance.slashes | whole) & if glance.start == 0 { lengths } else { Offsets::MAX });
            loop {
                // A branch here would be one more to mispredict.
                (at, low) = std::hint::select_unpredictable(at.1 == 0, (low, (0, 0)), (at, low));
                let Some(bit) = at.1.checked_ilog2() else { break };
                at.1 ^= 1 << bit;
                let end = glance.start.wrapping_add(at.0 | bit as usize);
                let hash = prefixes.hash(end);
                if self.filter.get(hash).adds_to(known)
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
}
