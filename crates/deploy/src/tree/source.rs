//! What of a folder is published.

use std::fs;
use std::io::Write;

use bailiwick_resolve::deployed::{Deployment, is_data};
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;

use super::scan::Scan;
use super::{Blob, Digests, Node, Tree, hash_file};
use crate::error::{During, Error, Result};
use crate::{disk, memory};

/// What a folder is published as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Workspace,
    /// Any other tier. An account's workspaces are no part of it.
    Tier,
    /// A folder of data, whole.
    Data,
}

/// A folder as it was when it was listed.
#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) folder: Utf8PathBuf,
    pub(crate) tree: Tree,
    pub(crate) left_out: Vec<String>,
}

impl Contents {
    pub(crate) fn read(folder: &Utf8Path, shape: Shape, digests: &Digests) -> Result<Self> {
        let folder = folder.canonicalize_utf8().during("open the folder", folder)?;
        let left_out = Mutex::new(Vec::new());
        let includes = |path: &str| {
            let is_private = shape != Shape::Data && is_private(path, shape);
            if is_private {
                left_out.lock().push(path.to_owned());
            }
            !is_private && (shape == Shape::Data || !is_incidental(path))
        };
        let tree = Scan { top: &folder, digests, stamp: Digests::edited, includes: &includes }.run()?;
        tree.validate()?;
        let mut left_out = left_out.into_inner();
        left_out.sort();
        Ok(Self { folder, tree, left_out })
    }

    /// Makes a copy that shares nothing with the original, durably.
    pub(crate) fn copy_to(&self, top: &Utf8Path) -> Result<()> {
        disk::make_folder(top)?;
        self.tree.lay_out(top)?;
        for (path, _) in self.tree.files() {
            let copy = top.join(path);
            fs::copy(self.folder.join(path), &copy).during("write", &copy)?;
        }
        let written = self.tree.0.iter().filter(|(_, node)| !matches!(node, Node::Link(_)));
        disk::sync_all(&written.map(|(path, _)| top.join(path)).chain([top.to_owned()]).collect::<Vec<_>>())
    }

    /// Copies one file, which must still be as it was listed, and so as it was checked.
    pub(crate) fn copy(&self, path: &str, blob: &Blob, to: &mut dyn Write) -> Result<()> {
        if hash_file(&self.folder.join(path), to)? == blob.digest {
            return Ok(());
        }
        Err(Error::Unfit { path: path.to_owned(), reason: "it changed during the deploy; try again" })
    }
}

fn is_private(path: &str, shape: Shape) -> bool {
    (is_data(path) && !memory::is_memory(path))
        || is_dotenv(path)
        || matches!(path, ".venv" | memory::KEPT)
        || (shape == Shape::Tier && matches!(path, "workspaces" | Deployment::STORES))
}

fn is_dotenv(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    (name == ".env" || name.starts_with(".env."))
        && ![".example", ".sample", ".template"].iter().any(|end| name.ends_with(end))
}

/// git's own files, and the types that `prepare` writes.
fn is_incidental(path: &str) -> bool {
    matches!(path, ".git" | ".agent") || path.ends_with("/.git")
}
