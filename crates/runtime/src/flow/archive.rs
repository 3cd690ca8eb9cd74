//! Putting what an agent wrote into a run's folder: plain files only, with no secret in them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bailiwick_capsule::Redactor;
use camino::{Utf8Path, Utf8PathBuf};

use crate::runs::store::{ignore_missing, redactions_of};

/// Larger files are not searched for secrets.
const MOST_BYTES: u64 = 64 << 20;

/// Takes secrets out of an archive's files and names, and leaves nothing in it but files and folders.
pub(super) fn scrub(archive: &Utf8Path, redactor: &Redactor) -> io::Result<()> {
    let (mut pending, mut changed) = (vec![archive.as_std_path().to_owned()], String::new());
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        let path = if path == archive.as_std_path() { path } else { redact_name(path, redactor)? };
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

/// Gives the path that it then has.
fn redact_name(path: PathBuf, redactor: &Redactor) -> io::Result<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let clean = redactor.text(&name);
    if clean == name {
        return Ok(path);
    }
    let names = [clean.clone()].into_iter().chain((2..).map(|number| format!("{clean}.{number}")));
    let free = names.map(|name| path.with_file_name(name)).find(|free| !free.exists()).unwrap_or_default();
    fs::rename(path, &free).map(|()| free)
}

/// Says whether the file held a secret.
fn redact_file(path: &Path, redactor: &Redactor) -> io::Result<bool> {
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

/// Renames, or else copies the plain files to the other filesystem.
pub(super) fn relocate(from: &Path, to: &Path) -> io::Result<()> {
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
