//! What can be learnt of a whole path at once, with no loop over its names: where its slashes and dots are, and the
//! hash of any part that it starts with.
//!
//! The cost of a verdict is mostly mispredicted branches, so nothing here branches on a byte.

use wide::u8x16;

use super::name::{Name, hash, last_word};

/// The length from which a path is too long for a glance.
pub(super) const LIMIT: usize = u128::BITS as usize;

/// A set of offsets in a path.
pub(super) type Offsets = u128;

pub(super) struct Glance<'a> {
    pub(super) path: &'a [u8],
    pub(super) slashes: Offsets,
    dots: Offsets,
    /// The sum of the hashes of its whole chunks, from each one on.
    sums: [u64; LIMIT / 16],
    /// The first sixteen bytes.
    first: u128,
}

impl<'a> Glance<'a> {
    /// There is none for a path that is too long or holds a NUL.
    #[inline(always)]
    pub(super) fn at(path: &'a [u8]) -> Option<Self> {
        let find = |chunk: u8x16, byte| chunk.simd_eq(u8x16::splat(byte)).to_bitmask();
        let (chunks, rest) = Some(path).filter(|path| path.len() < LIMIT)?.as_chunks::<16>();
        // The last sixteen bytes overlap the whole chunks, and only the rest of them counts.
        let (first, last, overlap) = match path.first_chunk().zip(path.last_chunk()) {
            Some((&first, &last)) => (u128::from_le_bytes(first), u8x16::from(last), 16 - rest.len()),
            None => {
                let padded = padded(path);
                (padded, u8x16::from(padded.to_le_bytes()), 0)
            }
        };
        let [mut slashes, mut dots] = [b'/', b'.'].map(|byte| Offsets::from(find(last, byte) >> overlap));
        let (mut least, mut sum, mut sums) = (last, 0_u64, [0; _]);
        for (&bytes, slot) in chunks.iter().zip(&mut sums).rev() {
            let (chunk, words) = (u8x16::from(bytes), u128::from_le_bytes(bytes));
            sum = sum.wrapping_add(hash(words as u64, (words >> 64) as u64));
            *slot = sum;
            slashes = slashes << 16 | Offsets::from(find(chunk, b'/'));
            dots = dots << 16 | Offsets::from(find(chunk, b'.'));
            least = least.min(chunk);
        }
        (find(least, 0) == 0).then_some(Self { path, slashes, dots, sums, first })
    }

    /// A path cut at slashes into pieces that are short enough, unless one name is not.
    pub(super) fn pieces(mut rest: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let slash = rest.get(..LIMIT).and_then(|start| start.iter().rposition(|&byte| byte == b'/'));
            let piece = rest.split_off(..slash.filter(|&at| at > 0).unwrap_or(rest.len()))?;
            (!piece.is_empty()).then_some(piece)
        })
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

    #[inline(always)]
    pub(super) fn last_name(&self) -> (usize, Name<'a>) {
        let start = after(self.slashes);
        (start, Name::ending(self.path, start))
    }

    /// The name that ends at a slash, and where it starts.
    #[inline(always)]
    pub(super) fn folder(&self, end: usize) -> (usize, Name<'a>) {
        let start = after(self.slashes & !(Offsets::MAX << (end % LIMIT)));
        (start, self.name(start, end))
    }

    #[inline(always)]
    pub(super) fn name(&self, start: usize, end: usize) -> Name<'a> {
        Name::ending(self.path.get(..end).unwrap_or_default(), start)
    }

    /// Visits where each folder's name starts and ends.
    #[inline(always)]
    pub(super) fn folders(&self, mut visit: impl FnMut(usize, usize) -> Option<()>) -> Option<()> {
        let mut start = 0;
        for (base, mut ends) in halves(self.slashes) {
            while ends != 0 {
                let end = base | ends.trailing_zeros() as usize;
                visit(start, end)?;
                (start, ends) = (end + 1, ends & (ends - 1));
            }
        }
        Some(())
    }

    /// The hash of the path up to `end`: of its whole chunks, and of its last sixteen bytes.
    #[inline(always)]
    pub(super) fn hash(&self, end: usize) -> u64 {
        let whole = self.sums[0].wrapping_sub(self.sums.get(end % LIMIT / 16).copied().unwrap_or_default());
        let last = match self.path.get(..end).and_then(<[u8]>::last_chunk) {
            Some(&last) => u128::from_le_bytes(last),
            None => self.first.wrapping_shl((16 - end as u32 % 16) * 8),
        };
        hash(last as u64 ^ whole, ((last >> 64) as u64).wrapping_add(end as u64))
    }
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
    [(0, offsets as u64), (64, (offsets >> 64) as u64)]
}

/// The offset after the last of some.
#[inline(always)]
fn after(offsets: Offsets) -> usize {
    LIMIT - offsets.leading_zeros() as usize
}

/// Under sixteen bytes, filled up with what is no slash, dot or NUL.
#[inline(always)]
fn padded(path: &[u8]) -> u128 {
    let (length, low) =
        (path.len() as u32 % 16 * 8, path.first_chunk().map_or(0, |&low| u64::from_le_bytes(low)));
    let high = (u128::from(last_word(path)) << 64).wrapping_shr(128 - length);
    high | u128::from(low) | u128::MAX << length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_hashes_are_the_same_at_every_length_and_offset() {
        for (lead, length) in (1..85).flat_map(|lead| (1..40).map(move |length| (lead, length))) {
            let name: Vec<u8> = (b'A'..).take(length).collect();
            let folder = [&b"x/".repeat(70)[..lead], b"/", &name].concat();
            let path = [&folder, &b"/y"[..lead % 3]].concat();
            let glance = Glance::at(&path).unwrap();
            assert_eq!(glance.hash(folder.len()), Glance::at(&folder).unwrap().hash(folder.len()));

            let mut seen = Vec::new();
            glance.folders(|_, end| Some(glance.folder(end).1).map(|name| seen.push(name)));
            seen.push(glance.last_name().1);
            let seen = seen.iter().filter(|name| name.is_plain()).map(|name| (name.bytes, name.words));
            assert!(seen.eq(crate::paths::segments(&path).map(|name| (name, Name::new(name).words))));
            assert!(Glance::at(&[&path[..lead], b"\0", &path[lead..]].concat()).is_none());
        }
    }
}
