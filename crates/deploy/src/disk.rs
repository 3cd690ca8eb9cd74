//! Records and locks that outlast a kill or a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::FORMAT;
use crate::error::{During, Error, Result};

/// A flush of the filesystem also waits for what other programs have written, so it pays only above this many.
#[cfg(target_os = "linux")]
const FLUSHED_ONE_BY_ONE: usize = 256;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

/// None for what does not exist.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn read_record<T: DeserializeOwned>(path: &Utf8Path) -> Result<Option<T>> {
    let Some(bytes) = if_present(fs::read(path)).during("read", path)? else { return Ok(None) };
    let damaged = |_| Error::Damaged(path.to_string());
    let Versioned { format, record } =
        serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(damaged)?;
    refuse_newer(path.as_str(), format)?;
    serde_json::from_value(record).map(Some).map_err(damaged)
}

pub(crate) fn write_record(path: &Utf8Path, record: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec_pretty(&Versioned { format: FORMAT, record }).during("write", path)?)
}

/// A value too large for JSON to be quick: the format, a checksum, and then postcard.
pub(crate) fn pack(value: &impl Serialize) -> Vec<u8> {
    // Only a sequence of unknown length fails to be written, and none is given.
    let body = postcard::to_stdvec(value).unwrap_or_default();
    [&FORMAT.to_le_bytes()[..], blake3::hash(&body).as_bytes(), &body].concat()
}

pub(crate) fn unpack<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    let damaged = || Error::Damaged(what.to_owned());
    let (format, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    refuse_newer(what, u32::from_le_bytes(*format))?;
    let (_, body) =
        rest.split_first_chunk().filter(|(sum, body)| blake3::hash(body) == **sum).ok_or_else(damaged)?;
    postcard::from_bytes(body).map_err(|_| damaged())
}

pub(crate) fn refuse_newer(what: &str, found: u32) -> Result<()> {
    if found > FORMAT { Err(Error::NewerFormat { what: what.to_owned(), found }) } else { Ok(()) }
}

/// Replaces a file whole, and durably. The caller has the lock of its store.
pub(crate) fn replace(path: &Utf8Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_file_name(".draft");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().during("write", path)?;
    sync_parent(path)
}

pub(crate) fn sync(path: &Utf8Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).during("flush", path)
}

pub(crate) fn sync_parent(path: &Utf8Path) -> Result<()> {
    sync(path.parent().unwrap_or(path))
}

/// Flushes files and folders of one filesystem. For many, one flush of all of it is quicker.
pub(crate) fn sync_all(paths: &[Utf8PathBuf]) -> Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(path) = paths.get(FLUSHED_ONE_BY_ONE) {
        return rustix::fs::syncfs(File::open(path).during("flush", path)?).during("flush", path);
    }
    paths.iter().try_for_each(|path| sync(path))
}

/// Makes a folder and those above it, durably.
pub(crate) fn make_folder(path: &Utf8Path) -> Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    fs::create_dir_all(path).during("make the folder", path)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Removes a file, a link or a whole folder, if it is there.
pub(crate) fn remove(path: &Utf8Path) -> Result<()> {
    let removed = path.symlink_metadata().and_then(|found| match found.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    if_present(removed).map(drop).during("remove", path)
}

/// The names in a folder, in no order; none if it does not exist.
pub(crate) fn names(folder: &Utf8Path) -> Result<Vec<String>> {
    let listing = if_present(folder.read_dir_utf8()).during("list", folder)?.into_iter().flatten();
    listing.map(|entry| entry.map(|entry| entry.file_name().to_owned()).during("list", folder)).collect()
}

/// An exclusive lock, which the kernel frees when its process ends.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: LockFile,
}

impl Lock {
    /// Waits for a folder's lock. None if the folder is gone, or went in the meantime.
    pub(crate) fn wait(folder: &Utf8Path) -> Result<Option<Self>> {
        let take = || {
            let file = LockFile(File::open(folder)?);
            file.lock()?;
            Ok((file.metadata()?.ino() == folder.metadata()?.ino()).then_some(Self { _file: file }))
        };
        Ok(if_present(take()).during("lock", folder)?.flatten())
    }

    /// None if someone has the lock, shared or not.
    pub(crate) fn attempt(path: &Utf8Path) -> Result<Option<Self>> {
        let file = File::open(path).during("lock", path)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            result => result.map(|()| Some(Self { _file: LockFile(file) })).during("lock", path),
        }
    }
}
