//! The one step before the plan that looks at the world.

mod files;
mod repositories;
mod source;

use std::fmt;
use std::io::Write;

use bailiwick_manifest::Slot;
use bailiwick_resolve::{Bound, Bundle};
use camino::{Utf8Path, Utf8PathBuf};

pub use self::files::{Files, LeftOut, Part};
pub(crate) use self::repositories::repositories;
pub use self::source::{Source, SourceFile};
use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::{During, Error, Result};
use crate::git::Address;
use crate::mounter::Mounter;
use crate::path::ImagePath;
use crate::plan::{Content, Contents, add};

/// Where other coding agents look for skills.
pub(crate) const SKILLS: &str = ".agents/skills";

/// A composition's repositories as commits and its folders as digests, ready to be compiled into a plan.
#[derive(Clone, Default)]
pub struct Pinned {
    pub(crate) contents: Contents,
    pub(crate) left_out: Vec<LeftOut>,
    /// For taking their credentials out of the inputs.
    pub(crate) addresses: Vec<Address>,
}

impl fmt::Debug for Pinned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(&self.contents).finish()
    }
}

/// Each knowledge space and skill of a composition, and its place.
pub(crate) fn bundles(bound: &Bound) -> Result<Vec<(ImagePath, &Bundle)>> {
    let spaces = bound.knowledge.iter().map(|space| ("references/kb", space));
    let bundles = spaces.chain(bound.skills.iter().map(|skill| (SKILLS, skill)));
    bundles.map(|(folder, bundle)| Ok((ImagePath::new(folder)?.join(&bundle.name)?, bundle))).collect()
}

pub(crate) fn pin(mounter: &Mounter, bound: &Bound, uploads: &[Utf8PathBuf]) -> Result<Pinned> {
    let cache = mounter.cache()?;
    let mut pinned = Pinned::default();
    for upload in uploads {
        let (path, part) = attach(bound, upload)?;
        pinned.add_files(&cache, path, vec![part])?;
    }
    for (path, bundle) in bundles(bound)? {
        pinned.add_files(&cache, path, parts_of(&cache, bundle)?)?;
    }
    for (&slot, source) in mounter.sources.iter().filter(|(slot, _)| bound.mounts.contains_key(slot)) {
        pinned.add_files(&cache, slot.into(), source::fetch(&cache, &**source, slot, bound)?)?;
    }
    for (path, repo) in repositories(bound)? {
        let declaring = bound.lineage.iter().find(|manifest| manifest.file == repo.origin.file());
        let tier = declaring.and_then(|manifest| manifest.folder.as_deref());
        pinned.add_repository((mounter, &cache), path, repo, tier)?;
    }
    pinned.left_out.sort();
    Ok(pinned)
}

impl Pinned {
    fn add_files(&mut self, cache: &Cache<'_>, path: ImagePath, parts: Vec<Part>) -> Result<()> {
        let (files, left_out) = Files::pin(cache, &path, parts)?;
        self.left_out.extend(left_out);
        add(&mut self.contents, path, Content::Files(files))
    }
}

fn attach(bound: &Bound, upload: &Utf8Path) -> Result<(ImagePath, Part)> {
    if !bound.mounts.contains_key(&Slot::Uploads) {
        return Err(Error::NotMounted { what: format!("the upload {upload}"), slot: Slot::Uploads.as_str() });
    }
    let name =
        upload.file_name().ok_or(Error::BadPath { path: upload.to_string(), reason: "it has no name" })?;
    let from = upload.canonicalize_utf8().during("read the upload", upload)?;
    Ok((ImagePath::from(Slot::Uploads).join(name)?, Part { path: None, from, executable: false }))
}

fn parts_of(cache: &Cache<'_>, bundle: &Bundle) -> Result<Vec<Part>> {
    use bailiwick_resolve::Content::{Bytes, File, Folder};
    let mut in_memory = Vec::new();
    let parts = bundle.parts.iter().map(|part| {
        let from = match &part.content {
            Folder(path) | File(path) => path.clone(),
            Bytes(bytes) => {
                let key = Digest::of(bytes);
                in_memory.push((key, bytes));
                cache.blob(key)
            }
        };
        let path = (!part.path.as_str().is_empty()).then(|| ImagePath::new(&part.path)).transpose()?;
        Ok(Part { path, from, executable: false })
    });
    let parts = parts.collect::<Result<_>>()?;
    cache.store_blobs(&in_memory, |bytes, blob| blob.write_all(bytes).during("cache", &bundle.name))?;
    Ok(parts)
}
