//! What both a deploy and an agent write: memory, and an Axon project's `data/`.
//!
//! A deploy writes a memory file only if it adds or changes it, and moves what an agent had there aside. Agents can
//! plant links in these folders, so each is opened from its parent and no link is followed.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;

use bailiwick_resolve::deployed::{AXON_CONFIG, AXON_DATA, is_data};
use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::disk;
use crate::error::{During, Result};
use crate::tree::{Blob, Difference, Digest, Node, Tree, hash_file};

/// The folder of a workspace that keeps overwritten memory, under the number of the revision that overwrote it.
pub(crate) const KEPT: &str = "replaced-memory";

pub(crate) fn is_memory(path: &str) -> bool {
    let mut parts = path.split('/');
    is_data(path)
        && parts
            .next()
            .is_some_and(|top| top == "memory" || (top == "agents" && parts.nth(1) == Some("memory")))
}

/// The shared files that going from `old` to `new` writes.
pub(crate) fn written<'a>(old: &'a Tree, new: &'a Tree) -> impl Iterator<Item = (Difference<'a>, &'a Blob)> {
    static NOTHING: Tree = Tree::EMPTY;
    let is_axon = new.get(AXON_CONFIG).is_some();
    let is_shared =
        move |path: &str| is_memory(path) || (is_axon && Utf8Path::new(path).starts_with(AXON_DATA));
    // A workspace that has only now become an Axon project has none of its `data/` yet.
    let old = if is_axon && old.get(AXON_CONFIG).is_none() { &NOTHING } else { old };
    old.differences(new).filter(move |each| is_shared(each.path)).filter_map(|each| match each.new {
        Some(Node::File(blob)) => Some((each, blob)),
        _ => None,
    })
}

fn was_deployed(each: &Difference<'_>, present: Option<Digest>) -> bool {
    matches!(each.old, Some(Node::File(deployed)) if present == Some(deployed.digest))
}

/// The files with something learned in them that going from `old` to `new` would overwrite.
pub(crate) fn at_risk(workspace: &Utf8Path, old: &Tree, new: &Tree) -> Vec<String> {
    let is_learned = |(each, blob): &(Difference<'_>, &Blob)| {
        let path = workspace.join(each.path);
        let present = path.is_file().then(|| hash_file(&path, &mut io::sink()).ok()).flatten();
        path.symlink_metadata().is_ok() && present != Some(blob.digest) && !was_deployed(each, present)
    };
    written(old, new).filter(is_learned).map(|(each, _)| each.path.to_owned()).collect()
}

/// One revision's memory files, on their way into a workspace.
pub(crate) struct Merge<'a> {
    pub(crate) workspace: &'a Utf8Path,
    /// The new revision's folder, and its number.
    pub(crate) revision: &'a Utf8Path,
    pub(crate) number: u64,
    /// Whether to write only the files that are missing.
    pub(crate) only_adds: bool,
}

impl Merge<'_> {
    /// Gives the paths at which learned memory was kept. It can be run again after a kill.
    pub(crate) fn run(&self, old: &Tree, new: &Tree) -> Result<Vec<Utf8PathBuf>> {
        let mut kept = Vec::new();
        for (each, blob) in written(old, new) {
            let Some((folder, name)) = each.path.rsplit_once('/') else { continue };
            let (path, folder) = (self.workspace.join(each.path), self.enter(folder, &mut kept)?);
            let present = digest_of(&folder, name).during("read", &path)?;
            if present == Some(blob.digest) || (self.only_adds && present.is_some()) {
                continue;
            }
            let draft = self.workspace.join(".memory-draft");
            fs::copy(self.revision.join(each.path), &draft).during("write", &draft)?;
            disk::sync(&draft)?;
            if !was_deployed(&each, present) {
                kept.extend(self.set_aside(&folder, each.path)?);
            }
            rustix::fs::renameat(CWD, draft.as_str(), &folder, name).during("write", &path)?;
            rustix::fs::fsync(&folder).during("flush", &path)?;
        }
        Ok(kept)
    }

    /// Opens a folder of the workspace, making it where it is missing or something else has its name.
    fn enter(&self, folder: &str, kept: &mut Vec<Utf8PathBuf>) -> Result<OwnedFd> {
        let mut parent: OwnedFd =
            File::open(self.workspace).during("open the folder", self.workspace)?.into();
        let mut path = Utf8PathBuf::new();
        for name in folder.split('/') {
            path.push(name);
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let open = || rustix::fs::openat(&parent, name, flags, Mode::empty());
            let make =
                || rustix::fs::mkdirat(&parent, name, Mode::from(0o777)).and(rustix::fs::fsync(&parent));
            parent = match open() {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                    kept.extend(self.set_aside(&parent, path.as_str())?);
                    make().and_then(|()| open())
                }
                opened => opened,
            }
            .during("open the folder", &self.workspace.join(&path))?;
        }
        Ok(parent)
    }

    /// Moves what is at `path`, which is in `folder`, to where it can be recovered from.
    fn set_aside(&self, folder: &OwnedFd, path: &str) -> Result<Option<Utf8PathBuf>> {
        let name = path.rsplit('/').next().unwrap_or(path);
        if rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            return Ok(None);
        }
        // After a kill, an earlier try may have put something at the path, or a link on the way to it.
        let is_free = |top: &Utf8PathBuf| {
            let on_the_way = Utf8Path::new(path).ancestors().skip(1).map(|folder| top.join(folder));
            top.join(path).symlink_metadata().is_err()
                && on_the_way.filter_map(|folder| folder.symlink_metadata().ok()).all(|found| found.is_dir())
        };
        let labels =
            [self.number.to_string()].into_iter().chain((2..).map(|n| format!("{}.{n}", self.number)));
        let refuge =
            labels.map(|label| self.workspace.join(KEPT).join(label)).find(is_free).unwrap_or_default();
        let refuge = refuge.join(path);
        disk::make_folder(refuge.parent().unwrap_or(&refuge))?;
        rustix::fs::renameat(folder, name, CWD, refuge.as_str()).during("keep", &refuge)?;
        disk::sync_parent(&refuge).map(|()| Some(refuge))
    }
}

/// None unless the name is a plain file.
fn digest_of(folder: &OwnedFd, name: &str) -> io::Result<Option<Digest>> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let Ok(file) = rustix::fs::openat(folder, name, flags, Mode::empty()) else { return Ok(None) };
    if FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) != FileType::RegularFile {
        return Ok(None);
    }
    Ok(Some(blake3::Hasher::new().update_reader(File::from(file))?.finalize().into()))
}
