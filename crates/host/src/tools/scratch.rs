//! Private temporary folders for the code that tools run.
//!
//! Each is locked while its host lives. A host that is killed cannot remove its own, so the next one does.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Once;

use camino::{Utf8Path, Utf8PathBuf};

const PREFIX: &str = "bailiwick-code-";

/// Removed when it is dropped.
pub(super) struct Scratch {
    path: Utf8PathBuf,
    _lock: File,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        static SWEEP: Once = Once::new();
        // The temporary folder may be large, and the first call is waiting.
        SWEEP.call_once(|| drop(std::thread::Builder::new().spawn(|| sweep(&std::env::temp_dir()))));
        loop {
            let made = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?;
            // A sweep can take it before it is locked, and then another is made.
            match File::open(&made).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if made.path().exists() => {
                    let path = made.path().canonicalize()?.try_into().map_err(io::Error::other)?;
                    drop(made.keep());
                    return Ok(Self { path, _lock: lock });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    /// Its real path, which is what a runtime's stack traces show.
    pub(super) fn path(&self) -> &Utf8Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn sweep(temporary: &Path) -> io::Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
    };
    for folder in temporary.read_dir()?.flatten().filter(is_ours).map(|entry| entry.path()) {
        if let Some(_lock) = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(folder);
        }
    }
    Ok(())
}
