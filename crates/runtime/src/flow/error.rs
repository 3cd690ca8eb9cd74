//! Why a run could not be started, answered or kept.

use bailiwick_manifest::{Faults, Origin};

use crate::runs::{self, Status};

/// Why a [`Runner`](super::Runner) could not do as it was asked. A run that fails has that in its status instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A record cannot be read or written.
    #[error(transparent)]
    Record(#[from] runs::Error),
    /// The workspace cannot be opened.
    #[error(transparent)]
    Workspace(#[from] bailiwick_host::workspace::Error),
    /// A flow, an agent, or something that they name is missing or broken.
    #[error(transparent)]
    Resolve(#[from] bailiwick_resolve::Error),
    /// The run's revision cannot be held.
    #[error(transparent)]
    Lease(#[from] bailiwick_host::deploy::Error),
    /// The secrets cannot be read.
    #[error(transparent)]
    Secrets(#[from] bailiwick_host::secrets::Error),
    /// The budgets cannot be set up.
    #[error(transparent)]
    Budget(#[from] crate::budget::Error),
    /// A step or a task asks for something that cannot be done.
    #[error("{0}")]
    Invalid(String),
    /// Another process is working on this run.
    #[error("another process is working on the run {0}")]
    Busy(String),
    /// The run stands where this cannot be done to it.
    #[error("the run {id} is {status}, so it cannot be {action}")]
    Status {
        /// The run.
        id: String,
        /// Where it stands.
        status: Status,
        /// What was tried, such as `answered`.
        action: &'static str,
    },
    /// The answer is for a step that has no open gate, or for none where several have.
    #[error("say which gate this answers; the run waits at step {}", .0.join(" and at step "))]
    WhichGate(Vec<String>),
    /// The run began under tiers that this process was not given. It is left as it was.
    #[error("the run {id} began with {}, and goes on only with the same", tiers.join(" and "))]
    MissingTiers {
        /// The run.
        id: String,
        /// Each such tier, and what it was.
        tiers: Vec<String>,
    },
    /// The gate of this step no longer takes an answer.
    #[error("the gate of step {0} has expired")]
    Expired(String),
    /// The run had ended, and the workspace has been deployed since.
    #[error("the run {0} belongs to a revision that is no longer live; start a new run")]
    Superseded(String),
}

impl Error {
    /// Names the place that asked for what is missing.
    pub(super) fn at(self, origin: &Origin) -> Self {
        match self {
            Self::Resolve(error) => Self::Resolve(Faults(error.at(origin)).into()),
            other => other,
        }
    }
}
