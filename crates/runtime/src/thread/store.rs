//! A folder of threads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;

use super::log::{Log, Position};
use super::{Error, History, Thread};
use crate::Cancel;

const MOST_KEPT: usize = 1024;
const MOST_KEPT_BYTES: u64 = 128 << 20;

/// A folder of threads, each a file. It and its clones keep the latest in memory, and read only what has been
/// added since.
///
/// Keep the folder out of every agent's reach.
#[derive(Debug, Clone)]
pub struct Threads {
    folder: Utf8PathBuf,
    shelf: Shelf,
}

impl Threads {
    /// The folder is made when the first thread is opened.
    pub fn new(folder: impl Into<Utf8PathBuf>) -> Self {
        Self { folder: folder.into(), shelf: Shelf::default() }
    }

    /// The thread of this name, which may be any text; a new one if there is none. This waits while another
    /// request, in this process or any other, has it.
    pub fn open(&self, name: &str, cancel: &Cancel) -> Result<Thread, Error> {
        let mut log = Log::lock(self.file(name), cancel)?;
        let kept = self.shelf.take(log.file());
        let kept = kept.and_then(|Kept { position, history, .. }| log.resume(position).then_some(history));
        let mut history = kept.unwrap_or_default();
        log.read_on(name, &mut history.messages)?;
        Ok(Thread { history, stored: Some((log, self.shelf.clone())) })
    }

    /// Where a thread is kept: the plain letters of its name for people, and a hash of all of it.
    pub fn file(&self, name: &str) -> Utf8PathBuf {
        let words =
            name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let readable = words.take(8).collect::<Vec<_>>().join("-");
        let readable = if readable.is_empty() { "thread" } else { &readable };
        self.folder
            .join(format!("{readable:.48}.{:.32}.jsonl", blake3::hash(name.as_bytes()).to_hex().as_str()))
    }
}

/// The histories of threads that nobody has open.
#[derive(Debug, Clone, Default)]
pub(super) struct Shelf(Arc<Mutex<Shelved>>);

#[derive(Debug, Default)]
struct Shelved {
    threads: HashMap<Utf8PathBuf, Kept>,
    bytes: u64,
}

#[derive(Debug)]
struct Kept {
    position: Position,
    history: History,
    since: Instant,
}

impl Shelf {
    fn take(&self, file: &Utf8Path) -> Option<Kept> {
        self.0.lock().take(file)
    }

    pub(super) fn put(&self, file: &Utf8Path, position: Position, history: History) {
        let mut shelved = self.0.lock();
        shelved.take(file);
        while shelved.threads.len() >= MOST_KEPT || shelved.bytes > MOST_KEPT_BYTES {
            let oldest = shelved.threads.iter().min_by_key(|(_, kept)| kept.since);
            let Some(oldest) = oldest.map(|(file, _)| file.clone()) else { break };
            shelved.take(&oldest);
        }
        shelved.bytes += position.bytes;
        shelved.threads.insert(file.to_owned(), Kept { position, history, since: Instant::now() });
    }
}

impl Shelved {
    fn take(&mut self, file: &Utf8Path) -> Option<Kept> {
        self.threads.remove(file).inspect(|kept| self.bytes -= kept.position.bytes)
    }
}
