//! One name of a path, as two machine words, so that comparing a usual one branches on no byte and no length.

/// One name of a path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Name<'a> {
    pub(super) bytes: &'a [u8],
    /// Its first bytes from the low end of a word, and its last up to the high end of another. With its length, they
    /// are the whole of a name of up to 16.
    pub(super) words: [u64; 2],
    /// A hash of its words and its length.
    pub(super) print: u64,
}

impl<'a> Name<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self::ending(bytes, 0)
    }

    /// The name from `start` to the end of `text`. What comes before it lets a short one be read as a whole word.
    #[inline(always)]
    pub(super) fn ending(text: &'a [u8], start: usize) -> Self {
        let bytes = text.get(start..).unwrap_or_default();
        let spare = 8_usize.saturating_sub(bytes.len()) as u32 * 8;
        let head = last_word(text.get(..start.wrapping_add(8).min(text.len())).unwrap_or_default());
        let words = [head.wrapping_shr(spare), last_word(text) & u64::MAX.wrapping_shl(spare)];
        Self { bytes, words, print: hash(words[0], words[1] ^ bytes.len() as u64) }
    }

    /// A hash of all of it.
    #[inline(always)]
    pub(super) fn hash(&self) -> u64 {
        if self.bytes.len() <= 16 {
            return self.print;
        }
        let middle = self.bytes.as_chunks().0.iter().skip(1);
        middle.fold(self.print, |sum, chunk| hash(sum, u64::from_le_bytes(*chunk)))
    }

    /// Whether it is none of the empty name, `.` and `..`.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.bytes.len() > 2 || self.bytes.iter().any(|&byte| byte != b'.')
    }
}

/// A folded multiply. Only rules are ever inserted in a table, so a request cannot make one slow.
#[inline(always)]
pub(super) fn hash(one: u64, other: u64) -> u64 {
    let product = u128::from(one ^ 0x243f_6a88_85a3_08d3) * u128::from(other ^ 0x1319_8a2e_0370_7344);
    product as u64 ^ (product >> 64) as u64
}

/// The last eight bytes, with zeros before the start.
#[inline(always)]
pub(super) fn last_word(text: &[u8]) -> u64 {
    match text.last_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => text.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    }
}
