//! The hash of any part that a path starts with, each in constant time.

use wide::u64x2;

use super::glance::{LIMIT, padded};
use super::name::hash;

/// A hash takes in the first [`LIMIT`] bytes of a part, roughly, and its last sixteen.
pub(super) struct Prefixes<'a> {
    path: &'a [u8],
    /// The sums of its first 16, 32 and more bytes, as pairs of words. The first is the first bytes themselves.
    sums: [[u64; 2]; LIMIT / 16 - 1],
}

impl<'a> Prefixes<'a> {
    #[inline(always)]
    pub(super) fn new(path: &'a [u8]) -> Self {
        let Some(last) = path.len().checked_sub(16) else {
            return Self { path, sums: [words(padded(path)); _] };
        };
        // The sums past the end are never used, and making them spares a loop of unknown length.
        let (mut sums, mut sum) = ([[0; 2]; _], u64x2::ZERO);
        for (at, slot) in (0..).step_by(16).zip(&mut sums) {
            let chunk = path.get(last.min(at)..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
            sum += u64x2::from(words(chunk));
            *slot = sum.to_array();
        }
        Self { path, sums }
    }

    #[inline(always)]
    pub(super) fn hash(&self, end: usize) -> u64 {
        let Some(&last) = self.path.get(..end).and_then(<[u8]>::last_chunk) else {
            let [low, high] = self.sums[0];
            let bytes = (u128::from(high) << 64 | u128::from(low)).wrapping_shl((16 - end as u32 % 16) * 8);
            return hash(bytes as u64, (bytes >> 64) as u64);
        };
        let (last, sum) = (
            words(last),
            self.sums.get((end / 16).min(self.sums.len()).wrapping_sub(1)).copied().unwrap_or_default(),
        );
        hash(last[0].wrapping_add(sum[1]), last[1].wrapping_add(sum[0]) ^ end as u64)
    }
}

#[inline(always)]
fn words(bytes: [u8; 16]) -> [u64; 2] {
    let both = u128::from_le_bytes(bytes);
    [both as u64, (both >> 64) as u64]
}
