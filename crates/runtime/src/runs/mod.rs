//! The records of runs, under a workspace's `runs/`. [`Runner`](crate::flow::Runner) writes them, and [`Runs`] reads.
//!
//! ```
//! use bailiwick_runtime::runs::{Runs, Status};
//!
//! let runs = Runs::of("/srv/acme/workspaces/newsletter");
//! for run in runs.list_of(&[Status::AwaitingApproval])?.flatten() {
//!     println!("{} has cost ${}", run.id, run.cost.usd);
//! }
//! # Ok::<(), bailiwick_runtime::runs::Error>(())
//! ```

pub(crate) mod journal;
pub(crate) mod lock;
pub(crate) mod log;
mod prune;
mod record;
pub(crate) mod store;
pub(crate) mod time;

use std::io;

use bailiwick_host::workspace;
use camino::{Utf8Path, Utf8PathBuf};

pub use self::record::{Answer, Cause, Cost, Detail, Gate, Run, Status, Step, ToolCall, Try};
pub use self::store::Runs;
pub use self::time::Time;

/// Why a record could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No run has this id, or this end of one.
    #[error("there is no run `{0}` here")]
    NotFound(String),
    /// The ids of several runs end in this.
    #[error("several runs end in `{0}`; give the whole id")]
    Ambiguous(String),
    /// A later release wrote the file.
    #[error("{path} is in format {version}, which needs a newer Bailiwick")]
    Newer {
        /// The file.
        path: Utf8PathBuf,
        /// Its format.
        version: u32,
    },
    /// The file does not hold what it should.
    #[error("{path} is damaged: {message}")]
    Damaged {
        /// The file.
        path: Utf8PathBuf,
        /// What is wrong.
        message: String,
    },
    /// A file or a folder could not be used.
    #[error(transparent)]
    Io(workspace::Error),
}

impl Error {
    pub(crate) fn of(action: &'static str, path: &Utf8Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io(workspace::Error::Io { action, path: path.to_owned(), cause })
    }

    pub(crate) fn damaged(path: &Utf8Path) -> impl FnOnce(serde_json::Error) -> Self {
        move |cause| Self::Damaged { path: path.to_owned(), message: cause.to_string() }
    }
}

/// What is read of a stored value before the rest, which a later release may have changed.
#[derive(serde::Deserialize)]
pub(crate) struct Versioned {
    pub(crate) version: u32,
}

/// The start of `text`, and an ellipsis if it has more than `most` characters.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…"),
        None => text.to_owned(),
    }
}
