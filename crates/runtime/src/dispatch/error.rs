//! How an order can fail.

use bailiwick_host::workspace;

use super::Kind;
use crate::{flow, project};

/// Why an order was not carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing has the name.
    #[error("there is no {} named `{name}`{hint}", kind.map_or("script, flow or agent", Kind::as_str))]
    Missing {
        /// The kind that was asked for.
        kind: Option<Kind>,
        /// The name.
        name: String,
        /// What may have been meant.
        hint: String,
    },
    /// Things of these kinds all have the name.
    #[error("several things are named `{0}`; add --kind {kinds}", kinds = .1.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(" or --kind "))]
    Ambiguous(String, Vec<Kind>),
    /// An agent was given nothing to do.
    #[error("an agent needs a task: give it after the name, or `-` to read it from standard input")]
    NoTask,
    /// Part of the order is not for what it names.
    #[error("{0}")]
    Unsuited(String),
    /// The task could not be read.
    #[error("cannot read the task: {0}")]
    Task(std::io::Error),
    /// The workspace is missing or broken.
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    /// The project is broken, or its work failed.
    #[error(transparent)]
    Project(#[from] project::Error),
    /// The run could not be started or recorded.
    #[error(transparent)]
    Flow(#[from] flow::Error),
}

impl Error {
    /// Whether the fault is in how the order was put, and not in any file.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Ambiguous(..) | Self::NoTask | Self::Unsuited(_))
    }
}

impl From<bailiwick_resolve::Error> for Error {
    fn from(error: bailiwick_resolve::Error) -> Self {
        Self::Workspace(error.into())
    }
}
