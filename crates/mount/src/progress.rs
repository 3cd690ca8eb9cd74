//! Reports on long work.

/// A step in pinning, applying or harvesting. Reports come from several threads at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A repository is about to be fetched into the cache.
    Fetching {
        /// Its URL, without credentials.
        url: &'a str,
    },
    /// More was read in order to digest it.
    Read {
        /// How much more.
        bytes: u64,
    },
    /// Writing is about to start.
    Writing {
        /// How much there is to write.
        bytes: u64,
    },
    /// More was written.
    Wrote {
        /// How much more.
        bytes: u64,
    },
}

pub(crate) type Reporter<'a> = &'a (dyn Fn(Progress<'_>) + Send + Sync);
