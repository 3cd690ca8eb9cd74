//! Where a tier's files come from.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, OpenOptions};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Read};
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};

use crate::files::FileState;
use crate::ladder::join;

/// The files of one tier. Paths are relative and use `/`; the tier's top is the empty path.
///
/// [`Folder`] is the usual one. A host that keeps a tier in a database implements this.
pub trait Source: std::fmt::Debug + Send + Sync {
    /// What messages put before a file's path. It differs between the sources of one ladder.
    fn name(&self) -> &str;

    /// What messages call a file.
    fn describe(&self, path: &str) -> String {
        join(self.name(), path)
    }

    /// The folder, if the files are on disk.
    fn folder(&self) -> Option<&Utf8Path> {
        None
    }

    /// Where a file is on disk. Only a source that joins two folders need say.
    fn locate(&self, path: &str) -> Option<Utf8PathBuf> {
        self.folder().map(|folder| join(folder.as_str(), path).into())
    }

    /// For a source that moves from one whole revision to the next: the present revision, in a folder of its own.
    /// A snapshot asks once and reads only the answer, so it never sees two revisions mixed.
    ///
    /// # Errors
    /// If the present revision cannot be told. No snapshot is made then.
    fn settle(&self) -> io::Result<Option<Arc<dyn Source>>> {
        Ok(None)
    }

    /// What a folder holds, in any order. One that does not exist holds nothing.
    fn list(&self, path: &str) -> io::Result<Vec<Entry>>;

    /// A file's bytes. Those past `limit` may be left out.
    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>>;

    /// The present state of a file, or of a folder's list of names.
    fn stamp(&self, path: &str) -> Stamp;
}

/// A name in a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The name alone.
    pub name: String,
    /// Whether it is a folder, or a link to one.
    pub is_folder: bool,
    /// Whether it is a link.
    pub is_link: bool,
}

/// Tells whether something has changed, without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    /// It does not exist.
    Absent,
    /// It exists, and any change to it changes this number.
    Revision(u64),
    /// It exists, and must be read again to know.
    Unknown,
}

impl Stamp {
    /// The stamp of a file on disk. It is unknown for one that changed within the last tick of the clock.
    pub fn of(metadata: &Metadata) -> Self {
        let settled = FileState::of(metadata).filter(|state| state.is_settled_by(SystemTime::now()));
        settled.map_or(Self::Unknown, |state| {
            Self::Revision(foldhash::quality::FixedState::default().hash_one(state))
        })
    }

    pub(crate) fn proves_unchanged(self, now: Self) -> bool {
        self == now && self != Self::Unknown
    }
}

/// A tier that is a folder on disk.
#[derive(Debug, Clone)]
pub struct Folder(Utf8PathBuf);

impl Folder {
    /// The tier at `path`, which need not exist.
    pub fn new(path: impl Into<Utf8PathBuf>) -> Self {
        Self(path.into())
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Source for Folder {
    fn name(&self) -> &str {
        self.0.as_str()
    }

    fn folder(&self) -> Option<&Utf8Path> {
        Some(&self.0)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        let listing = match fs::read_dir(self.0.join(path)) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            listing => listing?,
        };
        let mut entries = Vec::new();
        for entry in listing {
            let entry = entry?;
            let (Ok(name), Ok(sort)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            let is_link = sort.is_symlink();
            entries.push(Entry {
                name,
                is_folder: sort.is_dir() || (is_link && entry.path().is_dir()),
                is_link,
            });
        }
        Ok(entries)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let mut options = OpenOptions::new();
        // Opening a named pipe would otherwise wait for a writer.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits().cast_signed(),
        );
        let file = options.read(true).open(self.0.join(path))?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let size = usize::try_from(metadata.len()).unwrap_or(limit).min(limit);
        let mut bytes = Vec::with_capacity(size);
        file.take(size as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn stamp(&self, path: &str) -> Stamp {
        stamp(&self.0.join(path))
    }
}

pub(crate) fn stamp(path: &Utf8Path) -> Stamp {
    match fs::metadata(path) {
        Ok(metadata) => Stamp::of(&metadata),
        // A dangling link is a broken file, not a missing one: a ceiling must not vanish with its target.
        Err(error) if is_absent(&error) && !path.is_symlink() => Stamp::Absent,
        Err(_) => Stamp::Unknown,
    }
}

/// A tier that is held in memory, and never changes.
#[derive(Debug, Clone)]
pub struct Memory {
    name: String,
    files: BTreeMap<String, Arc<[u8]>>,
}

impl Memory {
    /// An empty tier, which messages call `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), files: BTreeMap::new() }
    }

    /// Adds a file, such as `manifests/review.yaml`.
    #[must_use]
    pub fn with(mut self, path: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.into(), content.as_ref().into());
        self
    }

    /// The rest of each path beneath a folder.
    fn beneath(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let later = self.files.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        later.map_while(move |(path, _)| path.strip_prefix(&prefix))
    }
}

impl Source for Memory {
    fn name(&self) -> &str {
        &self.name
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        let mut names: Vec<_> = self
            .beneath(path)
            .map(|rest| rest.split_once('/').map_or((rest, false), |(name, _)| (name, true)))
            .collect();
        names.dedup();
        Ok(names
            .into_iter()
            .map(|(name, is_folder)| Entry { name: name.to_owned(), is_folder, is_link: false })
            .collect())
    }

    fn read(&self, path: &str, _limit: usize) -> io::Result<Vec<u8>> {
        self.files.get(path).map(|bytes| bytes.to_vec()).ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn stamp(&self, path: &str) -> Stamp {
        if self.files.contains_key(path) || self.beneath(path).next().is_some() {
            Stamp::Revision(0)
        } else {
            Stamp::Absent
        }
    }
}
