//! Writing a tree to disk, in parallel. Files are cloned or copied, and never hard-linked: an edit would reach
//! the source.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use rayon::prelude::*;
use rustix::fs::{SeekFrom, Timespec, Timestamps, UTIME_OMIT, futimens, seek};
use rustix::io::Errno;

use super::hash::hash;
use super::{Dir, Kind, Node, Origin, Stamp};
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::progress::{Progress, Reporter};

/// How much is copied between two reports of progress.
const CHUNK: u64 = 64 << 20;
/// The holes of a larger file stay holes, as filling them in could fill the disk.
const MOST_FILLED_IN: u64 = 1 << 20;

/// The time of access of all in an image: the last second that every filesystem can hold. Under `relatime` no read
/// changes a time that lies ahead, so it cannot tell one session what another has read.
pub(crate) const UNREAD: Timestamps = Timestamps {
    last_access: Timespec { tv_sec: i32::MAX as i64, tv_nsec: 0 },
    last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
};

pub(crate) struct Writer<'a> {
    progress: Reporter<'a>,
    /// The times for each file and link.
    times: Option<Timestamps>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(progress: Reporter<'a>) -> Self {
        Self { progress, times: None }
    }

    /// Writes for an image: all is [`UNREAD`], and files may get a time of modification in place of the present.
    pub(crate) fn for_image(self, modified: Option<SystemTime>) -> Self {
        let modified = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()?.try_into().ok());
        let last_modification = modified.unwrap_or(UNREAD.last_modification);
        Self { times: Some(Timestamps { last_modification, ..UNREAD }), ..self }
    }

    /// Creates `name` in `into` from the node's origin, and returns the node with the stamps of the copy.
    pub(crate) fn write(&self, node: &Node, into: &Dir, name: &OsStr) -> Result<Node> {
        self.entry(node, None, into, name)
    }

    fn entry(&self, node: &Node, parent: Option<&Dir>, into: &Dir, name: &OsStr) -> Result<Node> {
        let elsewhere;
        let source = match (node.origin.as_deref(), &node.kind) {
            (_, Kind::Link(_) | Kind::Other(_)) | (Some(Origin::Made | Origin::Bytes(_)), _) => None,
            (None, _) => parent.map(|parent| (parent, name)),
            (Some(Origin::Disk(path)), _) => {
                elsewhere = Dir::open(path.parent().unwrap_or(path))?;
                Some((&elsewhere, path.file_name().unwrap_or(".".as_ref())))
            }
        };
        match (&node.kind, source, node.origin.as_deref()) {
            (Kind::Folder(_), ..) => {
                let source = source.map(|(parent, name)| parent.child(name)).transpose()?;
                self.folder(node, source.as_ref(), &into.make_child(name)?)
            }
            (Kind::Link(target), ..) => {
                into.create_link(name, target)?;
                self.times.as_ref().map(|times| into.set_times(name, times)).transpose()?;
                let stamp = into.stat(name)?.as_ref().map_or(Stamp::NONE, Stamp::of);
                Ok(Node { stamp, ..Node::new(node.kind.clone()) })
            }
            (&Kind::File { digest, executable, .. }, Some(source), _) => {
                let copy = into.create_file(name, executable)?;
                self.copy(node, digest, source, &copy, (into, name))?;
                self.finish(node, &copy, into)
            }
            (&Kind::File { executable, size, .. }, _, Some(Origin::Bytes(content))) => {
                let mut file = into.create_file(name, executable)?;
                file.write_all(content).during("write", into.path().join(name))?;
                (self.progress)(Progress::Wrote { bytes: size });
                self.finish(node, &file, into)
            }
            _ => Err(Error::SourceChanged { path: into.path().join(name) }),
        }
    }

    /// Writes a folder's entries into a folder that exists. Those without an origin come from `source`.
    pub(crate) fn folder(&self, node: &Node, source: Option<&Dir>, into: &Dir) -> Result<Node> {
        let entries = node.entries().par_iter().map(|(name, child)| {
            self.entry(child, source, into, name).map(|written| (name.clone(), written))
        });
        let kind = Kind::folder(entries.collect::<Result<_>>()?);
        if self.times.is_some() {
            into.set_times(".".as_ref(), &UNREAD)?;
        }
        Ok(Node { stamp: Stamp::of(&into.own_stat()?), ..Node::new(kind) })
    }

    /// Copies a file, and makes sure that the copy is what was scanned.
    fn copy(
        &self,
        node: &Node,
        digest: Digest,
        from: (&Dir, &OsStr),
        copy: &File,
        to: (&Dir, &OsStr),
    ) -> Result<()> {
        let (original, stat) = from.0.open_file(from.1)?;
        let is_sparse = node.bytes() > MOST_FILLED_IN && stat.st_blocks < stat.st_size / 512;
        let copied = match is_sparse {
            true => self.copy_sparse(&original, copy, node.bytes()),
            false if node.bytes() > MOST_FILLED_IN && clone_or_reserve(&original, copy, node.bytes()) => {
                (self.progress)(Progress::Wrote { bytes: node.bytes() });
                Ok(true)
            }
            false => self.copy_bytes(&original, copy, node.bytes()),
        };
        let is_whole = copied.or_else(|error| Err(error).during("write", to.0.path().join(to.1)))?;
        let untouched = rustix::fs::fstat(&original).is_ok_and(|stat| Stamp::of(&stat) == node.stamp);
        if untouched && is_whole || hash(to.0, to.1, &|_| {})?.0 == digest {
            return Ok(());
        }
        Err(Error::SourceChanged { path: from.0.path().join(from.1) })
    }

    /// Copies from where each file stands, and returns whether there were that many bytes.
    fn copy_bytes(&self, from: &File, to: &File, mut left: u64) -> io::Result<bool> {
        while left > 0 {
            let bytes @ 1.. = copy_some(from, to, left.min(CHUNK))? else { break };
            (self.progress)(Progress::Wrote { bytes });
            left = left.saturating_sub(bytes);
        }
        Ok(left == 0)
    }

    /// Copies what lies between a file's holes.
    fn copy_sparse(&self, from: &File, to: &File, size: u64) -> io::Result<bool> {
        to.set_len(size)?;
        let mut done = 0;
        loop {
            let start = match seek(from, SeekFrom::Data(done)) {
                Err(Errno::NXIO) => size,
                found => found?.min(size),
            };
            (self.progress)(Progress::Wrote { bytes: start - done });
            if start == size {
                return Ok(true);
            }
            done = seek(from, SeekFrom::Hole(start))?.min(size);
            [from, to].into_iter().try_for_each(|file| seek(file, SeekFrom::Start(start)).map(drop))?;
            if !self.copy_bytes(from, to, done - start)? {
                return Ok(false);
            }
        }
    }

    fn finish(&self, node: &Node, file: &File, into: &Dir) -> Result<Node> {
        self.times.as_ref().map(|times| futimens(file, times)).transpose().during("write in", into.path())?;
        let stat = rustix::fs::fstat(file).during("write in", into.path())?;
        Ok(Node { stamp: Stamp::of(&stat), ..Node::new(node.kind.clone()) })
    }
}

/// Returns whether `to` became a reflink. If not, its blocks are reserved, which saves a sixth of the copy.
#[cfg(target_os = "linux")]
fn clone_or_reserve(from: &File, to: &File, size: u64) -> bool {
    let reserve = |_: &Errno| _ = rustix::fs::fallocate(to, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size);
    rustix::fs::ioctl_ficlone(to, from).inspect_err(reserve).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn clone_or_reserve(_: &File, _: &File, _: u64) -> bool {
    false
}

/// Copies up to `limit` bytes. The kernel makes this a reflink where the filesystem has them.
fn copy_some(from: &File, mut to: &File, limit: u64) -> io::Result<u64> {
    // `io::copy` ends in the same call, after two more that cost a tenth of a small file's copy.
    #[cfg(target_os = "linux")]
    if let Ok(count @ 1..) = rustix::fs::copy_file_range(from, None, to, None, limit as usize) {
        return Ok(count as u64);
    }
    io::copy(&mut from.take(limit), &mut to)
}
