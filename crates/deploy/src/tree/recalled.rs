//! An earlier revision's files in a folder, so that a rollback is checked and published as any source is.

use std::fs::File;
use std::io;

use bailiwick_resolve::deployed;
use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use tempfile::TempDir;

use super::{Blob, Contents, Supply, Tree};
use crate::Revision;
use crate::error::{During, Result};

/// Keeps the folder of an earlier revision for as long as it lasts.
#[derive(Debug)]
pub(crate) struct Recalled {
    pub(crate) revision: Revision,
    _hold: Option<File>,
    _scratch: Option<TempDir>,
}

impl Recalled {
    /// For a revision that still has an intact folder.
    pub(crate) fn in_place(revision: Revision, tree: Tree, folder: Utf8PathBuf) -> Result<(Self, Contents)> {
        let hold = deployed::hold(&folder).during("open", &folder)?;
        let contents = Contents { folder, tree, left_out: Vec::new() };
        Ok((Self { revision, _hold: Some(hold), _scratch: None }, contents))
    }

    /// Lays a revision out in a temporary folder, whose files the caller then [writes](Contents::write).
    pub(crate) fn in_scratch(revision: Revision, tree: Tree) -> Result<(Self, Contents)> {
        tree.validate()?;
        let make = || {
            let scratch =
                tempfile::Builder::new().prefix(&format!("revision-{}-", revision.number)).tempdir()?;
            let real = Utf8PathBuf::try_from(scratch.path().canonicalize()?).map_err(io::Error::other)?;
            io::Result::Ok((scratch, real))
        };
        let (scratch, folder) = make().during("write in", Utf8Path::new("the temporary folder"))?;
        tree.lay_out(&folder)?;
        let contents = Contents { folder, tree, left_out: Vec::new() };
        Ok((Self { revision, _hold: None, _scratch: Some(scratch) }, contents))
    }
}

impl Contents {
    pub(crate) fn write(&self, files: &[(&str, &Blob)], supply: Supply<'_>) -> Result<()> {
        files.par_iter().try_for_each(|(path, blob)| {
            let file = self.folder.join(path);
            supply(path, blob, &mut blob.create(&file).during("write", &file)?)
        })
    }
}
