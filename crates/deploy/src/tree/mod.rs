//! The listing of a revision: every path, and what is there.

mod recalled;
mod scan;
mod source;

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

pub(crate) use self::recalled::Recalled;
pub(crate) use self::scan::{Digests, hash_file};
pub(crate) use self::source::{Contents, Shape};
use crate::error::{During, Error, Result};
use crate::{Change, ChangeKind, disk};

/// The BLAKE3 digest of a file's content.
pub(crate) type Digest = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) access: Access,
}

/// Writes the content of the file at a path.
pub(crate) type Supply<'a> = &'a (dyn Fn(&str, &Blob, &mut dyn Write) -> Result<()> + Sync);

impl Blob {
    /// Makes an empty file for it, with its mode whatever the umask is.
    pub(crate) fn create(&self, path: &Utf8Path) -> io::Result<File> {
        let mode = self.access.mode();
        let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.set_permissions(fs::Permissions::from_mode(mode)).map(|()| file)
    }
}

/// What is kept of a file's mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Access {
    Plain,
    Executable,
    /// For its owner alone, as a key is.
    Private,
    PrivateExecutable,
}

impl Access {
    pub(crate) fn of(mode: u32) -> Self {
        match (mode & 0o044 == 0, mode & 0o100 != 0) {
            (false, false) => Self::Plain,
            (false, true) => Self::Executable,
            (true, false) => Self::Private,
            (true, true) => Self::PrivateExecutable,
        }
    }

    pub(crate) fn mode(self) -> u32 {
        match self {
            Self::Plain => 0o644,
            Self::Executable => 0o755,
            Self::Private => 0o600,
            Self::PrivateExecutable => 0o700,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Node {
    Folder,
    File(Blob),
    Link(String),
}

/// Sorted by path, so a folder comes before what it holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tree(Vec<(String, Node)>);

/// A path at which two trees differ.
pub(crate) struct Difference<'a> {
    pub(crate) path: &'a str,
    pub(crate) old: Option<&'a Node>,
    pub(crate) new: Option<&'a Node>,
}

impl Tree {
    pub(crate) const EMPTY: Self = Self(Vec::new());

    /// The listing as it is stored, and the digest by which it is known.
    pub(crate) fn pack(&self) -> (Vec<u8>, String) {
        let bytes = disk::pack(self);
        let digest = blake3::hash(&bytes).to_string();
        (bytes, digest)
    }

    pub(crate) fn unpack(what: &str, bytes: &[u8]) -> Result<Self> {
        disk::unpack(what, bytes)
    }

    /// Refuses a tree that could not be written out, or could lead out of its own folder.
    pub(crate) fn validate(&self) -> Result<()> {
        let mut last = "";
        for (path, node) in &self.0 {
            let unfit = |reason| Err(Error::Unfit { path: path.clone(), reason });
            let is_in_folder = |(folder, _)| self.get(folder) == Some(&Node::Folder);
            if last >= path.as_str()
                || path.split('/').any(|name| matches!(name, "" | "." | ".."))
                || !path.rsplit_once('/').is_none_or(is_in_folder)
            {
                return unfit("it is not a plain path within the workspace");
            }
            if matches!(node, Node::Link(target) if !stays_inside(path, target)) {
                return unfit("it is a link that leads out of the workspace; put a copy in its place");
            }
            last = path;
        }
        Ok(())
    }

    /// Makes its folders and links in `top`, and none of its files.
    fn lay_out(&self, top: &Utf8Path) -> Result<()> {
        self.0.iter().try_for_each(|(path, node)| {
            let path = top.join(path);
            match node {
                Node::Folder => fs::create_dir(&path).during("make the folder", &path),
                Node::Link(target) => std::os::unix::fs::symlink(target, &path).during("write", &path),
                Node::File(_) => Ok(()),
            }
        })
    }

    pub(crate) fn get(&self, path: &str) -> Option<&Node> {
        let at = self.0.binary_search_by(|(other, _)| other.as_str().cmp(path)).ok()?;
        self.0.get(at).map(|(_, node)| node)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &Blob)> {
        self.0.iter().filter_map(|(path, node)| match node {
            Node::File(blob) => Some((path.as_str(), blob)),
            _ => None,
        })
    }

    /// What turns this tree into `new`, by path.
    pub(crate) fn differences<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = Difference<'a>> {
        let (mut olds, mut news) = (self.0.iter().peekable(), new.0.iter().peekable());
        let pairs = std::iter::from_fn(move || {
            let order = match (olds.peek(), news.peek()) {
                (Some((old, _)), Some((new, _))) => old.cmp(new),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (old, new) = (olds.next_if(|_| order.is_le()), news.next_if(|_| order.is_ge()));
            let (path, _) = old.or(new)?;
            Some(Difference { path, old: old.map(|(_, node)| node), new: new.map(|(_, node)| node) })
        });
        pairs.filter(|pair| pair.old != pair.new)
    }

    /// The files that `new` adds or changes.
    pub(crate) fn new_files<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = (&'a str, &'a Blob)> {
        self.differences(new).filter_map(|difference| match difference.new? {
            Node::File(blob) => Some((difference.path, blob)),
            _ => None,
        })
    }

    /// The differences that people are told of: folders go without saying.
    pub(crate) fn changes(&self, new: &Self) -> Vec<Change> {
        let counts = |node: Option<&Node>| node.is_some_and(|node| *node != Node::Folder);
        let change = |Difference { path, old, new }| {
            let kind = match (counts(old), counts(new)) {
                (false, false) => return None,
                (false, true) => ChangeKind::Added,
                (true, true) => ChangeKind::Changed,
                (true, false) => ChangeKind::Removed,
            };
            Some(Change { path: path.to_owned(), kind })
        };
        self.differences(new).filter_map(change).collect()
    }
}

/// A target may climb only at its start, through real folders: `link/..` could be anywhere.
fn stays_inside(path: &str, target: &str) -> bool {
    let parts: Vec<_> = target.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let climbs = parts.iter().take_while(|part| **part == "..").count();
    !target.starts_with('/')
        && climbs <= path.matches('/').count()
        && !parts.iter().skip(climbs).any(|part| *part == "..")
}
