//! Revisions as folders on disk.
//!
//! ```text
//! objects/     each content once, named for its digest
//! revisions/N  a revision, whose files are hard links to objects
//! spare/N      a folder that nobody reads any more
//! digests      the stamps of files that need not be read again
//! ```
//!
//! Making ten thousand links takes longer than the rest of a deploy. So a new revision is made from a spare folder,
//! by changing only what differs.

mod objects;

use std::collections::BTreeSet;
use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;

pub(crate) use self::objects::Sent;
use crate::disk::{self, Lock};
use crate::error::{During, Result};
use crate::tree::{Blob, Digests, Node, Supply, Tree};

/// The file that marks a worker's copy of a database.
pub(crate) const COPY: &str = "copy";
/// From this many paths on, a tree is worth keeping spare folders for.
const LARGE: usize = 500;
const SPARES: usize = 2;

/// A store, locked against other writers.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) folder: Utf8PathBuf,
    _lock: Lock,
}

/// A revision's folder in the making.
pub(crate) struct Draft<'a> {
    store: &'a Store,
    digests: &'a Digests,
    tree: &'a Tree,
    folder: Utf8PathBuf,
    /// What the folder holds so far.
    present: Tree,
}

impl Store {
    pub(crate) fn create(folder: &Utf8Path) -> Result<Self> {
        loop {
            disk::make_folder(folder)?;
            if let Some(store) = Self::open(folder)? {
                return Ok(store);
            }
        }
    }

    pub(crate) fn open(folder: &Utf8Path) -> Result<Option<Self>> {
        Ok(Lock::wait(folder)?.map(|lock| Self { folder: folder.to_owned(), _lock: lock }))
    }

    /// None while someone else writes.
    pub(crate) fn open_if_idle(folder: &Utf8Path) -> Result<Option<Self>> {
        Ok(Lock::attempt(folder)?.map(|lock| Self { folder: folder.to_owned(), _lock: lock }))
    }

    pub(crate) fn digests_file(folder: &Utf8Path) -> Utf8PathBuf {
        folder.join("digests")
    }

    pub(crate) fn revision(&self, number: u64) -> Utf8PathBuf {
        self.folder.join(format!("revisions/{number}"))
    }

    /// The revisions that have a folder.
    pub(crate) fn numbers(&self) -> Result<BTreeSet<u64>> {
        Ok(disk::names(&self.folder.join("revisions"))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Whether a revision's folder holds `tree`, and nobody has edited it.
    pub(crate) fn is_intact(&self, number: u64, tree: &Tree, digests: &Digests) -> bool {
        Tree::of_stored(&self.revision(number), digests).is_ok_and(|present| present == *tree)
    }

    /// Starts on a folder for `tree`, from a spare one if there is any.
    pub(crate) fn draft<'a>(&'a self, tree: &'a Tree, digests: &'a Digests) -> Result<Draft<'a>> {
        let spare = self.folder.join("spare");
        for folder in disk::names(&spare)?.iter().map(|name| spare.join(name)) {
            match Tree::of_stored(&folder, digests) {
                Ok(present) => return Ok(Draft { store: self, digests, tree, folder, present }),
                Err(_) => disk::remove(&folder)?,
            }
        }
        self.empty_draft("new", tree, digests)
    }

    fn empty_draft<'a>(&'a self, name: &str, tree: &'a Tree, digests: &'a Digests) -> Result<Draft<'a>> {
        let folder = self.folder.join("spare").join(name);
        disk::make_folder(&folder)?;
        Ok(Draft { store: self, digests, tree, folder, present: Tree::default() })
    }

    /// Takes away the folders that are not `needed` and that no reader holds. The newest few stay, for programs
    /// that read `current/` and know nothing of locks.
    pub(crate) fn retire(&self, needed: &BTreeSet<u64>, live: &Tree) -> Result<()> {
        let spare = self.folder.join("spare");
        let courtesy = if live.len() < LARGE { 8 } else { 1 };
        disk::make_folder(&spare)?;
        for number in self.numbers()?.iter().rev().filter(|number| !needed.contains(number)).skip(courtesy) {
            let folder = self.revision(*number);
            if let Some(_unread) = Lock::attempt(&folder)? {
                fs::rename(&folder, spare.join(number.to_string())).during("retire", &folder)?;
            }
        }
        disk::names(&spare)?.iter().skip(SPARES).try_for_each(|name| disk::remove(&spare.join(name)))
    }
}

impl Draft<'_> {
    /// The files whose content the store lacks, one for each content.
    pub(crate) fn missing(&self) -> Vec<(&str, &Blob)> {
        let mut wanted: Vec<_> = self.present.new_files(self.tree).collect();
        wanted.sort_by_key(|(_, blob)| *blob);
        wanted.dedup_by_key(|(_, blob)| *blob);
        wanted.into_par_iter().filter(|(_, blob)| !self.store.has(blob, self.digests)).collect()
    }

    /// Stores the content of `files`.
    pub(crate) fn receive(&self, files: &[(&str, &Blob)], supply: Supply<'_>) -> Result<Sent> {
        self.store.add(files, supply, self.digests)
    }

    /// Completes the folder from the stored content, and makes it the revision `number`, durably.
    pub(crate) fn finish(self, number: u64) -> Result<()> {
        let (store, revision) = (self.store, self.store.revision(number));
        self.patch()?;
        let is_first = store.numbers()?.is_empty();
        disk::make_folder(&store.folder.join("revisions"))?;
        fs::rename(&self.folder, &revision).during("make", &revision)?;
        disk::sync_parent(&revision)?;
        if is_first && self.tree.len() >= LARGE {
            for spare in (0..SPARES).map(|at| format!("first-{at}")) {
                disk::remove(&store.folder.join("spare").join(&spare))?;
                store.empty_draft(&spare, self.tree, self.digests)?.patch()?;
            }
        }
        Ok(())
    }

    /// Makes the folder hold the tree, durably.
    fn patch(&self) -> Result<()> {
        let differences: Vec<_> =
            self.present.differences(self.tree).map(|each| (self.folder.join(each.path), each)).collect();
        for (path, _) in differences.iter().rev().filter(|(_, each)| each.old.is_some()) {
            disk::remove(path)?;
        }
        for (path, _) in differences.iter().filter(|(_, each)| each.new == Some(&Node::Folder)) {
            fs::create_dir(path).during("make the folder", path)?;
        }
        differences.par_iter().try_for_each(|(path, each)| match each.new {
            Some(Node::File(blob)) => self.store.place(blob, path),
            Some(Node::Link(target)) => std::os::unix::fs::symlink(target, path).during("write", path),
            _ => Ok(()),
        })?;
        let folders: BTreeSet<_> = differences.iter().filter_map(|(path, _)| path.parent()).collect();
        disk::sync_all(
            &folders.into_iter().filter(|folder| folder.is_dir()).map(Into::into).collect::<Vec<_>>(),
        )
    }
}
