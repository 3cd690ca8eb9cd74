//! Reads and rewrites entries of an index, in versions 2 to 4 of the format that `gitformat-index(5)` describes.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::Statx;
use sha2::{Digest, Sha256};
use zerocopy::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// The largest index that is read, and the most bytes of names that are kept of it: about a million files.
pub(crate) const MAX_SIZE: usize = 128 << 20;
const SHA1_LENGTH: usize = 20;
/// An index does not say which of the two it uses.
const HASH_LENGTHS: [usize; 2] = [SHA1_LENGTH, 32];
const SIGNATURE: [u8; 4] = *b"DIRC";
/// Where the version is, which the number of entries follows.
const VERSION: Range<usize> = 4..8;
/// The extension that remembers which files are not tracked. That differs between a view and the host.
const UNTRACKED: [u8; 4] = *b"UNTR";
/// The extensions that a rewritten index does without. The others here hold offsets into the file.
const DROPPED: [[u8; 4]; 3] = [UNTRACKED, *b"EOIE", *b"IEOT"];

// An entry's flags, with the further flags of version 3 in the high half.
const NAME_LENGTH: u32 = 0xfff;
const STAGE: u32 = 0x3000;
const HAS_MORE_FLAGS: u32 = 0x4000;
pub(crate) const ASSUME_UNCHANGED: u32 = 0x8000;
pub(crate) const SKIP_WORKTREE: u32 = 0x4000 << 16;
/// The flags on which git takes a file to be as its entry says, without a look.
pub(crate) const MARKS: u32 = ASSUME_UNCHANGED | SKIP_WORKTREE;

/// What git noted of a file's status, each field cut to 32 bits.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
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
    /// The size, the inode number and the seconds of both times of every stand-in for a file. Git would take 0 for a
    /// sign that it must read the file.
    pub(crate) const OF_STAND_IN: u32 = 1;

    pub(crate) fn modified(self) -> (i64, u32) {
        let [seconds, nanoseconds] = self.modified;
        (seconds.get().into(), nanoseconds.get())
    }

    pub(crate) fn owner(self) -> [u32; 2] {
        self.owner.map(U32::get)
    }

    /// Whether `file` has all that a faithful copy keeps. Git notes nanoseconds but, as usually built, does not
    /// compare them.
    pub(crate) fn describes(self, file: &Statx) -> bool {
        let mode = match u32::from(file.stx_mode) {
            mode if mode & libc::S_IFMT != libc::S_IFREG => mode & libc::S_IFMT,
            mode => libc::S_IFREG | if mode & libc::S_IXUSR == 0 { 0o644 } else { 0o755 },
        };
        (self.mode.get(), self.size.get(), self.modified())
            == (mode, file.stx_size as u32, (file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec))
    }

    /// Whether every git takes `file` for unchanged without reading it. It reads one that is as young as the `index`, or
    /// of which it has noted no size.
    pub(crate) fn vouches_for(self, file: &Statx, index: &Statx) -> bool {
        let changed = [file.stx_ctime.tv_sec as u32, file.stx_ctime.tv_nsec].map(U32::new);
        self.describes(file)
            && (self.changed, self.ino.get()) == (changed, file.stx_ino as u32)
            && self.size != 0
            && self.modified().0 < index.stx_mtime.tv_sec
    }

    /// With nothing noted, any git that can read the file compares its content.
    pub(crate) fn blank(self) -> Self {
        Self { mode: self.mode, ..Self::new_zeroed() }
    }

    pub(crate) fn of_stand_in(self, owner: [u32; 2]) -> Self {
        let (one, owner) = (U32::new(Self::OF_STAND_IN), owner.map(U32::new));
        let time = [one, U32::ZERO];
        Self { changed: time, modified: time, ino: one, owner, size: one, ..self }
    }

    pub(crate) fn is_of_stand_in(self) -> bool {
        [self.changed[0], self.modified[0], self.ino, self.size] == [U32::new(Self::OF_STAND_IN); 4]
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// From the top of the work tree.
    pub(crate) name: Vec<u8>,
    pub(crate) status: Status,
    pub(crate) hash: Vec<u8>,
    flags: u32,
    /// Where it is in the file, and where its name is spelled.
    place: Range<usize>,
    spelling: Range<usize>,
}

