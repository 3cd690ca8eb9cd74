//! The entries of an index, in versions 2 to 4 of the format that `gitformat-index(5)` describes.

use rustix::fs::{Statx, StatxTimestamp};
use zerocopy::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// The largest index that is read, and the most bytes of names that are kept of it: about a million files.
pub(crate) const MAX_SIZE: usize = 128 << 20;
/// The lengths of a SHA-1 and of a SHA-256. An index does not say which it uses.
const HASH_LENGTHS: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0xfff;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// Among those further flags.
const SKIP_WORKTREE: u16 = 0x4000;
const SIGNATURE: [u8; 4] = *b"DIRC";

/// What git noted of a file's status, each field cut to 32 bits.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes, PartialEq)]
#[repr(C)]
pub(crate) struct Status {
    changed: [U32; 2],
    modified: [U32; 2],
    device: U32,
    ino: U32,
    mode: U32,
    owner: [U32; 2],
    size: U32,
}

impl Status {
    pub(crate) fn modified(self) -> (i64, u32) {
        let [seconds, nanoseconds] = self.modified;
        (seconds.get().into(), nanoseconds.get())
    }

    pub(crate) fn owner(self) -> [u32; 2] {
        self.owner.map(U32::get)
    }

    pub(crate) fn with_owner(self, ids: [u32; 2]) -> Self {
        Self { owner: ids.map(U32::new), ..self }
    }

    /// Git notes no size for a file that it means to read, whatever status it then has.
    pub(crate) fn has_no_size(self) -> bool {
        self.size == 0
    }

    /// Whether `file` has all that a faithful copy keeps.
    pub(crate) fn could_be_copied_to(self, file: &Statx) -> bool {
        let is_program = |mode: u32| mode & libc::S_IXUSR != 0;
        self.has_size_of(file)
            && self.modified == time(file.stx_mtime)
            && is_program(self.mode.get()) == is_program(file.stx_mode.into())
    }

    /// What to note of a file that git can read, once git no longer sees that it is as young as the index, which was
    /// `written` then. Compares to the nanosecond, which git notes but, as usually built, does not compare.
    pub(crate) fn of_young(self, file: &Statx, written: (i64, u32)) -> Self {
        let is_same = [self.changed, self.modified] == [file.stx_ctime, file.stx_mtime].map(time)
            && self.ino == file.stx_ino as u32;
        // A coarse clock may give an edit just after the index the very time that was noted.
        let is_doubtful = self.has_size_of(file) && (!is_same || self.modified() >= written);
        if is_doubtful { self.in_doubt(file) } else { self }
    }

    /// What to note of a file that git is not to read. Git may write it back, so it never vouches for a change.
    pub(crate) fn of_closed(self, file: &Statx, written: (i64, u32)) -> Self {
        let hides_edit =
            self.modified().0 >= written.0 && self.has_size_of(file) && self.modified != time(file.stx_mtime);
        if hides_edit || (self.has_no_size() && file.stx_size != 0) { self.in_doubt(file) } else { self }
    }

    /// With the file's size and not its times, any git that sees its real status compares the content.
    fn in_doubt(self, file: &Statx) -> Self {
        let never = [U32::ZERO; 2];
        Self { changed: never, modified: never, size: U32::new(file.stx_size as u32), ..self }
    }

    fn has_size_of(self, file: &Statx) -> bool {
        self.size == file.stx_size as u32
    }

    /// A file's status with what was noted in its place. `None` if it is now another kind of file.
    pub(crate) fn applied_to(self, mut file: Statx) -> Option<Statx> {
        let Self { changed, modified, ino, mode, size, .. } = self;
        if (mode.get() ^ u32::from(file.stx_mode)) & libc::S_IFMT != 0 {
            return None;
        }
        for (time, [seconds, nanoseconds]) in
            [(&mut file.stx_ctime, changed), (&mut file.stx_mtime, modified)]
        {
            (time.tv_sec, time.tv_nsec) = (seconds.get().into(), nanoseconds.get());
        }
        (file.stx_ino, file.stx_size) = (ino.get().into(), size.get().into());
        // The kernel must go on leaving an open to the view, which reports it.
        file.stx_mode = mode.get() as u16 | 0o600;
        Some(file)
    }
}

