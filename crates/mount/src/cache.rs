//! The cache that a machine's images share. No image depends on it, so any of it may be removed.
//!
//! | Path | Holds |
//! |---|---|
//! | `digests-v1/<digest of a path>` | The tree last seen at a source's path |
//! | `blobs-v1/<digest>` | A file from a host's [`Source`](crate::Source), or from a tier that is not on disk |
//! | `git-v1/<digest of a URL>/` | A repository's mirror and checkouts |
//!
//! A new layout gets folders with a new number, and a cache that holds one is refused.
//!
//! Files appear by rename. Whoever uses the cache holds a shared lock on its folder, and pruning an exclusive one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::digest::Digest;
use crate::error::{During, Error, Result, if_found};
use crate::format::FORMAT;
use crate::progress::Reporter;
use crate::tree::{Dir, Hashing, Node, Origin, Scan, flush, store};

const DIGESTS: &str = "digests-v1";
const BLOBS: &str = "blobs-v1";
const GIT: &str = "git-v1";

/// How many blobs share a flush, and are fetched again after a failure.
const BLOBS_AT_ONCE: usize = 2_048;

/// What pruning removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many mirrors, served files and lists of digests.
    pub entries: u64,
    /// Their size.
    pub bytes: u64,
}

/// The cache, held against pruning.
pub(crate) struct Cache<'a> {
    folder: &'a Utf8Path,
    pub(crate) progress: Reporter<'a>,
    _lock: Option<LockFile>,
}

impl<'a> Cache<'a> {
    /// A cache that cannot be made only fails the work that cannot do without it, which folders can.
    pub(crate) fn open(folder: &'a Utf8Path, progress: Reporter<'a>) -> Result<Self> {
        // It holds private repositories.
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let lock = File::open(folder).ok().map(LockFile).filter(|folder| folder.lock_shared().is_ok());
        refuse_newer(folder)?;
        Ok(Self { folder, progress, _lock: lock })
    }

    /// Scans a file or folder, reading only what has changed since any process last did.
    pub(crate) fn scan(&self, path: &Path) -> Result<Node> {
        let memory =
            self.folder.join(DIGESTS).join(Digest::of(path.as_os_str().as_encoded_bytes()).to_string());
        let earlier = {
            let bytes = fs::read(&memory).unwrap_or_default();
            store::decode(&bytes, memory.as_ref())?.filter(|_| store::is_of_this_boot(bytes.as_slice()))
        };
        let scan = Scan::new(Hashing::Everything, self.progress);
        let (parent, name) = Dir::parent_of(path)?;
        let tree = scan.entry(&parent, &name, earlier.as_ref(), 0)?.ok_or(io::ErrorKind::NotFound);
        let tree = tree.during("read", path)?;
        if !scan.worth_remembering() {
            mark_used(&memory);
        } else if let Err(error) = publish(&memory, store::encode(&tree)) {
            tracing::debug!(%error, "digests are not remembered");
        }
        Ok(tree.from(Origin::Disk(parent.path().join(name))))
    }

    /// Where the file under `key` is kept.
    pub(crate) fn blob(&self, key: Digest) -> Utf8PathBuf {
        self.folder.join(BLOBS).join(key.to_string())
    }

    /// Has `fill` write each of these blobs that is not there. Nothing else can tell a torn one, so they are flushed.
    pub(crate) fn store_blobs<T: Sync>(
        &self,
        wanted: &[(Digest, T)],
        fill: impl Fn(&T, &mut File) -> Result<()> + Sync,
    ) -> Result<()> {
        for batch in wanted.chunks(BLOBS_AT_ONCE) {
            let places = batch.par_iter().map(|(key, item)| (self.blob(*key), item));
            let drafts = places.filter(|(path, _)| !mark_used(path)).map(|(path, item)| {
                let mut draft = draft_for(&path).during("write", &path)?;
                fill(item, draft.as_file_mut()).map(|()| (draft.into_temp_path(), path))
            });
            let (drafts, paths): (Vec<_>, Vec<_>) = drafts.collect::<Result<_>>()?;
            flush(&drafts)?;
            for (draft, path) in drafts.into_iter().zip(paths) {
                draft.persist(&path).during("write", &path)?;
            }
        }
        Ok(())
    }

    pub(crate) fn repository_folder(&self, url: &str) -> Result<Utf8PathBuf> {
        let folder = self.folder.join(GIT).join(Digest::of(url).to_string());
        fs::create_dir_all(&folder).during("create", &folder)?;
        mark_used(&folder);
        Ok(folder)
    }
}

fn refuse_newer(folder: &Utf8Path) -> Result<()> {
    let formats = folder.read_dir_utf8().into_iter().flatten().flatten().filter_map(|entry| {
        let (kind, format) = entry.file_name().split_once("-v")?;
        let is_ours = [DIGESTS, BLOBS, GIT].iter().any(|ours| ours.split('-').next() == Some(kind));
        format.parse().ok().filter(|_| is_ours)
    });
    match formats.max() {
        Some(found) if found > FORMAT => Err(Error::NewerCache { folder: folder.to_owned(), found }),
        _ => Ok(()),
    }
}

/// Replaces a file in one step. A crash may leave it torn, which its reader must be able to tell.
pub(crate) fn publish(path: &Utf8Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = |mut draft: NamedTempFile| {
        draft.write_all(content.as_ref())?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    draft_for(path).and_then(write).during("write", path)
}

fn draft_for(path: &Utf8Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    NamedTempFile::new_in(folder)
}

/// An entry's time says when it was last used, to the hour: setting it also changes the entry's stamp.
/// Returns whether the entry exists.
fn mark_used(path: &Utf8Path) -> bool {
    let Ok(entry) = File::open(path) else { return false };
    if entry.metadata().is_ok_and(|metadata| age(&metadata) > Duration::from_secs(3600)) {
        let _ = entry.set_modified(SystemTime::now());
    }
    true
}

fn age(metadata: &fs::Metadata) -> Duration {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

pub(crate) fn prune(folder: &Utf8Path, unused_for: Duration) -> Result<Pruned> {
    let mut pruned = Pruned::default();
    let Some(cache) = if_found(Dir::open(folder))? else { return Ok(pruned) };
    let lock = cache.lock_file()?;
    lock.lock().during("lock", folder)?;
    refuse_newer(folder)?;
    for bucket in [DIGESTS, BLOBS, GIT] {
        let Some(bucket) = if_found(cache.child(bucket))? else { continue };
        for name in bucket.names()? {
            let path = bucket.path().join(&name);
            if age(&path.symlink_metadata().during("inspect", &path)?) < unused_for {
                continue;
            }
            let entry = Scan::new(Hashing::Familiar, &|_| {}).entry(&bucket, &name, None, 0)?;
            pruned.entries += 1;
            pruned.bytes += entry.map_or(0, |entry| entry.bytes());
            // Half a mirror must never be taken for a whole one.
            let doomed = format!(".pruned-{}", crate::tree::now());
            bucket.rename(&name, &bucket, &doomed)?;
            bucket.remove(doomed)?;
        }
    }
    Ok(pruned)
}