impl Entry {
    pub(crate) fn path(&self) -> &Path {
        OsStr::from_bytes(&self.name).as_ref()
    }

    /// All that a commit takes from it.
    pub(crate) fn content(&self) -> (&Path, u32, &[u8]) {
        (self.path(), self.status.mode.get(), &self.hash)
    }

    pub(crate) fn is_in_conflict(&self) -> bool {
        self.flags & STAGE != 0
    }

    pub(crate) fn marks(&self) -> u32 {
        self.flags & MARKS
    }

    pub(crate) fn with(&self, status: Status, marks: u32) -> Self {
        Self { status, flags: self.flags & !MARKS | marks, ..self.clone() }
    }

    /// Whether `status` was noted of a file with this entry's mode.
    pub(crate) fn has_mode_of(&self, status: Status) -> bool {
        self.status.mode == status.mode
    }

    fn more_flags(&self) -> Option<U16> {
        Some(U16::new((self.flags >> 16) as u16)).filter(|&flags| flags != 0)
    }
}

pub(crate) struct Index {
    bytes: Arc<Vec<u8>>,
    /// How many entries it has in all.
    pub(crate) length: usize,
    /// Those that were asked for, in the order of their names.
    pub(crate) entries: Vec<Entry>,
    /// In version 4 each name is spelled from the one before, and no entry is padded.
    is_compact: bool,
    /// How many of all its entries have further flags.
    longer_entries: usize,
    /// Where the entries end.
    end: usize,
    extensions: Vec<([u8; 4], Range<usize>)>,
    hash_length: usize,
}

impl Index {
    /// Keeps the entries that are `wanted`. `None` for what is no index, or one that has entries in a second file.
    pub(crate) fn parse(
        bytes: impl Into<Arc<Vec<u8>>>,
        mut wanted: impl FnMut(&Entry) -> bool,
    ) -> Option<Self> {
        let bytes = bytes.into();
        let index = HASH_LENGTHS.into_iter().find_map(|hash_length| {
            let body = bytes.get(..bytes.len().checked_sub(hash_length)?)?;
            Reader { bytes: body, offset: 0 }.index(hash_length, &mut wanted)
        })?;
        Some(Self { bytes, ..index })
    }

    pub(crate) fn lists_untracked(&self) -> bool {
        self.extensions.iter().any(|(signature, _)| *signature == UNTRACKED)
    }

    /// The same file with another choice of entries.
    pub(crate) fn select(&self, wanted: impl FnMut(&Entry) -> bool) -> Option<Self> {
        Self::parse(Arc::clone(&self.bytes), wanted)
    }

