//! What an image knows of itself, in `.bailiwick/`.
//!
//! | Name | Holds |
//! |---|---|
//! | `record.json` | A [`Record`] |
//! | `plan.json` | The plan, for people and tools |
//! | `placed` | The tree that the plan put there, with stamps. What differs from it is work or damage |
//! | `harvested` | A digest of the work at the last harvest that succeeded |
//! | `occupied` | Locked while a process runs in the image |
//! | `journal`, `staging/` | An apply under way. With a journal, the image is unfinished |
//! | `rescued/` | Work that appeared during an apply, where the apply had to write |
//!
//! The folder itself is the image's lock.

use std::collections::BTreeMap;
use std::path::Path;

use bailiwick_resolve::files::LockFile;
use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{During, Error, Result, if_found};
use crate::format::{FORMAT, from_json};
use crate::git::Repository;
use crate::path::{ImagePath, RECORD_FOLDER};
use crate::plan::{MountPlan, Terms};
use crate::tree::{Dir, flush, now};

pub(crate) const RECORD: &str = "record.json";
pub(crate) const PLAN: &str = "plan.json";
pub(crate) const PLACED: &str = "placed";
pub(crate) const HARVESTED: &str = "harvested";
pub(crate) const OCCUPIED: &str = "occupied";
pub(crate) const JOURNAL: &str = "journal";
pub(crate) const STAGING: &str = "staging";
pub(crate) const RESCUED: &str = "rescued";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    pub(crate) key: Digest,
    pub(crate) session: Option<String>,
    /// When the session got the image, in microseconds since 1970. It tells apart two that have one name, or none.
    pub(crate) began: i64,
    pub(crate) terms: Terms,
    pub(crate) repositories: BTreeMap<ImagePath, Repository>,
    /// For each writable folder and each repository, a digest of what the plan puts there.
    contents: BTreeMap<ImagePath, Digest>,
}

impl Record {
    /// The record that follows `old`. Naming no session resumes the old one.
    pub(crate) fn new(plan: &MountPlan, session: Option<&String>, old: Option<&Self>) -> Self {
        let resumed = old.filter(|old| session.is_none() || old.session.as_ref() == session);
        let (session, began) =
            resumed.map_or_else(|| (session.cloned(), now() / 1000), |old| (old.session.clone(), old.began));
        let (terms, repositories) = (plan.terms().clone(), plan.repositories());
        let paths = terms.writable.iter().chain(repositories.keys());
        let contents = paths.map(|path| (path.clone(), plan.digest_beneath(path))).collect();
        Self { format: FORMAT, key: plan.key(), session, began, terms, repositories, contents }
    }

    /// Whether both records put the same in this writable folder or repository.
    pub(crate) fn agrees_on(&self, other: &Self, path: &ImagePath) -> bool {
        self.contents.get(path).is_some_and(|digest| other.contents.get(path) == Some(digest))
    }

    /// Makes the writable folder and the repository around `path` agree with no plan.
    pub(crate) fn distrust(&mut self, path: &Path) {
        self.contents.retain(|root, _| !root.covers(path));
    }
}

/// An image's folder and its record folder, which is locked.
#[derive(Debug)]
pub(crate) struct Locked {
    pub(crate) root: Dir,
    pub(crate) home: Dir,
    _lock: LockFile,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
}

impl Locked {
    /// Waits for any apply to end. `None` if there is no record folder.
    pub(crate) fn open(root: Dir, lock: Lock) -> Result<Option<Self>> {
        if !root.has_folder(RECORD_FOLDER) {
            return Ok(None);
        }
        let home = root.child(RECORD_FOLDER)?;
        let file = home.lock_file()?;
        match lock {
            Lock::Shared => file.lock_shared(),
            Lock::Exclusive => file.lock(),
        }
        .during("lock", home.path())?;
        Ok(Some(Self { root, home, _lock: file }))
    }

    /// Opens an image that an apply has finished.
    pub(crate) fn finished(folder: &Utf8Path, lock: Lock) -> Result<(Self, Record)> {
        let locked = Self::open(Dir::open(folder)?, lock)?;
        let locked = locked.ok_or_else(|| Error::NotAnImage { folder: folder.to_owned() })?;
        match locked.record()? {
            Some(record) if !locked.has(JOURNAL)? => Ok((locked, record)),
            _ => Err(Error::Unfinished { folder: folder.to_owned() }),
        }
    }

    pub(crate) fn has(&self, name: &str) -> Result<bool> {
        Ok(self.home.stat(name)?.is_some())
    }

    pub(crate) fn record(&self) -> Result<Option<Record>> {
        let bytes = if_found(self.home.read(RECORD))?;
        bytes.map(|bytes| from_json(&bytes, self.home.path().join(RECORD))).transpose()
    }

    /// Writes a file of the record, which appears whole or not at all.
    pub(crate) fn publish(&self, name: &str, content: &[u8]) -> Result<()> {
        let draft = format!("{name}.draft");
        self.home.remove(&draft)?;
        let publish = || {
            self.home.write(&draft, content)?;
            flush(&[self.home.path().join(&draft)])?;
            self.home.rename(&draft, &self.home, name)
        };
        publish().inspect_err(|_| drop(self.home.remove(&draft)))
    }
}
