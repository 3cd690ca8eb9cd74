//! Getting sole use of the folder to build in.
//!
//! A folder that does not exist yet is built beside its place, under a fixed name, and renamed when it is whole.
//! Whoever comes next after a kill finds that draft and finishes it.

use std::io::ErrorKind;

use camino::Utf8Path;

use crate::error::{During, Error, Result, if_found};
use crate::image::record::{JOURNAL, Lock, Locked, OCCUPIED, RECORD, STAGING};
use crate::image::work::is_untracked;
use crate::path::{CONTEXT_FILE, RECORD_FOLDER};
use crate::tree::Dir;

pub(super) struct Site<'a> {
    pub(super) folder: &'a Utf8Path,
    pub(super) image: Locked,
    pub(super) is_draft: bool,
}

impl<'a> Site<'a> {
    pub(super) fn claim(folder: &'a Utf8Path) -> Result<Self> {
        // An attempt fails when another apply publishes or abandons the folder meanwhile.
        let mut attempts = 0;
        loop {
            attempts += 1;
            match Self::try_claim(folder) {
                Ok(Some(site)) => return Ok(site),
                Err(error) if error.io_kind() != Some(ErrorKind::NotFound) || attempts > 100 => {
                    return Err(error);
                }
                _ => {}
            }
        }
    }

    fn try_claim(folder: &'a Utf8Path) -> Result<Option<Self>> {
        let is_draft = folder.symlink_metadata().is_err();
        let root = match (folder.parent(), folder.file_name()) {
            (Some(parent), Some(name)) if is_draft => {
                std::fs::create_dir_all(parent).during("create", parent)?;
                Dir::open(parent)?.ensure_child(format!(".{name}.unfinished"))?
            }
            _ => Dir::open(folder)?,
        };
        let is_ours = is_draft || is_vacant(&root)?;
        if is_ours {
            root.ensure_child(RECORD_FOLDER)?;
        }
        let path = root.path().to_owned();
        let Some(image) = Locked::open(root, Lock::Exclusive)? else {
            return if is_ours { Ok(None) } else { Err(Error::NotEmpty { folder: folder.to_owned() }) };
        };
        if Dir::open(path)?.child(RECORD_FOLDER)?.own_stat()?.st_ino != image.home.own_stat()?.st_ino {
            return Ok(None);
        }
        let site = Self { folder, image, is_draft };
        if is_draft && folder.symlink_metadata().is_ok() {
            site.abandon();
            return Ok(None);
        }
        if !is_ours && !site.image.has(RECORD)? && !site.image.has(JOURNAL)? {
            return Err(Error::NotEmpty { folder: folder.to_owned() });
        }
        Ok(Some(site))
    }

    pub(super) fn publish(&self) -> Result<()> {
        match self.is_draft {
            true => std::fs::rename(self.image.root.path(), self.folder).during("create", self.folder),
            false => Ok(()),
        }
    }

    /// Takes back what a failed apply made, as far as it can. Once there is a journal, the way is forward.
    pub(super) fn abandon(&self) {
        let Locked { root, home, .. } = &self.image;
        if self.is_draft {
            let others = root.names().unwrap_or_default().into_iter().filter(|name| name != RECORD_FOLDER);
            others.for_each(|name| drop(root.remove(name)));
            home.names().unwrap_or_default().into_iter().for_each(|name| drop(home.remove(name)));
        } else if self.image.has(JOURNAL).unwrap_or(true) {
            return;
        }
        let _ = home.remove(STAGING);
        if !self.image.has(RECORD).unwrap_or(true) {
            let _ = home.remove(OCCUPIED);
            let _ = std::fs::remove_dir(home.path());
        }
        if self.is_draft {
            let _ = std::fs::remove_dir(root.path());
        }
    }
}

/// Whether a folder holds nothing of anyone's.
fn is_vacant(root: &Dir) -> Result<bool> {
    Ok(root.names()?.iter().all(|name| is_untracked(name) && name != CONTEXT_FILE))
}

/// The image at `folder` for reading, or `None` if an apply would start from nothing there.
pub(super) fn inspect(folder: &Utf8Path) -> Result<Option<Locked>> {
    match if_found(Dir::open(folder))? {
        None => Ok(None),
        Some(root) if is_vacant(&root)? => Ok(None),
        Some(root) if !root.has_folder(RECORD_FOLDER) => Err(Error::NotEmpty { folder: folder.to_owned() }),
        Some(_) => Ok(Some(Locked::finished(folder, Lock::Shared)?.0)),
    }
}