    pub(crate) fn entry(&self, name: &[u8]) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by(|entry| entry.name.as_slice().cmp(name)).ok()?)
    }

    /// The file with each entry that was kept as `change` makes it, and with the checksum that it had. Only `git fsck`
    /// checks that, while others go by it to see whether the index has been replaced.
    pub(crate) fn rewrite(&self, mut change: impl FnMut(&Entry) -> Entry) -> Vec<u8> {
        let part = |range: Range<usize>| self.bytes.get(range).unwrap_or_default();
        let mut file = Vec::with_capacity(self.bytes.len() + 8 * self.entries.len());
        let (mut copied, mut longer_entries) = (0, self.longer_entries);
        for old in &self.entries {
            file.extend(part(copied..old.place.start));
            let (new, start) = (change(old), file.len());
            let more = new.more_flags();
            let flags = new.flags & !HAS_MORE_FLAGS | more.map_or(0, |_| HAS_MORE_FLAGS);
            file.extend([new.status.as_bytes(), &new.hash, U16::new(flags as u16).as_bytes()].concat());
            file.extend([more.as_slice().as_bytes(), part(old.spelling.clone())].concat());
            if !self.is_compact {
                file.resize(start + (file.len() - start).next_multiple_of(8), 0);
            }
            longer_entries =
                longer_entries + usize::from(more.is_some()) - usize::from(old.more_flags().is_some());
            copied = old.place.end;
        }
        let checksum = self.bytes.len() - self.hash_length..self.bytes.len();
        file.extend(part(copied..self.end));
        let kept = self.extensions.iter().filter(|(signature, _)| !DROPPED.contains(signature));
        for range in kept.map(|(_, range)| range).chain([&checksum]) {
            file.extend(part(range.clone()));
        }
        if let Some(version) = file.get_mut(VERSION).filter(|_| !self.is_compact) {
            version.copy_from_slice(U32::new(if longer_entries == 0 { 2 } else { 3 }).as_bytes());
        }
        file
    }

    /// Gives a rewritten file its own checksum.
    pub(crate) fn sign(&self, file: &mut Vec<u8>) {
        file.truncate(file.len().saturating_sub(self.hash_length));
        match self.hash_length {
            SHA1_LENGTH => file.extend(sha1_smol::Sha1::from(&file).digest().bytes()),
            _ => file.extend(Sha256::digest(&file)),
        }
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    /// All of an index but its bytes.
    fn index(&mut self, hash_length: usize, mut wanted: impl FnMut(&Entry) -> bool) -> Option<Index> {
        self.take().filter(|&signature: &[u8; 4]| signature == SIGNATURE)?;
        let [version, count] = self.take::<[U32; 2]>()?.map(U32::get);
        let is_compact = (2..=4).contains(&version).then_some(version == 4)?;
        let (name, status, hash) = (Vec::new(), Status::new_zeroed(), vec![0; hash_length]);
        let mut entry = Entry { name, status, hash, flags: 0, place: 0..0, spelling: 0..0 };
        let (mut entries, mut longer_entries, mut room) = (Vec::new(), 0, MAX_SIZE);
        for _ in 0..count {
            self.next_entry(is_compact, &mut entry)?;
            longer_entries += usize::from(entry.more_flags().is_some());
            if wanted(&entry) {
                room = room.checked_sub(entry.name.len())?;
                entries.push(entry.clone());
            }
        }
        let (end, extensions) = (self.offset, self.extensions()?);
        let (bytes, length) = (Arc::default(), count as usize);
        Some(Index { bytes, length, entries, is_compact, longer_entries, end, extensions, hash_length })
    }

    /// Reads over the entry before, with whose name this one's may begin.
    fn next_entry(&mut self, is_compact: bool, entry: &mut Entry) -> Option<()> {
        let (Entry { name, status, hash, flags, place, spelling }, start) = (entry, self.offset);
        *status = self.take()?;
        self.slice(hash.len())?.clone_into(hash);
        *flags = self.take::<U16>()?.get().into();
        if *flags & HAS_MORE_FLAGS != 0 {
            *flags |= u32::from(self.take::<U16>()?.get()) << 16;
        }
        spelling.start = self.offset;
        name.truncate(if is_compact { name.len().checked_sub(self.number()?)? } else { 0 });
        name.extend_from_slice(self.text()?);
        spelling.end = self.offset;
        if !is_compact {
            self.slice((self.offset - start).wrapping_neg() % 8)?;
        }
        *place = start..self.offset;
        // This tells the two lengths of hash apart, and bounds a name.
        (name.len() == (*flags & NAME_LENGTH) as usize).then_some(())
    }

    fn extensions(&mut self) -> Option<Vec<([u8; 4], Range<usize>)>> {
        let mut found = Vec::new();
        while self.offset != self.bytes.len() {
            let start = self.offset;
            let signature = self.take::<[u8; 4]>().filter(|signature| signature != b"link")?;
            let length = self.take::<U32>()?.get();
            self.slice(length as usize)?;
            found.push((signature, start..self.offset));
        }
        Some(found)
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
