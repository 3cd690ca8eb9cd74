//! A commit's files, byte for byte. A checkout or `git archive` would let `.gitattributes` change or drop some.
//!
//! A remote keeps one folder for this, and changes only what differs from the last commit that it held. So a push costs
//! what it changes, and a deploy need not read the other files again.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;

use camino::{Utf8Path, Utf8PathBuf};

use super::{Remote, failed, git, output};
use crate::disk::{self, Lock};
use crate::error::{During, Error, Result};

const LINK: &str = "120000";
const EXECUTABLE: &str = "100755";
const SUBMODULE: &str = "160000";
const BATCH: [&str; 3] = ["cat-file", "--batch", "--buffer"];

/// A commit's files in a folder. No other commit is written out while this lasts.
#[derive(Debug)]
pub struct Export {
    folder: Utf8PathBuf,
    _lock: Option<Lock>,
}

impl Export {
    /// The folder.
    pub fn folder(&self) -> &Utf8Path {
        &self.folder
    }
}

#[derive(PartialEq, Eq, Hash)]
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
        let wanted = entries(&listing)?;
        let home = self.folder.canonicalize_utf8().during("open the folder", &self.folder)?.join("export");
        disk::make_folder(&home)?;
        let (lock, folder, record) = (Lock::wait(&home)?, home.join("files"), home.join("listing"));
        // The record is there only while the folder is known to match it, so a kill leaves none.
        let last = fs::read(&record).ok().filter(|_| folder.is_dir());
        let last = last.and_then(|bytes| disk::unpack::<Vec<u8>>("", &bytes).ok()).unwrap_or_default();
        let present = entries(&last)?;
        if present != wanted || wanted.is_empty() {
            disk::remove(&record).and_then(|()| disk::sync(&home))?;
            if present.is_empty() {
                disk::remove(&folder)?;
            }
            present.difference(&wanted).try_for_each(|stale| remove(&folder, stale.path))?;
            let written = self.write(&wanted.difference(&present).collect::<Vec<_>>(), &folder)?;
            disk::sync_all(&written)?;
            disk::replace(&record, &disk::pack(&listing))?;
        }
        Ok(Export { folder, _lock: lock })
    }

    /// Gives the files and folders that it touched.
    fn write(&self, entries: &[&Entry<'_>], top: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
        // Every folder is made before any link, and is no link itself, so that nothing is ever written through one.
        let above = entries.iter().flat_map(|entry| Utf8Path::new(entry.path).ancestors().skip(1));
        let folders: BTreeSet<_> = above.map(|folder| top.join(folder)).chain([top.to_owned()]).collect();
        for folder in
            folders.iter().filter(|folder| !folder.symlink_metadata().is_ok_and(|found| found.is_dir()))
        {
            fs::create_dir(folder).during("make the folder", folder)?;
        }
        let fetch = || {
            let mut wanted = tempfile::tempfile_in(&self.folder)?;
            wanted.write_all(
                entries.iter().flat_map(|entry| [entry.object, "\n"]).collect::<String>().as_bytes(),
            )?;
            wanted.rewind()?;
            let mut child = git(&self.folder, &BATCH).stdin(wanted).stdout(Stdio::piped()).spawn()?;
            let written = child
                .stdout
                .take()
                .map_or(Ok(()), |objects| write_all(entries, BufReader::new(objects), top));
            child.wait().and(written)
        };
        fetch().map_err(|error| failed(&BATCH, error))?;
        let files = entries.iter().filter(|entry| entry.mode != LINK).map(|entry| top.join(entry.path));
        Ok(files.chain(folders).collect())
    }
}

fn entries(listing: &[u8]) -> Result<HashSet<Entry<'_>>> {
    listing.split(|byte| *byte == 0).filter(|line| !line.is_empty()).map(Entry::parse).collect()
}

/// Removes a file durably, and the folders that it leaves empty, as git has none.
fn remove(top: &Utf8Path, path: &str) -> Result<()> {
    let file = top.join(path);
    disk::remove(&file)?;
    let kept = file.ancestors().skip(1).find(|folder| *folder == top || fs::remove_dir(folder).is_err());
    disk::sync(kept.unwrap_or(top))
}

fn write_all(entries: &[&Entry<'_>], mut objects: impl BufRead, top: &Utf8Path) -> io::Result<()> {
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
