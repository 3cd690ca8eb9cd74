//! The folder that a harvest goes into. It is filled through a draft inside it, so a failure leaves it as it was.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};

use camino::Utf8Path;
use tempfile::TempDir;

use super::{Harvest, LISTING};
use crate::digest::Digest;
use crate::error::{During, Error, Result, if_found};
use crate::format::from_json;
use crate::path::shown;
use crate::tree::{Dir, Hashing, Kind, Node, Scan, flush};

const DRAFT_PREFIX: &str = ".harvest-";

pub(super) struct Output {
    folder: Dir,
    /// What will be moved into the folder.
    pub(super) draft: Dir,
    pub(super) scratch: Dir,
    /// The files that an earlier harvest of this session wrote.
    outdated: HashMap<String, Digest>,
    _cleanup: TempDir,
}

impl Output {
    pub(super) fn open(out: &Utf8Path, image: &Utf8Path, began: i64) -> Result<Self> {
        let refuse = |reason| Err(Error::BadOutput { folder: out.to_owned(), reason });
        if out.starts_with(image) {
            return refuse("it is inside the image");
        }
        std::fs::create_dir_all(out).during("create", out)?;
        let folder = Dir::open(out)?;
        let is_empty =
            folder.names()?.iter().all(|name| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()));
        let listing = if_found(folder.read(LISTING))?;
        let earlier = match listing.map(|bytes| from_json::<Harvest>(&bytes, folder.path().join(LISTING))) {
            Some(Err(newer @ Error::NewerFormat { .. })) => return Err(newer),
            other => other.and_then(Result::ok),
        };
        let outdated = match earlier {
            _ if is_empty => HashMap::new(),
            Some(earlier) if earlier.image == image && earlier.began == began => {
                earlier.files.into_iter().map(|file| (file.path, file.digest)).collect()
            }
            Some(_) => {
                return refuse("it holds the harvest of another image or session; choose a new folder");
            }
            None => return refuse("it is not empty; choose a new folder"),
        };
        let cleanup = TempDir::with_prefix_in(DRAFT_PREFIX, out).during("write in", out)?;
        let inside = Dir::open(cleanup.path())?;
        let (draft, scratch) = (inside.make_child("draft")?, inside.make_child("scratch")?);
        Ok(Self { folder, draft, scratch, outdated, _cleanup: cleanup })
    }

    /// Moves the draft into place. The listing goes last, as the sign that the harvest is whole.
    ///
    /// All of it is flushed, as the next session may remove the originals.
    pub(super) fn publish(self, harvest: &Harvest) -> Result<()> {
        let names = self.draft.names()?;
        self.draft.write(LISTING, format!("{:#}\n", serde_json::json!(harvest)).as_bytes())?;
        let tops = self.outdated.keys().filter_map(|path| path.split_once('/')).map(|(top, _)| top);
        let tops = tops.filter(|top| !matches!(*top, "" | "." | "..")).map(OsString::from);
        let replaced: BTreeSet<_> = tops.chain(names.iter().cloned()).collect();
        replaced.iter().try_for_each(|name| self.check_replaceable(name))?;
        let mut written = vec![self.draft.path().to_owned()];
        Scan::new(Hashing::Familiar, &|_| {}).folder(&self.draft, None)?.walk(&mut |path, _| {
            written.push(self.draft.path().join(path));
            true
        });
        flush(&written)?;
        replaced.iter().try_for_each(|name| self.folder.remove(name))?;
        for name in names {
            self.draft.rename(&name, &self.folder, &name)?;
        }
        self.draft.rename(LISTING, &self.folder, LISTING)?;
        flush(&[self.folder.path()])
    }

    /// Refuses to replace a file that someone has added or edited since the earlier harvest.
    fn check_replaceable(&self, name: &OsStr) -> Result<()> {
        let found = Scan::new(Hashing::Everything, &|_| {}).entry(&self.folder, name, None, 0)?;
        let is_ours = |path: &str, node: &Node| matches!(&node.kind, Kind::File { digest, .. } if self.outdated.get(path) == Some(digest));
        let files = found.iter().flat_map(|found| found.leaves(name.as_ref()));
        match files.map(|(path, node)| (shown(&path), node)).find(|(path, node)| !is_ours(path, node)) {
            Some((path, _)) => Err(Error::OutputEdited { folder: self.folder.path().to_owned(), path }),
            None => Ok(()),
        }
    }
}
