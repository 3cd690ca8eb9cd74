//! An append-only file of JSON lines, with one writer at a time.

use std::fs::File;
use std::io::{self, Read, Write};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use super::lock::Lock;

#[derive(Debug)]
pub(crate) struct Log {
    path: Utf8PathBuf,
    lock: Lock,
    length: u64,
}

impl Log {
    /// Waits for the last writer to let go, and gives the lines so far. A line that a kill cut short is dropped.
    pub(crate) fn open<T: DeserializeOwned>(path: &Utf8Path) -> Result<(Self, Vec<T>), Error> {
        let mut bytes = Vec::new();
        let mut open = || {
            let lock = Lock::wait_for(File::options().read(true).append(true).create(true).open(path)?)?;
            let mut file = lock.file();
            let (read, length) = (file.read_to_end(&mut bytes)?, whole_lines(&bytes).len());
            if length < read {
                file.set_len(length as u64)?;
            }
            Ok(Self { path: path.to_owned(), lock, length: length as u64 })
        };
        Ok((open().map_err(Error::of("open", path))?, parse(path, &bytes)?))
    }

    /// The lines so far, whether or not someone is writing more.
    pub(crate) fn read<T: DeserializeOwned>(path: &Utf8Path) -> Result<Vec<T>, Error> {
        match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            bytes => parse(path, &bytes.map_err(Error::of("read", path))?),
        }
    }

    pub(crate) fn append(&mut self, value: &impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(value).map_err(Error::damaged(&self.path))?;
        line.push(b'\n');
        // On a full disk, half a line must not spoil the next.
        let mut file = self.lock.file();
        let written = file.write_all(&line).inspect_err(|_| drop(file.set_len(self.length)));
        written.map_err(Error::of("write", &self.path))?;
        self.length += line.len() as u64;
        Ok(())
    }

    /// Makes the lines so far survive a power cut.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.lock.file().sync_data().map_err(Error::of("write", &self.path))
    }
}

/// `bytes` up to and with the last line end.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    bytes.iter().rposition(|byte| *byte == b'\n').and_then(|end| bytes.get(..=end)).unwrap_or_default()
}

fn parse<T: DeserializeOwned>(path: &Utf8Path, bytes: &[u8]) -> Result<Vec<T>, Error> {
    let values = serde_json::Deserializer::from_slice(whole_lines(bytes)).into_iter();
    values.collect::<Result<_, _>>().map_err(Error::damaged(path))
}
