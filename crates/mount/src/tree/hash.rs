//! The digest of a file's content. The pieces of a large file are read on every core.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use blake3::Hasher;
use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};

use super::{Dir, Stamp};
use crate::digest::Digest;
use crate::error::{During, Result};
use crate::progress::{Progress, Reporter};

/// The most that one thread hashes in a row.
const PIECE: u64 = if cfg!(test) { 2 * BUFFER } else { 8 << 20 };
/// What fits a core's own cache.
const BUFFER: u64 = 256 << 10;

/// A regular file's digest and size.
pub(super) fn hash(dir: &Dir, name: &OsStr, progress: Reporter<'_>) -> Result<(Digest, u64)> {
    let (file, stat) = dir.open_file(name)?;
    // Stopping at the size saves a call, and ends the reading of a file that keeps growing.
    let (reader, size) = (Reader { file, progress }, Stamp::of(&stat).size);
    let hashed = match size > PIECE {
        true => (reader.halves(0, size))
            .map(|[left, right]| (Digest::new(hazmat::merge_subtrees_root(&left, &right, Mode::Hash)), size)),
        false => reader.piece(0, size).map(|hasher| (Digest::new(hasher.finalize()), hasher.count())),
    };
    hashed.or_else(|error| Err(error).during("read", dir.path().join(name)))
}

struct Reader<'a> {
    file: File,
    progress: Reporter<'a>,
}

impl Reader<'_> {
    /// The two children of a node of BLAKE3's tree.
    fn halves(&self, start: u64, length: u64) -> io::Result<[ChainingValue; 2]> {
        let split = hazmat::left_subtree_len(length);
        let (left, right) =
            rayon::join(|| self.subtree(start, split), || self.subtree(start + split, length - split));
        Ok([left?, right?])
    }

    fn subtree(&self, start: u64, length: u64) -> io::Result<ChainingValue> {
        if length > PIECE {
            let [left, right] = self.halves(start, length)?;
            return Ok(hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash));
        }
        let hasher = self.piece(start, length)?;
        let whole = (hasher.count() == length).then(|| hasher.finalize_non_root());
        whole.ok_or_else(|| io::Error::other("it shrank while it was read"))
    }

    /// Hashes up to `length` bytes.
    fn piece(&self, start: u64, length: u64) -> io::Result<Hasher> {
        let mut hasher = Hasher::new();
        hasher.set_input_offset(start);
        let mut buffer = vec![0; length.min(BUFFER) as usize];
        while hasher.count() < length {
            buffer.truncate((length - hasher.count()) as usize);
            match self.file.read_at(&mut buffer, start + hasher.count()) {
                Ok(0) => break,
                Ok(count) => {
                    hasher.update(buffer.get(..count).unwrap_or_default());
                    (self.progress)(Progress::Read { bytes: count as u64 });
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(hasher)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_pieces_has_the_digest_of_its_bytes() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = Dir::open(scratch.path()).unwrap();
        let pattern: Vec<u8> = (0..251).collect();
        for size in [0, BUFFER + 1, PIECE + 1, 2 * PIECE + 1025] {
            let mut content = pattern.repeat(size as usize / pattern.len() + 1);
            content.truncate(size as usize);
            std::fs::write(scratch.path().join("file"), &content).unwrap();
            assert_eq!(hash(&dir, "file".as_ref(), &|_| {}).unwrap(), (Digest::of(content), size));
        }
    }
}
