//! Where a path's slashes and dots are, found with no loop over its bytes or its names.
//!
//! The cost of a verdict is mostly mispredicted branches, so a path is read as a fixed number of chunks, which overlap
//! where it is short.

use wide::u8x16;

use super::name::{Name, last_word};

/// The length from which a path takes more than one glance.
pub(super) const LIMIT: usize = u128::BITS as usize;

/// The length from which its offsets take more than one word.
pub(super) const HALF: usize = LIMIT / 2;

/// A set of offsets from a glance's start.
pub(super) type Offsets = u128;

/// Some whole names of a path.
#[derive(Clone, Copy)]
pub(super) struct Glance<'a> {
    /// The path up to where the glance ends.
    pub(super) path: &'a [u8],
    pub(super) start: usize,
    pub(super) slashes: Offsets,
    dots: Offsets,
}

impl<'a> Glance<'a> {
    /// Looks at `path` from `start` on, as far as the last slash within the limit. There is nothing to see of a name
    /// that is too long, or where there is a NUL.
    #[inline(always)]
    pub(super) fn at(path: &'a [u8], start: usize) -> Option<Self> {
        let rest = path.get(start..)?;
        if rest.len() >= LIMIT {
            return Self::at_long(path, start);
        }
        let [slashes, dots] = match (rest.first_chunk::<HALF>(), rest.last_chunk::<HALF>()) {
            (Some(first), Some(last)) => {
                let (first, last) = (marks(first)?, marks(last)?);
                let join = |first, last| Offsets::from(first) | Offsets::from(last) << (rest.len() % HALF);
                [join(first[0], last[0]), join(first[1], last[1])]
            }
            _ if rest.len() >= 16 => marks(rest)?.map(Offsets::from),
            _ => marks(&padded(rest))?.map(Offsets::from),
        };
        Some(Self { path, start, slashes, dots })
    }

    #[cold]
    fn at_long(path: &'a [u8], start: usize) -> Option<Self> {
        let slash = path.get(start..start + LIMIT - 1)?.iter().rposition(|&byte| byte == b'/')?;
        Self::at(path.get(..=start + slash)?, start)
    }

    /// The slashes that end an empty name.
    #[inline(always)]
    pub(super) fn empty_folders(&self) -> Offsets {
        (self.slashes << 1 | 1) & self.slashes
    }

    /// The slashes that end a name with a dot: adding a dot to the ones of its name carries into that slash.
    #[inline(always)]
    pub(super) fn dotted_folders(&self) -> Offsets {
        (!self.slashes).wrapping_add(self.dots) & self.slashes
    }

    /// The name after the last slash, and where in the path it starts.
    #[inline(always)]
    pub(super) fn last_name(&self) -> (usize, Name<'a>) {
        let start = self.after(self.slashes);
        (start, Name::ending(self.path, start))
    }

    /// The last word of what runs from the last dot to the end.
    #[inline(always)]
    pub(super) fn extension(&self) -> u64 {
        Name::ending(self.path, self.after(self.dots | 1).wrapping_sub(1)).words[1]
    }

    /// The name that ends at one of the slashes, and where in the path it starts.
    #[inline(always)]
    pub(super) fn folder(&self, slash: usize) -> (usize, Name<'a>) {
        let start = self.after(self.slashes & !(Offsets::MAX << (slash % LIMIT)));
        (start, Name::ending(self.before(slash), start))
    }

    /// The path up to one of the slashes.
    #[inline(always)]
    pub(super) fn before(&self, slash: usize) -> &'a [u8] {
        self.path.get(..self.start.wrapping_add(slash)).unwrap_or_default()
    }

    #[inline(always)]
    fn after(&self, slashes: Offsets) -> usize {
        self.start.wrapping_add(LIMIT - slashes.leading_zeros() as usize)
    }

    /// Visits each slash, with where in the path the name before it starts.
    #[inline(always)]
    pub(super) fn folders(&self, mut visit: impl FnMut(usize, usize) -> Option<()>) -> Option<()> {
        let mut start = self.start;
        for (base, mut slashes) in halves(self.slashes) {
            while slashes != 0 {
                let slash = base | slashes.trailing_zeros() as usize;
                visit(start, slash)?;
                (start, slashes) = (self.start.wrapping_add(slash + 1), slashes & (slashes - 1));
            }
        }
        Some(())
    }
}

/// The slashes and the dots in 16 to [`HALF`] bytes, unless there is a NUL.
#[inline(always)]
fn marks(text: &[u8]) -> Option<[u64; 2]> {
    let find = |chunk: u8x16, byte| u64::from(chunk.simd_eq(u8x16::splat(byte)).to_bitmask());
    let (mut slashes, mut dots, mut least) = (0, 0, u8x16::splat(u8::MAX));
    for at in [0, 16, 32, 48] {
        let (at, chunk) = chunk_near(text, at)?;
        let chunk = u8x16::from(chunk);
        (slashes, dots) = (slashes | find(chunk, b'/') << at, dots | find(chunk, b'.') << at);
        least = least.min(chunk);
    }
    (find(least, 0) == 0).then_some([slashes, dots])
}

/// The sixteen bytes from `at` on, or else the last sixteen, and where they start.
#[inline(always)]
fn chunk_near(text: &[u8], at: usize) -> Option<(usize, [u8; 16])> {
    let at = at.min(text.len().checked_sub(16)?);
    Some((at, *text.get(at..)?.first_chunk()?))
}

/// Takes the first offset out of a set.
#[inline(always)]
pub(super) fn take_first(offsets: &mut Offsets) -> Option<usize> {
    let first = (*offsets != 0).then(|| offsets.trailing_zeros() as usize)?;
    *offsets &= offsets.wrapping_sub(1);
    Some(first)
}

/// The offsets below 64, and those from there on.
#[inline(always)]
pub(super) fn halves(offsets: Offsets) -> [(usize, u64); 2] {
    [(0, offsets as u64), (HALF, (offsets >> HALF) as u64)]
}

/// Under sixteen bytes, filled up with what is no slash, dot or NUL.
#[inline(always)]
pub(super) fn padded(text: &[u8]) -> [u8; 16] {
    let (bits, low) =
        (text.len() as u32 % 16 * 8, text.first_chunk().map_or(0, |&low| u64::from_le_bytes(low)));
    let high = (u128::from(last_word(text)) << 64).wrapping_shr(128 - bits);
    (high | u128::from(low) | u128::MAX << bits).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::prefixes::Prefixes;

    #[test]
    fn names_and_hashes_are_the_same_at_every_length_and_offset() {
        for (lead, length) in (1..85).flat_map(|lead| (1..40).map(move |length| (lead, length))) {
            let name: Vec<u8> = (b'A'..).take(length).collect();
            let folder = [&b"x/".repeat(70)[..lead], b"/", &name].concat();
            let path = [&folder, &b"/y"[..lead % 3]].concat();
            let glance = Glance::at(&path, 0).unwrap();
            let hash = |path| Prefixes::new(path).hash(folder.len());
            assert_eq!(hash(&path), hash(&folder));

            let mut seen = Vec::new();
            glance.folders(|_, end| Some(glance.folder(end).1).map(|name| seen.push(name)));
            seen.push(glance.last_name().1);
            let seen = seen.iter().filter(|name| name.is_plain()).map(|name| (name.bytes, name.words));
            assert!(seen.eq(crate::paths::segments(&path).map(|name| (name, Name::new(name).words))));
            assert!(Glance::at(&[&path[..lead], b"\0", &path[lead..]].concat(), 0).is_none());
        }
    }
}
