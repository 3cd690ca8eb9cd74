//! The folder that a harvest goes into. It is filled through a draft inside it, so a failure leaves it as it was.

use camino::Utf8Path;
use tempfile::TempDir;

use super::{Harvest, LISTING};
use crate::error::{During, Error, Result, if_found};
use crate::tree::Dir;

const DRAFT_PREFIX: &str = ".harvest-";

pub(super) struct Output {
    folder: Dir,
    /// What will be moved into the folder.
    pub(super) draft: Dir,
    pub(super) scratch: Dir,
    /// The top-level names that an earlier harvest of this session wrote.
    outdated: Vec<String>,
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
        let earlier =
            if_found(folder.read(LISTING))?.and_then(|bytes| serde_json::from_slice::<Harvest>(&bytes).ok());
        let outdated = match earlier {
            _ if is_empty => Vec::new(),
            Some(earlier) if earlier.image == image && earlier.began == began => earlier.top_names(),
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
    pub(super) fn publish(self, harvest: &Harvest) -> Result<()> {
        let names = self.draft.names()?;
        self.draft.write(LISTING, format!("{:#}\n", serde_json::json!(harvest)).as_bytes())?;
        for name in &self.outdated {
            self.folder.remove(name)?;
        }
        for name in names {
            self.folder.remove(&name)?;
            self.draft.rename(&name, &self.folder, &name)?;
        }
        self.draft.rename(LISTING, &self.folder, LISTING)
    }
}

impl Harvest {
    fn top_names(&self) -> Vec<String> {
        let tops = self.files.iter().filter_map(|file| file.path.split_once('/')).map(|(top, _)| top);
        let mut names: Vec<_> =
            tops.filter(|top| !matches!(*top, "" | "." | "..")).map(str::to_owned).collect();
        names.dedup();
        names
    }
}
