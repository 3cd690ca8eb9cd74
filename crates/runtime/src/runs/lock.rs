//! Locks that the kernel lets go of when their process dies.

use std::fs::{File, TryLockError};
use std::io;

use bailiwick_resolve::files::LockFile;
use camino::Utf8Path;

/// An open file that no other `Lock` has, in this process or another.
#[derive(Debug)]
pub(crate) struct Lock(LockFile);

impl Lock {
    pub(crate) fn wait_for(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(LockFile(file)))
    }

    /// Makes the file if need be, and waits for it.
    pub(crate) fn at(path: &Utf8Path) -> io::Result<Self> {
        Self::wait_for(open(path)?)
    }

    pub(crate) fn try_at(path: &Utf8Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(LockFile(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// It needs no right to write, and holds the file for a moment if nobody else does.
    pub(crate) fn is_held(path: &Utf8Path) -> bool {
        let look = |file: File| matches!(LockFile(file).try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(path).is_ok_and(look)
    }

    pub(crate) fn file(&self) -> &File {
        &self.0
    }
}

fn open(path: &Utf8Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}
