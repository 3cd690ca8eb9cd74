//! Making files outlast a power cut.

use std::fs::File;
use std::path::Path;
use std::thread;

use crate::error::{During, Result};

/// Each flush waits for the disk, so they run side by side.
const THREADS: usize = 8;
/// Past this many files, flushing their whole filesystem is quicker.
#[cfg(target_os = "linux")]
const MOST_ONE_BY_ONE: usize = 128;

/// Flushes files and folders that lie on one filesystem, where no agent can write.
pub(crate) fn flush(paths: &[impl AsRef<Path> + Sync]) -> Result<()> {
    let Some(first) = paths.first() else { return Ok(()) };
    #[cfg(target_os = "linux")]
    if paths.len() > MOST_ONE_BY_ONE {
        return File::open(first).and_then(|file| Ok(rustix::fs::syncfs(file)?)).during("flush", first);
    }
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || one_by_one(share));
        let started: Vec<_> = paths.chunks(paths.len().div_ceil(THREADS)).map(start).collect();
        started.into_iter().try_for_each(|flusher| {
            flusher.during("flush", first)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

fn one_by_one(paths: &[impl AsRef<Path>]) -> Result<()> {
    paths.iter().try_for_each(|path| File::open(path).and_then(|file| file.sync_all()).during("flush", path))
}
