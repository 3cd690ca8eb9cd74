//! Files from the host's disk, pinned by their digest.

use std::fmt;
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::path::{ImagePath, shown};
use crate::tree::{Kind, Node, Oddity, stays_inside};

/// A file, or a folder made of one or more places on the host.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Files {
    /// Covers names, content, run bits and link targets.
    pub digest: Digest,
    /// How many files and links there are.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Where they are copied from. Of two parts with one file, the first wins. The key leaves this out.
    pub parts: Vec<Part>,
    /// Saves a second scan, unless the plan has been through a file.
    #[serde(skip)]
    tree: Option<Node>,
}

/// A file or folder on the host, and its place among some [`Files`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// Its path from the top of the files; none if it is the top.
    pub path: Option<ImagePath>,
    /// Its path on the host.
    pub from: Utf8PathBuf,
    /// Whether the copy of a file may be run, though the original may not.
    pub executable: bool,
}

/// Something that was not copied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its path in the image.
    pub path: String,
    /// Why.
    pub reason: String,
}

impl LeftOut {
    pub(crate) fn new(path: &Path, reason: impl Into<String>) -> Self {
        Self { path: shown(path), reason: reason.into() }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path.escape_debug(), self.reason)
    }
}

impl Files {
    /// Reads the parts of what will be at `path` in the image.
    pub(super) fn pin(cache: &Cache<'_>, path: &ImagePath, parts: Vec<Part>) -> Result<(Self, Vec<LeftOut>)> {
        let (tree, left_out) = weed(&merge(cache, &parts)?, path)?;
        let files =
            Self { digest: tree.digest(), files: tree.files(), bytes: tree.bytes(), parts, tree: Some(tree) };
        Ok((files, left_out))
    }

    pub(crate) fn known_tree(&self) -> Option<&Node> {
        self.tree.as_ref()
    }

    pub(crate) fn tree(&self, cache: &Cache<'_>, path: &ImagePath) -> Result<Node> {
        let tree = match &self.tree {
            Some(tree) => tree.clone(),
            None => weed(&merge(cache, &self.parts)?, path)?.0,
        };
        let source = || self.parts.first().map_or(path.as_path(), |part| part.from.as_std_path()).to_owned();
        if tree.digest() == self.digest { Ok(tree) } else { Err(Error::SourceChanged { path: source() }) }
    }
}

impl PartialEq for Files {
    fn eq(&self, other: &Self) -> bool {
        (self.digest, &self.parts) == (other.digest, &other.parts)
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Files").field("digest", &self.digest).field("parts", &self.parts).finish()
    }
}

fn merge(cache: &Cache<'_>, parts: &[Part]) -> Result<Node> {
    let scan = |part: &Part| {
        let mut node = cache.scan(part.from.as_ref())?;
        if let Kind::File { executable, .. } = &mut node.kind {
            *executable |= part.executable;
        }
        Ok((part.path.as_ref().map_or_else(PathBuf::new, |path| path.as_path().to_owned()), node))
    };
    let nodes = parts.par_iter().map(scan).collect::<Result<Vec<_>>>()?;
    // A run of single files goes in as one edit, as there may be many thousands.
    let layers = nodes.chunk_by(|left, right| left.1.is_file() && right.1.is_file()).map(|run| {
        Node::empty_folder().edited(run.iter().rev().map(|(path, node)| (path.clone(), Some(node.clone()))))
    });
    Ok(layers.reduce(|near, far| near.over(&far)).unwrap_or_else(Node::empty_folder))
}

/// Takes out what must not be copied. What cannot be read is an error, as the agent would silently lack it.
fn weed(tree: &Node, place: &ImagePath) -> Result<(Node, Vec<LeftOut>)> {
    let refuse = |path: &Path, oddity: Oddity| {
        Err(std::io::Error::other(format!("it is {}", oddity.reason()))).during("copy the source of", path)
    };
    if let Kind::Other(oddity) = tree.kind {
        return refuse(place.as_path(), oddity);
    }
    let (mut weeds, mut unreadable) = (Vec::new(), None);
    tree.walk(&mut |path, node| {
        let reason = match &node.kind {
            Kind::Other(Oddity::Special) => Oddity::Special.reason().to_owned(),
            Kind::Other(oddity) => {
                unreadable = Some((place.as_path().join(path), *oddity));
                return false;
            }
            Kind::Link(target) if !stays_inside(tree, path) => {
                format!("a link out of its folder, to {target:?}")
            }
            Kind::Folder(_) if path.ends_with(".git") => {
                "git's own files, which may hold credentials".to_owned()
            }
            _ => return true,
        };
        weeds.push((path.to_owned(), reason));
        false
    });
    if let Some((path, oddity)) = unreadable {
        return refuse(&path, oddity);
    }
    let left_out =
        weeds.iter().map(|(path, reason)| LeftOut::new(&place.as_path().join(path), reason)).collect();
    Ok((tree.edited(weeds.into_iter().map(|(path, _)| (path, None))), left_out))
}
