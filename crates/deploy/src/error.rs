//! Why a deploy did not happen.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be deployed, rolled back or leased.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or a folder could not be used.
    #[error("cannot {action} {path}: {cause}")]
    Io {
        /// What was tried, such as `read`.
        action: &'static str,
        /// On what.
        path: Utf8PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The text cannot name a workspace or a run.
    #[error(
        "`{}` cannot be a name: use up to 128 letters, digits, `.`, `_` and `-`, and start with no `.` or `-`",
        .0.escape_debug()
    )]
    Name(String),
    /// Something in the source cannot be published.
    #[error("cannot publish `{}`: {reason}", path.escape_debug())]
    Unfit {
        /// Its path in the source.
        path: String,
        /// What is wrong, and the fix.
        reason: &'static str,
    },
    /// The destination is not this deploy's to replace.
    #[error("cannot deploy to {path}: {reason}")]
    Occupied {
        /// The destination.
        path: Utf8PathBuf,
        /// What is there, and the fix.
        reason: String,
    },
    /// Nothing has been published there.
    #[error("nothing has been deployed as {0}")]
    NotDeployed(String),
    /// The history has no such revision.
    #[error("{}", .0.map_or("there is no earlier revision".into(), |n| format!("revision {n} is not in the history")))]
    NoRevision(Option<u64>),
    /// A process holds the run's lease.
    #[error("the run `{0}` is going on in another process")]
    Leased(String),
    /// The run's lease is gone, and its revision may be too.
    #[error("the run `{0}` cannot be resumed, as its lease on a revision has ended")]
    Lapsed(String),
    /// A stored record or file is not as it was written.
    #[error("{0} is damaged")]
    Damaged(String),
    /// A record was written by a newer release.
    #[error("{what} has format {found}, and this release reads only up to {}; upgrade it", crate::FORMAT)]
    NewerFormat {
        /// The record.
        what: String,
        /// Its format.
        found: u32,
    },
    /// git failed.
    #[error("git {command} failed: {message}")]
    Git {
        /// Which of its commands.
        command: String,
        /// What it said.
        message: String,
    },
    /// The database's address is wrong, or the server cannot be reached or refused. No password is ever in it.
    #[error("{0}")]
    Database(String),
}

/// Adds what was being done to an I/O error.
pub(crate) trait During<T> {
    fn during(self, action: &'static str, path: &Utf8Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str, path: &Utf8Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}
