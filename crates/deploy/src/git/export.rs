//! A commit's files, byte for byte. A checkout or `git archive` would let `.gitattributes` change or drop some.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::{Remote, failed, git, output};
use crate::disk;
use crate::error::{Error, Result};

const LINK: &str = "120000";
const EXECUTABLE: &str = "100755";
const SUBMODULE: &str = "160000";
const BATCH: [&str; 3] = ["cat-file", "--batch", "--buffer"];

/// A commit's files, in a folder that is removed with this value.
#[derive(Debug)]
pub struct Export {
    folder: Utf8PathBuf,
    _scratch: TempDir,
}

impl Export {
    /// The folder.
    pub fn folder(&self) -> &Utf8Path {
        &self.folder
    }
}

struct Entry<'a> {
    mode: &'a str,
    object: &'a str,
    path: &'a str,
}

impl Remote {
    /// Writes out a commit.
    ///
    /// # Errors
    /// If it has a submodule or a name that is not plain UTF-8, or git fails.
    pub fn export(&self, commit: &str) -> Result<Export> {
        let listing = output(&self.folder, &["ls-tree", "-r", "-z", "--end-of-options", commit])?;
        let lines = listing.split(|byte| *byte == 0).filter(|line| !line.is_empty());
        let entries: Vec<_> = lines.map(Entry::parse).collect::<Result<_>>()?;
        let (scratch, folder) = disk::scratch(tempfile::tempdir_in(&self.folder), &self.folder)?;
        self.write(&entries, &folder).map_err(|error| failed(&BATCH, error))?;
        Ok(Export { folder, _scratch: scratch })
    }

    fn write(&self, entries: &[Entry<'_>], top: &Utf8Path) -> io::Result<()> {
        let mut wanted = tempfile::tempfile_in(&self.folder)?;
        wanted.write_all(
            entries.iter().flat_map(|entry| [entry.object, "\n"]).collect::<String>().as_bytes(),
        )?;
        wanted.rewind()?;
        let mut child = git(&self.folder, &BATCH).stdin(wanted).stdout(Stdio::piped()).spawn()?;
        let written =
            child.stdout.take().map_or(Ok(()), |objects| write_all(entries, BufReader::new(objects), top));
        child.wait().and(written)
    }
}

fn write_all(entries: &[Entry<'_>], mut objects: impl BufRead, top: &Utf8Path) -> io::Result<()> {
    // Every folder is made before any link, so that nothing is ever written through one.
    entries.iter().try_for_each(|entry| fs::create_dir_all(top.join(entry.path).parent().unwrap_or(top)))?;
    for Entry { mode, path, .. } in entries {
        let mut header = String::new();
        objects.read_line(&mut header)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
        let mut content =
            objects.by_ref().take(size.ok_or_else(|| io::Error::other(format!("no content for {path}")))?);
        if *mode == LINK {
            std::os::unix::fs::symlink(io::read_to_string(&mut content)?, top.join(path))?;
        } else {
            let mode = if *mode == EXECUTABLE { 0o755 } else { 0o644 };
            io::copy(
                &mut content,
                &mut File::options().write(true).create_new(true).mode(mode).open(top.join(path))?,
            )?;
        }
        objects.read_exact(&mut [0])?;
    }
    Ok(())
}

impl<'a> Entry<'a> {
    /// Reads `MODE TYPE OBJECT\tPATH`.
    fn parse(line: &'a [u8]) -> Result<Self> {
        let unfit = |reason| {
            let line = String::from_utf8_lossy(line);
            Error::Unfit { path: line.split_once('\t').map_or(&*line, |(_, path)| path).to_owned(), reason }
        };
        let fields = str::from_utf8(line).ok().and_then(|line| {
            let (head, path) = line.split_once('\t')?;
            Some(Self { mode: head.split(' ').next()?, object: head.rsplit(' ').next()?, path })
        });
        match fields.ok_or_else(|| unfit("its name is not UTF-8; rename it"))? {
            Self { mode: SUBMODULE, .. } => Err(unfit("it is a submodule; commit its files instead")),
            Self { path, .. } if path.split('/').any(|name| matches!(name, "" | "." | "..")) => {
                Err(unfit("it is not a plain path within the workspace"))
            }
            entry => Ok(entry),
        }
    }
}
