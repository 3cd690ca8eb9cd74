//! An agent's `outputs/`: one step's scratch, which is moved into the run's folder when the step ends.
//!
//! Steps of one agent may run at once, in one process or in several. Each takes a numbered seat by a lock. The first
//! has `outputs/` itself, and the others a folder inside it that they see under that name.

use std::os::unix::fs::FileExt;
use std::{fs, io};

use bailiwick_capsule::Redactor;
use camino::{Utf8Path, Utf8PathBuf};

use super::archive::{relocate, scrub};
use crate::runs::Error;
use crate::runs::lock::Lock;
use crate::runs::store::ignore_missing;

const SPARE: &str = ".step-";

/// One step's hold on a scratch folder.
#[derive(Debug)]
pub(super) struct Seat<'a> {
    /// Its file says where the folder's contents belong, so that the next step can put them there after a kill.
    lock: Lock,
    number: u32,
    runs: Utf8PathBuf,
    outputs: Utf8PathBuf,
    redactor: &'a Redactor,
}

impl<'a> Seat<'a> {
    /// `archive` is a path from `runs/`.
    pub(super) fn take(
        root: &Utf8Path,
        agent: &str,
        archive: &Utf8Path,
        redactor: &'a Redactor,
    ) -> Result<Self, Error> {
        let (runs, own) = (root.join("runs"), root.join("agents").join(agent));
        let take = || {
            let locks = runs.join(".seats").join(agent);
            fs::create_dir_all(&locks).and_then(|()| fs::create_dir_all(&own))?;
            let (outputs, mut taken) = (own.canonicalize_utf8()?.join("outputs"), None);
            for number in 1.. {
                let path = locks.join(number.to_string());
                match path.metadata().map(|found| found.len()) {
                    Err(_) if taken.is_some() => break,
                    Ok(0) if taken.is_some() => continue,
                    _ => {}
                }
                if let Some(lock) = Lock::try_at(&path)? {
                    let seat = Self { lock, number, runs: runs.clone(), outputs: outputs.clone(), redactor };
                    seat.clear()?;
                    taken.get_or_insert(seat);
                }
            }
            let seat = taken.ok_or(io::ErrorKind::QuotaExceeded)?;
            // What something other than a step put there is not this step's work, and is not lost either.
            seat.move_to(&runs.join(archive).with_extension("before"))?;
            seat.lock.file().write_all_at(archive.as_str().as_bytes(), 0)?;
            Ok(seat)
        };
        take().map_err(Error::of("prepare the outputs in", &own))
    }

    /// The folder that this step has in place of `outputs/`, if another step has that.
    pub(super) fn spare(&self) -> Option<Utf8PathBuf> {
        (self.number > 1).then(|| self.outputs.join(format!("{SPARE}{}", self.number)))
    }

    pub(super) fn leave(self) -> Result<(), Error> {
        self.clear().map_err(Error::of("archive", &self.outputs))
    }

    /// Moves what the seat's last step left to where it belongs.
    fn clear(&self) -> io::Result<()> {
        let mut note = vec![0; 4_096];
        let length = self.lock.file().read_at(&mut note, 0)?;
        let archive = String::from_utf8_lossy(note.get(..length).unwrap_or_default());
        // The folder of a run that has been pruned since is not made again.
        if archive.split_once('/').is_some_and(|(run, _)| self.runs.join(run).is_dir()) {
            self.move_to(&self.runs.join(&*archive))?;
        }
        self.lock.file().set_len(0)
    }

    /// Whole entries are renamed, and looked into only once they are out of every agent's reach.
    fn move_to(&self, archive: &Utf8Path) -> io::Result<()> {
        // An agent whose own policy lets it put a link here must not have that link's target emptied.
        if self.outputs.is_symlink() {
            return Ok(());
        }
        if let Some(spare) = self.spare() {
            if fs::remove_dir(&spare).or_else(ignore_missing).is_err() {
                fs::create_dir_all(archive.parent().unwrap_or(archive))?;
                relocate(spare.as_std_path(), archive.as_std_path())?;
            }
        } else {
            let stays = |name: &std::ffi::OsStr| {
                name == ".gitkeep" || name.as_encoded_bytes().starts_with(SPARE.as_bytes())
            };
            let entries = self.outputs.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|entry| !stays(&entry.file_name())) {
                fs::create_dir_all(archive)?;
                relocate(&entry.path(), &archive.as_std_path().join(entry.file_name()))?;
            }
        }
        scrub(archive, self.redactor)
    }
}
