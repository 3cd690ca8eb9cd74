//! The step from the old image to the new: a list of renames that can be run again from any point.
//!
//! All new content is first written under `staging/`, so a failure up to then leaves the old image. Publishing the
//! journal commits the apply. Whoever finds a journal completes it, which needs no source and next to no space.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rayon::ThreadPoolBuilder;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, if_found};
use crate::format::{FORMAT, refuse_newer};
use crate::image::record::{JOURNAL, Locked, RESCUED, STAGING};
use crate::tree::{Dir, Hashing, Scan, file_type, flush, now};

const MANY_TO_REMOVE: u64 = 500;
const REMOVERS: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Journal {
    /// When the image was looked at. What was written later has not been weighed.
    pub(super) surveyed: i64,
    pub(super) moves: Vec<Move>,
    /// How many files the moves push aside.
    #[serde(skip)]
    pub(super) displaced: u64,
}

/// Clears a path, and puts there what `staging/` holds under the move's number, if that was meant to be anything.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Move {
    pub(super) path: OsString,
    pub(super) is_staged: bool,
    /// Whether what it displaces could be new work.
    pub(super) is_guarded: bool,
}

impl Journal {
    pub(super) fn find(image: &Locked) -> Result<Option<Self>> {
        let Some(bytes) = if_found(image.home.read(JOURNAL))? else { return Ok(None) };
        let (format, rest) = postcard::take_from_bytes(&bytes).map_err(|error| unreadable(image, &error))?;
        refuse_newer(format, image.home.path().join(JOURNAL))?;
        postcard::from_bytes(rest).map(Some).map_err(|error| unreadable(image, &error))
    }

    /// Publishes the journal, once it and the staged files of these numbers are on the disk.
    pub(super) fn commit(&self, image: &Locked, staging: &Dir, durable: &[usize]) -> Result<()> {
        staging.write(
            JOURNAL,
            &postcard::to_stdvec(&(FORMAT, self)).map_err(|error| unreadable(image, &error))?,
        )?;
        let names = durable.iter().map(usize::to_string).chain([JOURNAL.to_owned()]);
        flush(&names.map(|name| staging.path().join(name)).collect::<Vec<_>>())?;
        staging.rename(JOURNAL, &image.home, JOURNAL)
    }

    /// Makes the moves that are left, and returns where any work that was in their way has gone.
    /// `after_moves` runs while the image still counts as unfinished.
    pub(super) fn complete(&self, image: &Locked, after_moves: impl FnOnce()) -> Result<Vec<PathBuf>> {
        let staging = image.home.child(STAGING)?;
        let mut mover = Mover { image, staging, surveyed: self.surveyed, rescued: Vec::new(), last: None };
        for (number, step) in self.moves.iter().enumerate() {
            mover.make(&number.to_string(), step)?;
        }
        after_moves();
        image.home.remove(JOURNAL)?;
        if let Err(error) = self.clear_staging(image) {
            tracing::warn!(%error, "the files that an apply replaced are still in the image's record");
        }
        Ok(mover.rescued)
    }

    /// Freeing a file's blocks can wait for the disk, so many files get more threads than there are cores.
    fn clear_staging(&self, image: &Locked) -> Result<()> {
        let clear = || image.home.remove(STAGING);
        let pool =
            (self.displaced > MANY_TO_REMOVE).then(|| ThreadPoolBuilder::new().num_threads(REMOVERS).build());
        // That many can run out of descriptors, so a second pass follows.
        let _ = pool.and_then(Result::ok).map(|pool| pool.install(clear));
        clear()
    }
}

fn unreadable(image: &Locked, error: &postcard::Error) -> Error {
    Error::Unreadable { path: image.home.path().join(JOURNAL), message: error.to_string() }
}

struct Mover<'a> {
    image: &'a Locked,
    staging: Dir,
    surveyed: i64,
    rescued: Vec<PathBuf>,
    /// The folder of the last move, which is usually that of the next.
    last: Option<(PathBuf, Dir)>,
}

impl Mover<'_> {
    fn make(&mut self, number: &str, step: &Move) -> Result<()> {
        let path = Path::new(&step.path);
        let (Some(way), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let is_due = match step.is_staged {
            true => self.staging.stat(number)?.is_some(),
            false => self.image.root.stat_beneath(path).is_some(),
        };
        if !is_due {
            return Ok(());
        }
        let parent = match self.last.take() {
            Some((last, parent)) if last == way => parent,
            _ => self.make_way(way, number)?,
        };
        self.displace(&parent, name, number, step.is_guarded)?;
        if step.is_staged {
            self.staging.rename(number, &parent, name)?;
        }
        self.last = Some((way.to_owned(), parent));
        Ok(())
    }

    /// Opens a folder of the image, and puts it back if something else has taken its place.
    fn make_way(&mut self, way: &Path, number: &str) -> Result<Dir> {
        let mut parent = self.image.root.child(".")?;
        for name in way {
            if !parent.stat(name)?.is_some_and(|stat| file_type(&stat).is_dir()) {
                self.displace(&parent, name, number, true)?;
                parent.make_child(name)?;
            }
            parent = parent.unlock_child(name)?;
        }
        Ok(parent)
    }

    fn displace(&mut self, parent: &Dir, name: &OsStr, number: &str, is_guarded: bool) -> Result<()> {
        let Some(stat) = parent.stat(name)? else { return Ok(()) };
        if file_type(&stat).is_dir() {
            parent.unlock_child(name)?;
        }
        let unique = format!("{}-{number}", now());
        if !(is_guarded && self.holds_new_work(parent, name)?) {
            return parent.rename(name, &self.staging, unique);
        }
        let refuge = self.image.home.ensure_child(RESCUED)?.make_child(unique)?;
        self.rescued.push(refuge.path().join(name));
        parent.rename(name, &refuge, name)
    }

    fn holds_new_work(&self, parent: &Dir, name: &OsStr) -> Result<bool> {
        let found = Scan::new(Hashing::Familiar, &|_| {}).trusting().entry(parent, name, None, 0)?;
        let mut files = found.iter().flat_map(|found| found.leaves(Path::new("")));
        Ok(files.any(|(_, file)| file.stamp.changed >= self.surveyed))
    }
}
