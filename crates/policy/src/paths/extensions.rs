//! What the rules like `**/*.rs` say of a file, from one lookup of its extension.

use super::matched::Matched;

const BITS: u32 = 8;

/// Each extension has one place. It is keyed by its bytes from the dot on, at the high end of a word.
#[derive(Debug)]
pub(super) struct Extensions([(u64, Matched); 1 << BITS]);

impl Extensions {
    pub(super) fn new() -> Self {
        Self([Default::default(); _])
    }

    /// Fails if another has its place.
    pub(super) fn insert(&mut self, extension: u64, matched: Matched) -> Option<()> {
        let entry = self.0.get_mut(place(extension)).filter(|entry| [0, extension].contains(&entry.0))?;
        *entry = (extension, entry.1 | matched);
        Some(())
    }

    #[inline(always)]
    pub(super) fn get(&self, extension: u64) -> Matched {
        let (key, matched) = self.0.get(place(extension)).copied().unwrap_or_default();
        std::hint::select_unpredictable(key == extension, matched, Matched::default())
    }
}

#[inline(always)]
fn place(extension: u64) -> usize {
    (extension.swap_bytes().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as usize
}
