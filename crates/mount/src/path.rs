//! Paths that cannot leave an image.

use std::fmt;
use std::path::Path;

use bailiwick_manifest::Slot;
use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::tree::MAX_DEPTH;

/// The folder of an image that holds its record. The agent must neither see nor write it.
pub const RECORD_FOLDER: &str = ".bailiwick";

/// The file of an image that holds the per-run ids.
pub(crate) const CONTEXT_FILE: &str = "context.json";

/// It is there when the image is a filesystem of its own, and no apply looks into it.
pub(crate) const LOST_AND_FOUND: &str = "lost+found";

/// The longest file name that common filesystems take, in bytes.
const MAX_NAME: usize = 255;

/// A path relative to an image's folder, which stays inside it and out of its record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ImagePath(String);

impl ImagePath {
    /// Checks a path, and drops its `.` segments and spare slashes.
    pub fn new(path: impl AsRef<str>) -> Result<Self> {
        let path = path.as_ref();
        let segments: Vec<_> = path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
        let reason = match segments.first() {
            _ if path.starts_with('/') => "it is absolute",
            None => "it names nothing",
            Some(first) if first.eq_ignore_ascii_case(RECORD_FOLDER) => "the image keeps its record there",
            Some(&LOST_AND_FOUND) => "the filesystem may keep a folder of its own there",
            _ if segments.contains(&"..") => "it holds `..`",
            _ if path.contains('\0') => "it holds a NUL",
            _ if segments.iter().any(|segment| segment.len() > MAX_NAME) => "a name in it is over 255 bytes",
            _ if segments.len() > MAX_DEPTH / 2 => "it is over 50 folders deep",
            _ => return Ok(Self(segments.join("/"))),
        };
        Err(Error::BadPath { path: path.to_owned(), reason })
    }

    /// A path beneath this one.
    pub(crate) fn join(&self, below: impl AsRef<str>) -> Result<Self> {
        Self::new(format!("{self}/{}", below.as_ref()))
    }

    /// The path as text, with `/` between its names.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    /// Whether `other` is this path or lies beneath it.
    pub(crate) fn covers(&self, other: impl AsRef<Path>) -> bool {
        other.as_ref().starts_with(self)
    }

    /// Whether either path covers the other.
    pub(crate) fn overlaps(&self, other: impl AsRef<Path>) -> bool {
        self.covers(&other) || self.as_path().starts_with(other)
    }
}

impl From<Slot> for ImagePath {
    fn from(slot: Slot) -> Self {
        Self(slot.as_str().to_owned())
    }
}

impl TryFrom<String> for ImagePath {
    type Error = Error;

    fn try_from(path: String) -> Result<Self> {
        Self::new(path)
    }
}

impl AsRef<Path> for ImagePath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl AsRef<Utf8Path> for ImagePath {
    fn as_ref(&self) -> &Utf8Path {
        Utf8Path::new(&self.0)
    }
}

impl fmt::Display for ImagePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// A path for a report. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
