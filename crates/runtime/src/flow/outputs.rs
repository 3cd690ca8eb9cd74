//! An agent's `outputs/`: one step's scratch, which is moved into the run's folder when the step ends.
//!
//! Steps of one agent may run at once, in one process or in several. Each takes a numbered seat by a lock. The first
//! has `outputs/` itself, and the others a folder inside it that they see under that name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use bailiwick_capsule::Redactor;
use camino::{Utf8Path, Utf8PathBuf};

use crate::runs::Error;
use crate::runs::lock::Lock;
use crate::runs::store::{ignore_missing, redactions_of};

const SPARE: &str = ".step-";
/// Larger files are not searched for secrets.
const MOST_BYTES: u64 = 64 << 20;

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
        if !archive.is_empty() {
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
            for entry in self
                .outputs
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter(|entry| !stays(&entry.file_name()))
            {
                fs::create_dir_all(archive)?;
                relocate(&entry.path(), &archive.as_std_path().join(entry.file_name()))?;
            }
        }
        scrub(archive, self.redactor)
    }
}

/// Takes secrets out of an archive's files and names, and leaves nothing in it but files and folders.
fn scrub(archive: &Utf8Path, redactor: &Redactor) -> io::Result<()> {
    let (mut pending, mut changed) = (vec![archive.as_std_path().to_owned()], String::new());
    while let Some(mut path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let name = path
            .file_name()
            .filter(|_| path != archive.as_std_path())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let clean = redactor.text(&name);
        if clean != name {
            let others = (2..).map(|number| format!("{clean}.{number}"));
            let free = [clean.clone()]
                .into_iter()
                .chain(others)
                .map(|name| path.with_file_name(name))
                .find(|free| !free.exists());
            let old = std::mem::replace(&mut path, free.unwrap_or_default());
            fs::rename(old, &path)?;
        }
        if found.is_dir() {
            pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        } else if !found.is_file() {
            fs::remove_file(&path)?;
        } else if found.len() <= MOST_BYTES && redact_file(&path, redactor)? {
            changed += &format!("{}\n", path.strip_prefix(archive).unwrap_or(&path).display());
        }
    }
    if changed.is_empty() { Ok(()) } else { fs::write(redactions_of(archive), changed) }
}

/// Says whether the file held a secret.
fn redact_file(path: &std::path::Path, redactor: &Redactor) -> io::Result<bool> {
    let Ok(bytes) = fs::read(path) else { return Ok(false) };
    // In a database, a tar file or a PDF, all that follows a secret must stay where it is.
    let cleaned = match std::str::from_utf8(&bytes)
        .ok()
        .filter(|text| !text.contains('\0') && !text.starts_with("%PDF"))
    {
        Some(text) => redactor.text(text).into_bytes(),
        None => redactor.in_place(&bytes),
    };
    if cleaned != bytes {
        // It may be a second name of a file elsewhere, which must stay as it is.
        fs::remove_file(path)?;
        File::create_new(path)?.write_all(&cleaned)?;
    }
    Ok(cleaned != bytes)
}

fn relocate(from: &std::path::Path, to: &std::path::Path) -> io::Result<()> {
    match (fs::rename(from, to), Utf8Path::from_path(from).zip(Utf8Path::from_path(to))) {
        (Err(error), Some((from, to))) if error.kind() == io::ErrorKind::CrossesDevices => {
            let kind = from.symlink_metadata()?.file_type();
            if kind.is_dir() {
                return copy_files(from, to).and_then(|()| fs::remove_dir_all(from));
            }
            kind.is_file().then(|| fs::copy(from, to)).transpose().and_then(|_| fs::remove_file(from))
        }
        (renamed, _) => renamed,
    }
}

pub(super) fn copy_files(from: &Utf8Path, to: &Utf8Path) -> io::Result<()> {
    files_beneath(from).into_iter().try_for_each(|file| {
        let target = to.join(&file);
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::remove_file(&target).or_else(ignore_missing)?;
        fs::copy(from.join(file), target).map(drop)
    })
}

/// The plain files beneath `top`, from there and in order. No link beneath it is followed.
pub(super) fn files_beneath(top: &Utf8Path) -> Vec<Utf8PathBuf> {
    let (mut pending, mut files) = (vec![Utf8PathBuf::new()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in top.join(&folder).read_dir_utf8().into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => pending.push(folder.join(entry.file_name())),
                Ok(kind) if kind.is_file() => files.push(folder.join(entry.file_name())),
                _ => {}
            }
        }
    }
    files.sort();
    files
}
