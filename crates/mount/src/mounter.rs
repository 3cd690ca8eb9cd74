//! The entry point: a host's choices, and the steps that use them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_manifest::Slot;
use bailiwick_resolve::Bound;
use bailiwick_resolve::files::real_path;
use camino::{Utf8Path, Utf8PathBuf};

use crate::cache::{self, Cache, Pruned};
use crate::error::Result;
use crate::{Applied, ApplyOptions, Harvest, MountPlan, Pinned, Preview, Progress, Source};
use crate::{apply, harvest, pin};

/// Pins, applies and harvests, over a cache that any number of threads and processes may share.
#[derive(Clone)]
pub struct Mounter {
    cache: Utf8PathBuf,
    pub(crate) start: Option<Utf8PathBuf>,
    pub(crate) home: Option<Utf8PathBuf>,
    pub(crate) repository_base: Option<String>,
    pub(crate) permits: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    pub(crate) sources: BTreeMap<Slot, Arc<dyn Source>>,
    progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Mounter {
    /// A mounter that keeps its cache in this folder, and permits no repository that an input names.
    pub fn new(cache: impl Into<Utf8PathBuf>) -> Self {
        let cache = cache.into();
        Self {
            cache: camino::absolute_utf8(&cache).unwrap_or(cache),
            start: None,
            home: None,
            repository_base: None,
            permits: Arc::new(|_| false),
            sources: BTreeMap::new(),
            progress: Arc::new(|_| {}),
        }
    }

    /// Decides on each repository that an input or a `.gitmodules` names. `permits` gets a URL without its
    /// credentials, or a real, absolute path.
    #[must_use]
    pub fn permit_repositories(self, permits: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { permits: Arc::new(permits), ..self }
    }

    /// What `owner/repo` is put after, such as `https://github.com` or `git@github.com:`.
    #[must_use]
    pub fn repository_base(self, base: impl Into<String>) -> Self {
        Self { repository_base: Some(base.into()), ..self }
    }

    /// Where a relative repository path from an input starts. Without this, such a path is an error.
    #[must_use]
    pub fn start_in(self, folder: impl Into<Utf8PathBuf>) -> Self {
        Self { start: Some(folder.into()), ..self }
    }

    /// What `~/` stands for at the start of a repository's path. Without this, such a path is an error.
    #[must_use]
    pub fn home(self, folder: impl Into<Utf8PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Fills a slot from the host's own store, whenever a manifest mounts it.
    #[must_use]
    pub fn source(mut self, slot: Slot, source: impl Source) -> Self {
        self.sources.insert(slot, Arc::new(source));
        self
    }

    /// Reports on fetching, reading and writing.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(report), ..self }
    }

    pub(crate) fn cache(&self) -> Result<Cache<'_>> {
        Cache::open(&self.cache, &*self.progress)
    }

    /// Turns branches into commits, and folders and `uploads` into digests. It writes only to the cache.
    pub fn pin(&self, bound: &Bound, uploads: &[Utf8PathBuf]) -> Result<Pinned> {
        pin::pin(self, bound, uploads)
    }

    /// Pins, then compiles.
    pub fn plan(&self, bound: &Bound, uploads: &[Utf8PathBuf]) -> Result<MountPlan> {
        MountPlan::compile(bound, &self.pin(bound, uploads)?)
    }

    /// Makes `folder` the plan's image. It must be an image already, or empty, or not exist.
    ///
    /// After an error the folder is as it was, or else is marked unfinished until the next apply completes it.
    pub fn apply(
        &self,
        plan: &MountPlan,
        folder: impl AsRef<Utf8Path>,
        options: &ApplyOptions,
    ) -> Result<Applied> {
        apply::apply(&self.cache()?, plan, &real_path(folder.as_ref()), options)
    }

    /// What [`apply`](Self::apply) would change, or the error that it would stop with.
    pub fn preview(
        &self,
        plan: &MountPlan,
        folder: impl AsRef<Utf8Path>,
        options: &ApplyOptions,
    ) -> Result<Preview> {
        apply::preview(&self.cache()?, plan, &real_path(folder.as_ref()), options)
    }

    /// Copies the work in an [`Image`](crate::Image), or an image's folder, into `out`, which must be new, empty,
    /// or an earlier harvest of the same session.
    ///
    /// Work that does not meet the deliverable spec is still copied, but gives [`Error::Misses`](crate::Error::Misses)
    /// and does not count as harvested.
    pub fn harvest(&self, image: impl AsRef<Utf8Path>, out: impl AsRef<Utf8Path>) -> Result<Harvest> {
        harvest::harvest(&self.cache()?, &real_path(image.as_ref()), &real_path(out.as_ref()))
    }

    /// Removes what has not been used for this long from the cache, once nobody is using the cache.
    pub fn prune(&self, unused_for: Duration) -> Result<Pruned> {
        cache::prune(&self.cache, unused_for)
    }
}

impl fmt::Debug for Mounter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mounter").field("cache", &self.cache).finish_non_exhaustive()
    }
}
