//! Says of most hashes, with one load, that looking them up would teach nothing.

use super::matched::Matched;

/// How many buckets there are to each entry, at least.
const SPARSENESS: usize = 16;

/// What the entries in each bucket might match. Its length is a power of two.
#[derive(Debug, Default)]
pub(super) struct Filter(Box<[Matched]>);

impl Filter {
    pub(super) fn new(entries: impl ExactSizeIterator<Item = (u64, Matched)>) -> Self {
        let mut buckets =
            vec![Matched::default(); (entries.len() * SPARSENESS).next_power_of_two().max(2048)];
        let mask = buckets.len() - 1;
        for (hash, matched) in entries {
            buckets.get_mut(hash as usize & mask).into_iter().for_each(|bucket| *bucket |= matched);
        }
        Self(buckets.into())
    }

    #[inline(always)]
    pub(super) fn get(&self, hash: u64) -> Matched {
        self.0.get(hash as usize & self.0.len().wrapping_sub(1)).copied().unwrap_or_default()
    }
}
