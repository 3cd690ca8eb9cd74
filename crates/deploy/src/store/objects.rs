//! Each content once.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;

use super::Store;
use crate::disk;
use crate::error::{During, Result};
use crate::tree::{Access, Blob, Digests, Supply, Tree, hash_file};

/// Longer than a tick of any filesystem's clock.
const TICK: Duration = Duration::from_secs(2);

/// How much content had to be stored.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sent {
    pub(crate) files: u64,
    pub(crate) bytes: u64,
}

impl Sent {
    pub(crate) fn of(files: &[(&str, &Blob)]) -> Self {
        Self { files: files.len() as u64, bytes: files.iter().map(|(_, blob)| blob.size).sum() }
    }
}

/// Links share their mode, so each mode of a content is an object of its own.
fn name_of(blob: &Blob) -> String {
    let digest = blake3::Hash::from(blob.digest);
    if blob.access == Access::Plain {
        digest.to_string()
    } else {
        format!("{digest}-{:o}", blob.access.mode())
    }
}

impl Store {
    pub(crate) fn object(&self, blob: &Blob) -> Utf8PathBuf {
        self.folder.join("objects").join(name_of(blob))
    }

    /// An object may have been torn by a kill, or edited through one of its links.
    pub(super) fn has(&self, blob: &Blob, digests: &Digests) -> bool {
        let path = self.object(blob);
        let Ok(metadata) = path.symlink_metadata() else { return false };
        let found = digests.blob(&metadata, Digests::stored(&metadata), || hash_file(&path, &mut io::sink()));
        found.is_ok_and(|found| found == *blob)
    }

    pub(super) fn add(&self, files: &[(&str, &Blob)], supply: Supply<'_>, digests: &Digests) -> Result<Sent> {
        let folder = self.folder.join("objects");
        disk::make_folder(&folder)?;
        let written = files.par_iter().map(|(path, blob)| {
            let object = self.object(blob);
            disk::remove(&object)?;
            let mut file = blob.create(&object).during("write", &object)?;
            supply(path, blob, &mut file)?;
            // Dated back, so that even an edit made at once changes its stamp.
            let metadata = file.set_modified(SystemTime::now() - TICK).and_then(|()| file.metadata());
            digests.note(Digests::stored(&metadata.during("write", &object)?), blob.digest);
            Ok(object)
        });
        let mut written = written.collect::<Result<Vec<_>>>()?;
        written.push(folder);
        disk::sync_all(&written)?;
        Ok(Sent::of(files))
    }

    /// A copy serves where the filesystem has no hard links, or the object has as many as it can.
    pub(super) fn place(&self, blob: &Blob, path: &Utf8Path) -> Result<()> {
        let object = self.object(blob);
        fs::hard_link(&object, path)
            .or_else(|_| fs::copy(&object, path).during("write", path).and_then(|_| disk::sync(path)))
    }

    /// Removes the objects that none of `trees` has. Folders that still link to one keep their content.
    pub(crate) fn sweep(&self, trees: impl IntoIterator<Item = Result<Tree>>) -> Result<()> {
        let mut blobs = HashSet::new();
        for tree in trees {
            blobs.extend(tree?.files().map(|(_, blob)| *blob));
        }
        let (folder, used) = (self.folder.join("objects"), blobs.iter().map(name_of).collect::<HashSet<_>>());
        let names = disk::names(&folder)?;
        names
            .iter()
            .filter(|name| !used.contains(*name))
            .try_for_each(|name| disk::remove(&folder.join(name)))
    }
}
