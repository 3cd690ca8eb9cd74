//! An image that has been built.

mod environment;
mod placed;
mod policy;
pub(crate) mod record;
pub(crate) mod work;

use std::collections::BTreeMap;

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};

pub use self::environment::{Secrets, Variable};
use self::record::{Lock, Locked, OCCUPIED, Record};
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::git::Repository;
use crate::path::ImagePath;
use crate::plan::Terms;
use crate::tree::file_type;

/// A finished image: its paths, its environment and its policy.
#[derive(Clone, Debug)]
pub struct Image {
    folder: Utf8PathBuf,
    record: Record,
}

/// Marks an image as in use, until it is dropped.
#[derive(Debug)]
pub struct Occupancy {
    _lock: LockFile,
}

impl Image {
    /// Opens an image, after waiting for any apply to it. It is refused if it is unfinished, if a crash has torn
    /// a file, or if one of its paths has become a link, which a container would follow.
    ///
    /// The first use of an image after the machine has restarted reads all that was put there.
    pub fn open(folder: impl AsRef<Utf8Path>) -> Result<Self> {
        let folder = folder.as_ref().canonicalize_utf8().during("open the image", folder.as_ref())?;
        let (mut locked, mut record) = Locked::finished(&folder, Lock::Shared)?;
        if locked.may_be_torn() {
            drop(locked);
            (locked, record) = Locked::finished(&folder, Lock::Exclusive)?;
            if locked.may_be_torn()
                && let Some(path) = locked.find_torn()?
            {
                return Err(Error::Torn { folder, path });
            }
        }
        let is_sound = |path: &&ImagePath| {
            let kind = locked.root.stat_beneath(path.as_path()).map(|stat| file_type(&stat));
            kind.is_some_and(|kind| kind.is_dir() || kind.is_file())
        };
        if let Some(path) =
            record.terms.read_only.iter().chain(&record.terms.writable).find(|path| !is_sound(path))
        {
            return Err(Error::Damaged { folder, path: path.to_string() });
        }
        Ok(Self { folder, record })
    }

    pub(crate) fn new(folder: &Utf8Path, record: Record) -> Self {
        Self { folder: folder.to_owned(), record }
    }

    /// Its real, absolute path.
    pub fn folder(&self) -> &Utf8Path {
        &self.folder
    }

    /// The key of the plan that was last applied.
    pub fn key(&self) -> Digest {
        self.record.key
    }

    /// The session whose work it holds, if one was named.
    pub fn session(&self) -> Option<&str> {
        self.record.session.as_deref()
    }

    /// The manifest's identity, its agent, and what it hands to the host.
    pub fn terms(&self) -> &Terms {
        &self.record.terms
    }

    /// The files and folders that the agent may only read. The record is never among them.
    pub fn read_only(&self) -> &[ImagePath] {
        &self.terms().read_only
    }

    /// The folders that the agent may write. None lies inside another, or inside a read-only path.
    pub fn writable(&self) -> &[ImagePath] {
        &self.terms().writable
    }

    /// The clones and their submodules, with the commits that they were made at.
    pub fn repositories(&self) -> &BTreeMap<ImagePath, Repository> {
        &self.record.repositories
    }

    /// Keeps any apply from resetting or discarding the image's work. Hold it while a process runs there.
    pub fn occupy(&self) -> Result<Occupancy> {
        let (locked, record) = Locked::finished(&self.folder, Lock::Shared)?;
        if record.began != self.record.began {
            return Err(Error::Replaced { folder: self.folder.clone() });
        }
        let (file, _) = locked.home.open_file(OCCUPIED)?;
        file.lock_shared().during("lock", &self.folder)?;
        Ok(Occupancy { _lock: LockFile(file) })
    }
}

impl AsRef<Utf8Path> for Image {
    fn as_ref(&self) -> &Utf8Path {
        &self.folder
    }
}
