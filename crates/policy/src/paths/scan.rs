//! Splitting a path into names at the speed that a verdict needs.
//!
//! The cost of a verdict is mostly mispredicted branches, so nothing here branches on a byte or on the length of
//! a usual name: slashes are found 64 bytes at a time, and a name is compared as two machine words.

use wide::u8x16;

/// One name of a path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Name<'a> {
    pub(super) bytes: &'a [u8],
    /// Its first and its last eight bytes, which with its length are the whole of a name of up to 16.
    pub(super) words: [u64; 2],
    pub(super) hash: u64,
}

impl<'a> Name<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self::within(bytes, 0, bytes.len())
    }

    #[inline(always)]
    fn within(text: &'a [u8], start: usize, end: usize) -> Self {
        let bytes = text.get(start..end).unwrap_or_default();
        let length = bytes.len();
        let mask = u64::MAX.wrapping_shr(8_usize.saturating_sub(length) as u32 * 8);
        let words = [word(text, start) & mask, word(text, start.max(end.saturating_sub(8))) & mask];
        let mut hash =
            mix(words[0] ^ 0x243f_6a88_85a3_08d3, words[1] ^ 0x1319_8a2e_0370_7344 ^ length as u64);
        if length > 16 {
            hash = bytes
                .as_chunks()
                .0
                .iter()
                .skip(1)
                .fold(hash, |hash, chunk| mix(hash ^ u64::from_le_bytes(*chunk), ODD));
        }
        Self { bytes, words, hash }
    }

    /// One of 64 bits, chosen by its first two bytes.
    #[inline(always)]
    pub(super) fn start_bit(&self) -> u64 {
        bit(self.words[0] & 0xffff)
    }

    /// One of 64 bits, chosen by its last three bytes.
    #[inline(always)]
    pub(super) fn end_bit(&self) -> u64 {
        bit(self.words[1].wrapping_shr(self.bytes.len().min(8).saturating_sub(3) as u32 * 8))
    }
}

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn bit(value: u64) -> u64 {
    1 << (value.wrapping_mul(ODD) >> 58)
}

/// A folded multiply. Only rules are ever inserted in a table, so a request cannot make one slow.
#[inline(always)]
pub(super) fn mix(one: u64, other: u64) -> u64 {
    let product = u128::from(one) * u128::from(other);
    product as u64 ^ (product >> 64) as u64
}

/// The eight bytes from `at` on, with zeros past the end.
#[inline(always)]
fn word(text: &[u8], at: usize) -> u64 {
    let from = at.min(text.len().wrapping_sub(8));
    match text.get(from..).and_then(<[u8]>::first_chunk) {
        Some(chunk) => {
            u64::from_le_bytes(*chunk).wrapping_shr((at.wrapping_sub(from) as u32).wrapping_mul(8))
        }
        None => text.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Bit masks of the slashes and of the NULs in up to 64 bytes.
#[inline(always)]
fn masks(window: &[u8]) -> (u64, u64) {
    let find = |chunk: [u8; 16], byte| u64::from(u8x16::from(chunk).simd_eq(u8x16::splat(byte)).to_bitmask());
    let Some(last) = window.len().checked_sub(16) else {
        let mut padded = [1; 16];
        padded.iter_mut().zip(window).for_each(|(slot, byte)| *slot = *byte);
        return (find(padded, b'/'), find(padded, 0));
    };
    // The chunks overlap where the window is short, which spares a loop of unknown length.
    [0, 16, 32, 48].into_iter().fold((0, 0), |(slashes, nuls), at: usize| {
        let at = at.min(last);
        let chunk = window.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([1; 16]);
        (slashes | find(chunk, b'/') << at, nuls | find(chunk, 0))
    })
}

/// Visits each name in `path` but the empty ones and `.`. It stops with nothing at a `..` or a NUL.
#[inline(always)]
pub(super) fn plain_names<'a>(path: &'a [u8], mut visit: impl FnMut(&Name<'a>)) -> Option<()> {
    let (mut start, mut base) = (0, 0);
    while let Some(rest) = path.get(base..) {
        let (mut ends, nuls) = masks(rest.get(..64).unwrap_or(rest));
        if nuls != 0 {
            return None;
        }
        // The end of the path ends its last name.
        ends |= u64::from(rest.len() < 64) << (rest.len() & 63);
        while ends != 0 {
            let end = base.wrapping_add(ends.trailing_zeros() as usize);
            let name = Name::within(path, start, end);
            const DOT: u64 = b'.' as u64;
            if name.words[0] == DOT << 8 | DOT {
                return None;
            } else if name.words[0] != DOT && start != end {
                visit(&name);
            }
            (start, ends) = (end.wrapping_add(1), ends & ends.wrapping_sub(1));
        }
        base += 64;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_same_at_every_length_and_offset() {
        for (lead, length) in (0..140).flat_map(|lead| (1..40).map(move |length| (lead, length))) {
            let name: Vec<u8> = (b'A'..).take(length).collect();
            let path = [&b"x/".repeat(70)[..lead], b"/", &name, &b"/y"[..lead % 3]].concat();
            let mut seen = Vec::new();
            plain_names(&path, |name| seen.push((name.bytes, name.words, name.hash))).unwrap();
            let alone =
                crate::paths::segments(&path).map(Name::new).map(|name| (name.bytes, name.words, name.hash));
            assert_eq!(seen, alone.collect::<Vec<_>>());
            assert!(
                [&b"/.."[..], b"\0"].iter().all(|end| plain_names(&[&path, *end].concat(), |_| {}).is_none())
            );
        }
    }
}