fn time(time: StatxTimestamp) -> [U32; 2] {
    [time.tv_sec as u32, time.tv_nsec].map(U32::new)
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// From the top of the work tree.
    pub(crate) name: Vec<u8>,
    pub(crate) status: Status,
    hash: Vec<u8>,
    offset: usize,
}

impl Entry {
    /// Shows the entry with this status, unless it has it.
    pub(crate) fn patch(&self, status: Status) -> Option<Patch> {
        (status != self.status).then(|| Patch { offset: self.offset, bytes: status.as_bytes().to_vec() })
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

/// The entries that are `wanted`. `None` for what is no index, or one that keeps entries in a second file.
pub(crate) fn select(index: &[u8], wanted: impl Fn(&Entry) -> bool) -> Option<Selection> {
    HASH_LENGTHS.into_iter().find_map(|hash_length| {
        let end = index.len().checked_sub(hash_length)?;
        let mut reader = Reader { bytes: index.get(..end)?, offset: 0 };
        let entries = reader.entries(hash_length, &wanted)?;
        reader.pass_extensions()?;
        Some(Selection { entries, unsign: Patch { offset: end, bytes: vec![0; hash_length] } })
    })
}

/// An index of these entries alone, each marked as left out of the work tree. `None` if there are none.
pub(crate) fn skipping(entries: &[Entry]) -> Option<Vec<u8>> {
    let checksum = vec![0; entries.first()?.hash.len()];
    // A file in conflict has several entries.
    let files: Vec<_> =
        entries.chunk_by(|one, next| one.name == next.name).filter_map(<[_]>::first).collect();
    let mut index = [SIGNATURE, 3_u32.to_be_bytes(), u32::try_from(files.len()).ok()?.to_be_bytes()].concat();
    for Entry { name, status, hash, .. } in files {
        let status = Status { mode: status.mode, ..Status::new_zeroed() };
        let flags = [HAS_MORE_FLAGS | name.len() as u16, SKIP_WORKTREE].map(U16::new);
        let mut entry = [status.as_bytes(), hash, flags.as_bytes(), name].concat();
        entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        index.extend(entry);
    }
    Some([index, checksum].concat())
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn entries(&mut self, hash_length: usize, wanted: impl Fn(&Entry) -> bool) -> Option<Vec<Entry>> {
        self.take().filter(|&signature: &[u8; 4]| signature == SIGNATURE)?;
        let [version, count] = self.take::<[U32; 2]>()?.map(U32::get);
        let mut entry =
            Entry { name: Vec::new(), status: Status::new_zeroed(), hash: vec![0; hash_length], offset: 0 };
        let (mut entries, mut room) = (Vec::new(), MAX_SIZE);
        for _ in 0..count {
            self.next_entry(version, &mut entry)?;
            if wanted(&entry) {
                room = room.checked_sub(entry.name.len())?;
                entries.push(entry.clone());
            }
        }
        Some(entries)
    }

    /// Reads over the entry before, with whose name this one's may begin.
    fn next_entry(&mut self, version: u32, entry: &mut Entry) -> Option<()> {
        let Entry { name, status, hash, offset } = entry;
        (*offset, *status) = (self.offset, self.take()?);
        self.slice(hash.len())?.clone_into(hash);
        let flags = self.take::<U16>()?.get();
        self.slice(if flags & HAS_MORE_FLAGS == 0 { 0 } else { 2 })?;
        name.truncate(match version {
            2 | 3 => 0,
            4 => name.len().checked_sub(self.number()?)?,
            _ => return None,
        });
        name.extend_from_slice(self.text()?);
        if version < 4 {
            self.offset = *offset + (self.offset - *offset).next_multiple_of(8);
        }
        // This tells the two lengths of hash apart, and bounds a name.
        (name.len() == usize::from(flags & NAME_LENGTH)).then_some(())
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
