//! Reading a folder into a tree, in parallel. What an earlier tree knows is not read again, so a folder that has
//! not changed costs one `stat` an entry and no listing.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use rustix::fs::{FileType, Stat};

use super::hash::hash;
use super::{Dir, Kind, MAX_DEPTH, Node, Oddity, Stamp, file_type, now};
use crate::digest::Digest;
use crate::error::Result;
use crate::progress::Reporter;

/// Opening a file costs about as much as hashing this many bytes.
const OPENING: u64 = 4096;
/// Past this much reading, in bytes, it pays to store the new stamps.
const WORTH_REMEMBERING: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hashing {
    Everything,
    /// Only files that could be the ones in the earlier tree, going by their size. The rest get a digest of their
    /// stamp, which is enough to tell that they differ, and keeps an agent's build output from being read.
    Familiar,
}

pub(crate) struct Scan<'a> {
    hashing: Hashing,
    /// Taken to be as in the earlier tree, unseen.
    skipped: &'a [PathBuf],
    doubts_stamps: bool,
    progress: Reporter<'a>,
    started: i64,
    effort: AtomicU64,
    locked: Mutex<Vec<PathBuf>>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(hashing: Hashing, progress: Reporter<'a>) -> Self {
        Self {
            hashing,
            skipped: &[],
            doubts_stamps: false,
            progress,
            started: now(),
            effort: AtomicU64::new(0),
            locked: Mutex::default(),
        }
    }

    /// Leaves these paths, each beneath the scanned folder's own, as the earlier tree has them.
    pub(crate) fn skipping(self, skipped: &'a [PathBuf]) -> Self {
        Self { skipped, ..self }
    }

    /// Reads even what has the stamp that the earlier tree gives it. Such a file is torn if its content differs.
    pub(crate) fn doubting(self, doubts_stamps: bool) -> Self {
        Self { doubts_stamps, ..self }
    }

    /// Keeps every stamp, for a caller that waits for the clock to tick before it relies on them.
    pub(crate) fn trusting(self) -> Self {
        Self { started: i64::MAX, ..self }
    }

    /// What reading this file again would add to a scan's effort.
    pub(crate) fn effort_for(node: &Node) -> u64 {
        node.bytes().saturating_add(OPENING)
    }

    pub(crate) fn worth_remembering(&self) -> bool {
        self.effort.load(Ordering::Relaxed) > WORTH_REMEMBERING
    }

    pub(crate) fn folder(&self, dir: &Dir, earlier: Option<&Node>) -> Result<Node> {
        self.list(dir, &dir.own_stat()?, earlier, 0)
    }

    /// `None` if nothing has that name.
    pub(crate) fn entry(
        &self,
        dir: &Dir,
        name: &OsStr,
        earlier: Option<&Node>,
        depth: usize,
    ) -> Result<Option<Node>> {
        let Some(stat) = dir.stat(name)? else { return Ok(None) };
        self.note_mode(dir, name, &stat);
        let read = match file_type(&stat) {
            FileType::Directory if depth == MAX_DEPTH => Ok(Node::new(Kind::Other(Oddity::TooDeep))),
            FileType::Directory => dir.child(name).and_then(|dir| self.list(&dir, &stat, earlier, depth + 1)),
            FileType::RegularFile => self.file(dir, name, &stat, earlier),
            FileType::Symlink => {
                dir.read_link(name).map(|target| self.stamped(Kind::Link(target), Stamp::of(&stat)))
            }
            _ => Ok(Node::new(Kind::Other(Oddity::Special))),
        };
        match read.as_ref().map_err(|error| error.io_kind()) {
            Err(Some(ErrorKind::NotFound)) => Ok(None),
            Err(Some(ErrorKind::PermissionDenied)) => Ok(Some(Node::new(Kind::Other(Oddity::Unreadable)))),
            _ => read.map(Some),
        }
    }

    fn note_mode(&self, dir: &Dir, name: &OsStr, stat: &Stat) {
        let reading = if file_type(stat).is_dir() { 0o500 } else { 0o400 };
        if self.hashing == Hashing::Familiar
            && stat.st_mode & reading != reading
            && let Ok(mut locked) = self.locked.lock()
        {
            locked.push(dir.path().join(name));
        }
    }

    /// What its owner may not read, beneath the scanned folder's own path. Trees hold no such modes.
    pub(crate) fn into_locked(self) -> Vec<PathBuf> {
        self.locked.into_inner().unwrap_or_default()
    }

    fn list(&self, dir: &Dir, stat: &Stat, earlier: Option<&Node>, depth: usize) -> Result<Node> {
        let skipped: Vec<_> = (self.skipped.iter())
            .filter(|path| path.parent() == Some(dir.path()))
            .filter_map(|path| path.file_name())
            .collect();
        let read = |name: &OsStr, earlier: Option<&Node>| match skipped.contains(&name) {
            true => Ok(earlier.cloned()),
            false => self.entry(dir, name, earlier, depth),
        };
        let stamp = Stamp::of(stat);
        let earlier = earlier.filter(|earlier| earlier.is_folder());
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp && !self.doubts_stamps) {
            let changed =
                earlier.entries().par_iter().filter_map(|(name, old)| match read(name, Some(old)) {
                    Ok(Some(new)) if new.is_unchanged_from(old) => None,
                    other => Some(other.map(|new| (PathBuf::from(name), new))),
                });
            return Ok(Node { stamp, ..earlier.edited(changed.collect::<Result<Vec<_>>>()?) });
        }
        let names = dir.names()?;
        self.effort.fetch_add(names.len() as u64 * 256, Ordering::Relaxed);
        let entries = names.into_par_iter().filter_map(|name: OsString| {
            let node = read(&name, earlier.and_then(|earlier| earlier.child(&name))).transpose()?;
            Some(node.map(|node| (name, node)))
        });
        Ok(self.stamped(Kind::folder(entries.collect::<Result<_>>()?), stamp))
    }

    fn file(&self, dir: &Dir, name: &OsStr, stat: &Stat, earlier: Option<&Node>) -> Result<Node> {
        let stamp = Stamp::of(stat);
        let earlier = earlier.filter(|earlier| earlier.is_file());
        if let Some(earlier) =
            earlier.filter(|earlier| self.doubts_stamps && earlier.stamp.is_same_write(stamp))
        {
            let (found, _) = hash(dir, name, self.progress)?;
            let is_whole = matches!(earlier.kind, Kind::File { digest, .. } if digest == found);
            return Ok(if is_whole { earlier.clone() } else { Node::new(Kind::Other(Oddity::Torn)) });
        }
        let earlier = earlier.filter(|earlier| earlier.bytes() == stamp.size);
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(earlier.clone());
        }
        let executable = stat.st_mode & 0o100 != 0;
        if earlier.is_none() && self.hashing == Hashing::Familiar {
            let digest = Digest::of(format!("{stamp:?}"));
            return Ok(Node { stamp, ..Node::new(Kind::File { digest, size: stamp.size, executable }) });
        }
        let (digest, size) = hash(dir, name, self.progress)?;
        let node = self.stamped(Kind::File { digest, size, executable }, stamp);
        self.effort.fetch_add(Self::effort_for(&node), Ordering::Relaxed);
        Ok(node)
    }

    fn stamped(&self, kind: Kind, stamp: Stamp) -> Node {
        Node { stamp: if stamp.settled_by(self.started) { stamp } else { Stamp::NONE }, ..Node::new(kind) }
    }
}
