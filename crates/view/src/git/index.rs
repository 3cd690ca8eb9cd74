//! Reads the entries of an index, in versions 2 to 4 of the format that `gitformat-index(5)` describes.

use std::mem::offset_of;

use rustix::fs::Statx;
use zerocopy::FromBytes;
use zerocopy::big_endian::{U16, U32};

/// The largest index that is read, and the most bytes of names that are kept of it: about a million files.
pub(crate) const MAX_SIZE: usize = 128 << 20;
/// The lengths of a SHA-1 and of a SHA-256. An index does not say which it uses.
const HASH_LENGTHS: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0xfff;
const HAS_MORE_FLAGS: u16 = 0x4000;

/// What git noted of a file's status, each field cut to 32 bits.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Noted {
    changed: [U32; 2],
    modified: [U32; 2],
    _device: U32,
    ino: U32,
    _mode: U32,
    owner: [U32; 2],
    size: U32,
}

pub(crate) struct Entry {
    /// From the top of the work tree.
    pub(crate) name: Vec<u8>,
    noted: Noted,
    offset: usize,
}

impl Entry {
    pub(crate) fn modified(&self) -> (i64, u32) {
        let [seconds, nanoseconds] = self.noted.modified;
        (seconds.get().into(), nanoseconds.get())
    }

    /// Compares to the nanosecond, which git notes but, as usually built, does not compare.
    pub(crate) fn describes(&self, file: &Statx) -> bool {
        let Noted { changed, modified, ino, size, .. } = self.noted;
        [changed, modified].map(|time| time.map(U32::get))
            == [file.stx_ctime, file.stx_mtime].map(|time| [time.tv_sec as u32, time.tv_nsec])
            && [ino.get(), size.get()] == [file.stx_ino as u32, file.stx_size as u32]
    }

    pub(crate) fn has_size_of(&self, file: &Statx) -> bool {
        self.noted.size.get() == file.stx_size as u32
    }

    /// A file's status with what was noted in place of what has changed.
    pub(crate) fn applied_to(&self, mut file: Statx) -> Statx {
        let Noted { changed, modified, ino, size, .. } = self.noted;
        for (time, [seconds, nanoseconds]) in
            [(&mut file.stx_ctime, changed), (&mut file.stx_mtime, modified)]
        {
            (time.tv_sec, time.tv_nsec) = (seconds.get().into(), nanoseconds.get());
        }
        (file.stx_ino, file.stx_size) = (ino.get().into(), size.get().into());
        file
    }

    /// A size of zero tells git to compare the content.
    pub(crate) fn mark_as_doubtful(&self) -> Patch {
        Patch { offset: self.offset + offset_of!(Noted, size), bytes: vec![0; size_of::<U32>()] }
    }

    /// Gives it this user and group, unless it has them.
    pub(crate) fn change_owner(&self, ids: [u32; 2]) -> Option<Patch> {
        let (offset, bytes) = (self.offset + offset_of!(Noted, owner), ids.map(u32::to_be_bytes));
        (self.noted.owner.map(U32::get) != ids).then(|| Patch { offset, bytes: bytes.concat() })
    }
}

/// Bytes to show in place of a file's own.
pub(crate) struct Patch {
    offset: usize,
    bytes: Vec<u8>,
}

impl Patch {
    /// Patches the part of the file that begins at `start`.
    pub(crate) fn apply(&self, part: &mut [u8], start: usize) {
        for (position, &byte) in (self.offset..).zip(&self.bytes) {
            if let Some(own) = position.checked_sub(start).and_then(|index| part.get_mut(index)) {
                *own = byte;
            }
        }
    }
}

pub(crate) struct Selection {
    pub(crate) entries: Vec<Entry>,
    /// Sets the checksum to zeros, which are not checked.
    pub(crate) unsign: Patch,
}

/// The entries that are `wanted`, by name, second of modification and owner. `None` for what is no index, or one that keeps
/// entries in a second file.
pub(crate) fn select(index: &[u8], wanted: impl Fn(&[u8], i64, [u32; 2]) -> bool) -> Option<Selection> {
    HASH_LENGTHS.into_iter().find_map(|hash_length| {
        let end = index.len().checked_sub(hash_length)?;
        let mut reader = Reader { bytes: index.get(..end)?, offset: 0 };
        let entries = reader.entries(hash_length, &wanted)?;
        reader.pass_extensions()?;
        Some(Selection { entries, unsign: Patch { offset: end, bytes: vec![0; hash_length] } })
    })
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn entries(
        &mut self,
        hash_length: usize,
        wanted: impl Fn(&[u8], i64, [u32; 2]) -> bool,
    ) -> Option<Vec<Entry>> {
        self.take::<[u8; 4]>().filter(|signature| signature == b"DIRC")?;
        let [version, count] = self.take::<[U32; 2]>()?.map(U32::get);
        let (mut name, mut entries, mut room) = (Vec::new(), Vec::new(), MAX_SIZE);
        for _ in 0..count {
            let (offset, noted) = (self.offset, self.take::<Noted>()?);
            self.slice(hash_length)?;
            let flags = self.take::<U16>()?.get();
            self.slice(if flags & HAS_MORE_FLAGS == 0 { 0 } else { 2 })?;
            let kept = match version {
                2 | 3 => 0,
                4 => name.len().checked_sub(self.number()?)?,
                _ => return None,
            };
            name.truncate(kept);
            name.extend_from_slice(self.text()?);
            if version < 4 {
                self.offset = offset + (self.offset - offset).next_multiple_of(8);
            }
            // This tells the two lengths of hash apart, and bounds a name.
            if name.len() != usize::from(flags & NAME_LENGTH) {
                return None;
            }
            if wanted(&name, noted.modified[0].get().into(), noted.owner.map(U32::get)) {
                room = room.checked_sub(name.len())?;
                entries.push(Entry { name: name.clone(), noted, offset });
            }
        }
        Some(entries)
    }

    fn pass_extensions(&mut self) -> Option<()> {
        while self.offset != self.bytes.len() {
            self.take::<[u8; 4]>().filter(|signature| signature != b"link")?;
            let length = self.take::<U32>()?.get();
            self.slice(length as usize)?;
        }
        Some(())
    }

    fn slice(&mut self, length: usize) -> Option<&'a [u8]> {
        let slice = self.bytes.get(self.offset..)?.get(..length)?;
        self.offset += length;
        Some(slice)
    }

    fn take<T: FromBytes>(&mut self) -> Option<T> {
        T::read_from_bytes(self.slice(size_of::<T>())?).ok()
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.bytes.get(self.offset..)?.iter().position(|&byte| byte == 0)?;
        self.slice(length + 1)?.get(..length)
    }

    /// Seven bits to a byte, the highest first, with one added at each continuation.
    fn number(&mut self) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte: u8 = self.take()?;
            value = value.checked_add((byte & 0x7f).into())?;
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }
}
