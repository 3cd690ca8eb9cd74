//! A slot's content from a host's own store.

use std::io::{self, Read};

use bailiwick_manifest::Slot;
use bailiwick_resolve::Bound;

use super::Part;
use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::{BoxError, Error, Result};
use crate::path::ImagePath;

/// Serves a slot from a database, an object store or anything else. Its files join those that the manifest names.
pub trait Source: Send + Sync + 'static {
    /// Tells this store's ids from those of any other that shares the cache.
    fn name(&self) -> &str;

    /// The files of `slot` for this composition and its inputs.
    fn list(&self, slot: Slot, bound: &Bound) -> Result<Vec<SourceFile>, BoxError>;

    /// The bytes behind an id. It is called only for ids that the cache lacks, from several threads at once.
    fn open(&self, id: &str) -> Result<Box<dyn Read + '_>, BoxError>;
}

/// One file of a [`Source`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFile {
    /// Its path in the slot.
    pub path: String,
    /// Stands for these bytes and never for others: a digest, or a key with a revision.
    pub id: String,
    /// Whether it may be run.
    pub executable: bool,
}

impl SourceFile {
    /// A file that is not executable.
    pub fn new(path: impl Into<String>, id: impl Into<String>) -> Self {
        Self { path: path.into(), id: id.into(), executable: false }
    }
}

/// Brings a source's files into the cache.
pub(super) fn fetch(cache: &Cache<'_>, source: &dyn Source, slot: Slot, bound: &Bound) -> Result<Vec<Part>> {
    let failed = |source| Error::Source { slot: slot.as_str(), source };
    let listed = source.list(slot, bound).map_err(failed)?;
    let mut files =
        listed.iter().map(|file| Ok((ImagePath::new(&file.path)?, file))).collect::<Result<Vec<_>>>()?;
    files.sort_by(|left, right| left.0.as_path().cmp(right.0.as_path()));
    if let Some([(path, _), _]) = files.array_windows().find(|[left, right]| left.0.covers(&right.0)) {
        return Err(Error::Collision { path: format!("{slot}/{path}") });
    }
    let key = |file: &SourceFile| Digest::of_json(serde_json::json!([source.name(), file.id]));
    let wanted: Vec<_> = files.into_iter().map(|(path, file)| (key(file), (path, file))).collect();
    cache.store_blobs(&wanted, |(path, file), blob| {
        let copied = source.open(&file.id).and_then(|mut content| Ok(io::copy(&mut content, blob)?));
        copied.map(drop).map_err(|error| failed(format!("{path}: {error}").into()))
    })?;
    let part = |(key, (path, file)): (_, (_, &SourceFile))| Part {
        path: Some(path),
        from: cache.blob(key),
        executable: file.executable,
    };
    Ok(wanted.into_iter().map(part).collect())
}
