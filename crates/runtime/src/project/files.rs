//! Listing a project's folders, and telling when what was made from them is out of date.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::SystemTime;

use bailiwick_host::tools::Tools;
use bailiwick_resolve::Kind;
use bailiwick_resolve::files::Stamps;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;

use super::Error;

/// All that is beneath some folders, in order, without what is hidden or installed.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: Vec<Utf8PathBuf>,
    /// The tops too, whether or not they exist.
    pub(super) folders: Vec<Utf8PathBuf>,
}

impl Listing {
    pub(super) fn of(tops: impl IntoIterator<Item = Utf8PathBuf>) -> Self {
        Self::nearest(tops, usize::MAX)
    }

    /// Stops at `most` folders, those nearest the tops.
    pub(super) fn nearest(tops: impl IntoIterator<Item = Utf8PathBuf>, most: usize) -> Self {
        let (mut listing, mut seen) =
            (Self { files: Vec::new(), folders: tops.into_iter().collect() }, BTreeSet::new());
        let mut next = 0;
        while let Some(folder) = listing.folders.get(next).filter(|_| next < most).cloned() {
            next += 1;
            // A link may lead back to a folder above it.
            if !folder.metadata().is_ok_and(|found| seen.insert((found.dev(), found.ino()))) {
                continue;
            }
            for entry in folder.read_dir_utf8().into_iter().flatten().flatten() {
                let is_folder = entry
                    .file_type()
                    .is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
                if !entry.file_name().starts_with('.') && entry.file_name() != "node_modules" {
                    if is_folder { &mut listing.folders } else { &mut listing.files }.push(entry.into_path());
                }
            }
        }
        listing.folders.truncate(most);
        listing.files.sort();
        listing
    }
}

/// The folders of one name, such as `prompts`, in every tier and module. They need not exist.
pub(super) fn folders(tools: &Tools, name: &str) -> Result<Vec<Utf8PathBuf>, Error> {
    Ok(tools
        .ladder()?
        .folders()
        .flat_map(|(_, tier)| [tier.join(name), tier.join("src").join(name)])
        .collect())
}

/// The folders whose times tell that a file has come to, or gone from, one of those.
pub(super) fn witnesses(tools: &Tools, name: &str) -> Result<Vec<Utf8PathBuf>, Error> {
    Ok([Listing::of(folders(tools, name)?).folders, module_holders(tools)?].concat())
}

/// The name and the folder of each installed module.
pub(super) fn modules(tools: &Tools) -> Result<Vec<(String, Utf8PathBuf)>, Error> {
    let ladder = tools.ladder()?;
    let folders = ladder.winners(Kind::Module)?.into_iter().filter_map(|module| module.path());
    Ok(folders.filter_map(|folder| Some((folder.file_name()?.to_owned(), folder))).collect())
}

/// Each `modules/`, and each `@scope` in one.
pub(super) fn module_holders(tools: &Tools) -> Result<Vec<Utf8PathBuf>, Error> {
    let scopes = modules(tools)?.into_iter().filter_map(|(_, folder)| Some(folder.parent()?.to_owned()));
    Ok(scopes.chain(folders(tools, "modules")?).collect())
}

/// Whether a file is a script or a route, rather than a helper, a test or types that lie among them.
pub(super) fn is_entry_point(file: &Utf8Path) -> bool {
    let stem = file.file_stem().unwrap_or_default();
    file.extension().is_some_and(|extension| Kind::CODE_EXTENSIONS.contains(&extension))
        && !stem.starts_with('_')
        && ![".d", ".test", ".spec"].iter().any(|end| stem.ends_with(end))
}

/// A value that is made again when the paths that it came from change.
pub(super) struct Derived<T>(Mutex<Option<(Arc<T>, Stamps)>>);

impl<T> Derived<T> {
    /// `make` gives the value and those paths.
    pub(super) fn get(
        &self,
        make: impl FnOnce() -> Result<(T, Vec<Utf8PathBuf>), Error>,
    ) -> Result<Arc<T>, Error> {
        self.get_if(|_| true, make)
    }

    /// As [`get`](Self::get), where a value may also wear out.
    pub(super) fn get_if(
        &self,
        is_good: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> Result<(T, Vec<Utf8PathBuf>), Error>,
    ) -> Result<Arc<T>, Error> {
        let mut kept = self.0.lock();
        if let Some((value, _)) = kept.as_ref().filter(|(value, stamps)| is_good(value) && stamps.hold()) {
            return Ok(value.clone());
        }
        let begun = SystemTime::now();
        let (value, paths) = make()?;
        Ok(kept.insert((Arc::new(value), Stamps::of(paths, begun))).0.clone())
    }
}

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
