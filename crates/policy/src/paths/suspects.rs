//! Picks the few folders of a path that a floating pattern could match, such as `node_modules` or `*.d`.

use super::glance::{Glance, Offsets, take_first};
use super::index::{Index, Shape};

#[derive(Debug)]
pub(super) struct Suspects {
    /// Whether a name with a dot is suspect, by its last two bytes. Most patterns have a dot, and few folders do.
    endings: Box<[u64; 64]>,
    /// For the other patterns, the lengths modulo 32 at which a name is suspect, by its first byte.
    lengths: Option<Box<[u32; 256]>>,
}

impl Suspects {
    pub(super) fn new(index: &Index) -> Self {
        let mut suspects = Self { endings: Box::new([0; _]), lengths: None };
        // `.` and `..` must not pass for plain names.
        let dots = [*b"/.", *b".."].map(Shape::DottedEnding);
        for shape in index.folder_shapes().chain(dots) {
            suspects.insert(shape);
        }
        suspects
    }

    fn insert(&mut self, shape: Shape) -> Option<()> {
        match shape {
            Shape::DottedEnding(ending) => {
                let (word, bit) = ending_bit(ending);
                *self.endings.get_mut(word)? |= bit;
            }
            Shape::Other { initial, length } => {
                let initials = initial.map_or(0..=255, |byte| usize::from(byte)..=usize::from(byte));
                for lengths in self.lengths.get_or_insert_with(|| Box::new([0; _])).get_mut(initials)? {
                    *lengths |= length.map_or(u32::MAX, |length| 1 << (length % 32));
                }
            }
        }
        Some(())
    }

    /// The slashes that end a suspect name, or one that is not plain.
    #[inline(always)]
    pub(super) fn among(&self, glance: &Glance<'_>) -> Offsets {
        let (mut suspects, mut dotted) = (glance.empty_folders(), glance.dotted_folders());
        while let Some(slash) = take_first(&mut dotted) {
            let ending = glance
                .path
                .get(glance.start.wrapping_add(slash).wrapping_sub(2)..)
                .and_then(<[u8]>::first_chunk);
            let Some((word, bit)) = ending.copied().map(ending_bit) else { return glance.slashes };
            if self.endings.get(word).is_none_or(|word| word & bit != 0) {
                suspects |= 1 << slash;
            }
        }
        if let Some(lengths) = &self.lengths {
            glance.folders(|start, slash| {
                let lengths = lengths.get(usize::from(*glance.path.get(start)?))?;
                if lengths.wrapping_shr(glance.start.wrapping_add(slash).wrapping_sub(start) as u32) & 1 != 0
                {
                    suspects |= 1 << slash;
                }
                Some(())
            });
        }
        suspects
    }
}

#[inline(always)]
fn ending_bit(ending: [u8; 2]) -> (usize, u64) {
    let hash = u32::from(u16::from_le_bytes(ending)).wrapping_mul(0x9e37_79b9);
    ((hash >> 26) as usize, 1 << (hash >> 20 & 63))
}
