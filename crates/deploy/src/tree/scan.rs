//! Listing a folder, and reading only the files that have changed.

use std::fs::{self, DirEntry, File, Metadata};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use bailiwick_resolve::Stamp;
use camino::Utf8Path;
use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Access, Blob, Digest, Node, Tree};
use crate::disk;
use crate::error::{During, Error, Result};

/// No workspace is this deep, and the walk recurses.
const MAX_DEPTH: usize = 128;

/// The digests of files that were read before, by their stamps. Losing it only costs time.
#[derive(Debug, Default)]
pub(crate) struct Digests {
    known: HashMap<u64, Digest>,
    /// What was asked for since, and is worth saving.
    used: Mutex<Vec<(u64, Digest)>>,
}

impl Digests {
    pub(crate) fn load(file: &Utf8Path) -> Self {
        let pairs = fs::read(file).ok().and_then(|bytes| disk::unpack::<Vec<_>>("", &bytes).ok());
        Self { known: pairs.into_iter().flatten().collect(), used: Mutex::default() }
    }

    pub(crate) fn save(&self, file: &Utf8Path) {
        // Removed first, as ext4 flushes a file that replaces another. The checksum tells a torn one.
        let bytes = disk::pack(&*self.used.lock());
        let _ = fs::remove_file(file);
        if let Err(error) = fs::write(file, bytes) {
            tracing::debug!(%file, %error, "the digests were not saved");
        }
    }

    /// The stamp of a file that people edit.
    pub(super) fn edited(metadata: &Metadata) -> Option<u64> {
        match Stamp::of(metadata) {
            Stamp::Revision(stamp) => Some(stamp),
            _ => None,
        }
    }

    /// The stamp of a stored file. It leaves out the change time, which each new hard link moves.
    pub(crate) fn stored(metadata: &Metadata) -> Option<u64> {
        let stamp = (metadata.dev(), metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        Some(foldhash::quality::FixedState::default().hash_one(stamp))
    }

    pub(crate) fn note(&self, stamp: Option<u64>, digest: Digest) {
        self.used.lock().extend(stamp.map(|stamp| (stamp, digest)));
    }

    /// What a file holds. `read` is called only if its stamp is new.
    pub(crate) fn blob(
        &self,
        metadata: &Metadata,
        stamp: Option<u64>,
        read: impl FnOnce() -> Result<Digest>,
    ) -> Result<Blob> {
        let digest = stamp.and_then(|stamp| self.known.get(&stamp).copied()).map_or_else(read, Ok)?;
        self.note(stamp, digest);
        Ok(Blob { digest, size: metadata.len(), access: Access::of(metadata.mode()) })
    }
}

/// The digest of a file, which is copied to `copy` on the way. A link is not followed.
pub(crate) fn hash_file(path: &Utf8Path, copy: &mut dyn Write) -> Result<Digest> {
    struct Both<'a>(blake3::Hasher, &'a mut dyn Write);

    impl Write for Both<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            self.1.write_all(bytes).map(|()| bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            self.1.flush()
        }
    }

    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
    let file = File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path);
    let mut both = Both(blake3::Hasher::new(), copy);
    file.and_then(|file| io::copy(&mut io::BufReader::with_capacity(64 << 10, file), &mut both))
        .during("copy", path)?;
    Ok(both.0.finalize().into())
}

/// One walk over a folder.
pub(super) struct Scan<'a> {
    pub(super) top: &'a Utf8Path,
    pub(super) digests: &'a Digests,
    pub(super) stamp: fn(&Metadata) -> Option<u64>,
    pub(super) includes: &'a (dyn Fn(&str) -> bool + Sync),
}

impl Tree {
    /// What a revision's folder really holds.
    pub(crate) fn of_stored(top: &Utf8Path, digests: &Digests) -> Result<Self> {
        Scan { top, digests, stamp: Digests::stored, includes: &|_| true }.run()
    }
}

impl Scan<'_> {
    pub(super) fn run(&self) -> Result<Tree> {
        let mut entries = self.folder("", 0)?;
        // Each folder's entries are in order already, which a merge sort makes use of.
        entries.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Tree(entries))
    }

    /// All that is beneath a folder. `prefix` is its path and a slash, or empty at the top.
    fn folder(&self, prefix: &str, depth: usize) -> Result<Vec<(String, Node)>> {
        if depth > MAX_DEPTH {
            return Err(Error::Unfit { path: prefix.to_owned(), reason: "it is over 128 folders deep" });
        }
        let folder = self.top.join(prefix);
        let listing = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let listing = listing.during("list", &folder)?.into_par_iter().with_min_len(64);
        let mut entries: Vec<_> =
            listing.filter_map(|entry| self.entry(prefix, &entry).transpose()).collect::<Result<_>>()?;
        entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        let inner: Vec<_> = entries.iter().filter(|(_, node)| *node == Node::Folder).collect();
        let beneath = inner.par_iter().map(|(path, _)| self.folder(&format!("{path}/"), depth + 1));
        let beneath: Vec<_> = beneath.collect::<Result<_>>()?;
        entries.extend(beneath.into_iter().flatten());
        Ok(entries)
    }

    fn entry(&self, prefix: &str, entry: &DirEntry) -> Result<Option<(String, Node)>> {
        let name = entry.file_name();
        let path = [prefix, &name.to_string_lossy()].concat();
        let unfit = |reason| Err(Error::Unfit { path: path.clone(), reason });
        if !(self.includes)(&path) {
            return Ok(None);
        }
        if name.to_str().is_none() {
            return unfit("its name is not UTF-8; rename it");
        }
        let whole = || self.top.join(&path);
        let metadata = entry.metadata().or_else(|error| Err(error).during("read", &whole()))?;
        let node = if metadata.is_file() {
            let read = || hash_file(&whole(), &mut io::sink());
            Node::File(self.digests.blob(&metadata, (self.stamp)(&metadata), read)?)
        } else if metadata.is_dir() {
            Node::Folder
        } else if metadata.is_symlink() {
            Node::Link(whole().read_link_utf8().during("read", &whole())?.into_string())
        } else {
            return unfit("it is a socket, a pipe or a device; move it away");
        };
        Ok(Some((path, node)))
    }
}
