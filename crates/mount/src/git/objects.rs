//! The objects that a clone gets: those that its branches, tags and commit reach, and no others.
//!
//! A mirror keeps what a forced push dropped, and commits that were fetched by their id, as a plan may name them.
//! Until it holds such strays its own packs are copied. After that, clones get a pack that is made for them.

use std::fs::File;
use std::io::{Seek, Write};

use camino::Utf8PathBuf;

use super::Mirror;
use crate::cache::publish;
use crate::digest::Digest;
use crate::error::{During, Result};
use crate::tree::Dir;

/// This file is there while the mirror's branches and tags reach all that it holds.
const NO_STRAYS: &str = "no-strays";
const EXPORTS: &str = "exports";

impl Mirror<'_> {
    /// The branches and tags, as the lines of `packed-refs`.
    pub(super) fn references(&self) -> Result<String> {
        let list = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"];
        Ok(String::from_utf8_lossy(&self.git()?.args(list).run()?).into_owned())
    }

    pub(super) fn note_no_strays(&self) -> Result<()> {
        publish(&self.folder.join(NO_STRAYS), "")
    }

    /// Returns whether it had none until now.
    pub(super) fn expect_strays(&self) -> Result<bool> {
        let had_none = self.folder.join(NO_STRAYS).exists();
        Dir::open(&self.folder)?.remove(NO_STRAYS).map(|()| had_none)
    }

    /// Whether the branches and tags reach all that these earlier ones did.
    pub(super) fn still_reaches(&self, references: &str) -> Result<bool> {
        let lost = ["rev-list", "--objects", "--max-count=1", "--stdin", "--not", "--branches", "--tags"];
        Ok(self.git()?.stdin(self.input(&ids(references))?).args(lost).run()?.is_empty())
    }

    /// The folder of objects for a clone at `commit`, given the mirror's references.
    pub(super) fn objects_for(&self, commit: &str, references: &str) -> Result<Utf8PathBuf> {
        if self.folder.join(NO_STRAYS).exists() {
            return Ok(self.git_folder().join("objects"));
        }
        let tips = ids(references);
        let tips = if tips.contains(commit) { tips } else { format!("{tips}{commit}\n") };
        let (exports, name) = (self.folder.join(EXPORTS), Digest::of(&tips).to_string());
        if !exports.join(&name).exists() {
            let folder = Dir::open(&self.folder)?;
            if self.readers()?.try_lock().is_ok() {
                folder.remove(EXPORTS)?;
            }
            let folder = folder.ensure_child(EXPORTS)?;
            folder.remove("draft")?;
            folder.make_child("draft")?.make_child("pack")?;
            let pack = ["pack-objects", "--quiet", "--revs", "--delta-base-offset"];
            self.git()?.stdin(self.input(&tips)?).args(pack).args([exports.join("draft/pack/pack")]).run()?;
            folder.rename("draft", &folder, &name)?;
        }
        Ok(exports.join(name))
    }

    fn input(&self, text: &str) -> Result<File> {
        let fill =
            |mut file: File| file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map(|()| file);
        tempfile::tempfile_in(&self.folder).and_then(fill).during("write in", &self.folder)
    }
}

/// One a line.
fn ids(references: &str) -> String {
    references.lines().filter_map(|line| line.split_once(' ')).flat_map(|(id, _)| [id, "\n"]).collect()
}
