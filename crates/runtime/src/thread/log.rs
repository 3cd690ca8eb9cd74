//! A thread's file: a header, then one message a line, in JSON.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::time::Duration;

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, Message};
use crate::Cancel;

pub(super) const VERSION: u64 = 1;
const LONGEST_NAP: Duration = Duration::from_millis(25);
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    /// For people. It is not read, so that any later header is refused by its version.
    #[serde(skip_deserializing)]
    thread: String,
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    #[serde(flatten)]
    record: &'a T,
    at: Timestamp,
}

/// How much of a file has been read.
#[derive(Debug, Clone, Default)]
pub(super) struct Position {
    pub(super) bytes: u64,
    lines: usize,
    /// With its time in it, this tells the file from one that has taken its place.
    last_line: Vec<u8>,
}

impl Position {
    /// Gives an empty buffer for the next line.
    fn pass(&mut self, line: Vec<u8>) -> Vec<u8> {
        self.bytes += line.len() as u64;
        self.lines += 1;
        self.last_line.clear();
        std::mem::replace(&mut self.last_line, line)
    }
}

enum Line {
    Blank,
    Header(Header),
    Message(Message),
}

fn parse(line: &[u8], has_header: bool) -> serde_json::Result<Line> {
    match line.strip_prefix(BOM).unwrap_or(line).trim_ascii() {
        [] => Ok(Line::Blank),
        json if has_header => serde_json::from_slice(json).map(Line::Message),
        json => serde_json::from_slice(json).map(Line::Header),
    }
}

/// The open file, locked.
#[derive(Debug)]
pub(super) struct Log {
    path: Utf8PathBuf,
    file: LockFile,
    position: Position,
}

impl Log {
    /// Opens or makes the file, and waits until no one else has it.
    pub(super) fn lock(path: Utf8PathBuf, cancel: &Cancel) -> Result<Self, Error> {
        let failed = |cause| Error::Io { file: path.clone(), cause };
        let file = open(&path).map(LockFile).map_err(failed)?;
        // A blocking lock could not be cancelled.
        let mut nap = Duration::from_micros(200);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { path, file, position: Position::default() }),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if cancel.wait(nap) => return Err(Error::Cancelled),
                Err(TryLockError::WouldBlock) => nap = LONGEST_NAP.min(nap * 2),
            }
        }
    }

    pub(super) fn file(&self) -> &Utf8Path {
        &self.path
    }

    pub(super) fn position(&self) -> &Position {
        &self.position
    }

    /// Goes on from where an earlier holder stopped, if the file is still the one that it left.
    pub(super) fn resume(&mut self, position: Position) -> bool {
        let mut found = vec![0; position.last_line.len()];
        let start = position.bytes - found.len() as u64;
        let is_same = self.file.read_exact_at(&mut found, start).is_ok() && found == position.last_line;
        if is_same {
            self.position = position;
        }
        is_same
    }

    /// Reads the rest of the file. A last line that a kill tore is cut off, and a new file gets its header.
    pub(super) fn read_on(&mut self, name: &str, messages: &mut Vec<Message>) -> Result<(), Error> {
        let Self { path, file, position } = self;
        let failed = |cause| Error::Io { file: path.clone(), cause };
        let (mut file, mut has_header) = (&**file, position.bytes > 0);
        file.seek(SeekFrom::Start(position.bytes)).map_err(failed)?;
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        while reader.read_until(b'\n', &mut line).map_err(failed)? > 0 {
            let is_whole = line.ends_with(b"\n");
            match parse(&line, has_header) {
                Ok(Line::Blank) => {}
                Ok(Line::Header(Header { version, .. })) if version > VERSION => {
                    return Err(Error::Newer { file: path.clone(), version });
                }
                Ok(Line::Header(_)) => has_header = true,
                Ok(Line::Message(message)) => messages.push(message),
                Err(_) if !is_whole => {
                    file.set_len(position.bytes).map_err(failed)?;
                    break;
                }
                Err(cause) => {
                    let (line, cause) = (position.lines + 1, cause.to_string());
                    return Err(Error::Damaged { file: path.clone(), line, cause });
                }
            }
            if !is_whole {
                file.write_all(b"\n").map_err(failed)?;
                line.push(b'\n');
            }
            line = position.pass(line);
        }
        if has_header { Ok(()) } else { self.append(&Header { version: VERSION, thread: name.to_owned() }) }
    }

    pub(super) fn append(&mut self, record: &impl Serialize) -> Result<(), Error> {
        let write = || {
            let mut line = serde_json::to_vec(&Stamped { record, at: Timestamp::now() })?;
            line.push(b'\n');
            // Half a line, as a full disk leaves it, must not have the next line joined to it.
            (&*self.file).write_all(&line).inspect_err(|_| drop(self.file.set_len(self.position.bytes)))?;
            Ok(line)
        };
        let line = write().map_err(|cause| Error::Io { file: self.path.clone(), cause })?;
        self.position.pass(line);
        Ok(())
    }
}

/// For the owner's eyes only, and never through a link that a tool may have left in the file's place.
fn open(path: &Utf8Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options.open(path).or_else(|error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // A thread may hold anything that the agent has read.
            File::create_new(folder.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n")).ok();
            options.open(path)
        }
        _ => Err(error),
    })
}
