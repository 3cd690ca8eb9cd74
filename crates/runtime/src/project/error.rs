//! How a project's work can fail.

use std::fmt::Display;
use std::sync::Arc;

use bailiwick_host::tools;
use camino::{Utf8Path, Utf8PathBuf};

use crate::agent;

/// Why a project could not do what it was asked.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, a policy or the ladder is broken.
    #[error(transparent)]
    Open(Arc<tools::Error>),
    /// There is no such prompt or script.
    #[error("there is no {kind} named `{name}`{hint}")]
    Missing {
        /// `prompt` or `script`.
        kind: &'static str,
        /// What was asked for.
        name: String,
        /// What may have been meant.
        hint: String,
    },
    /// A file does not compile.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Syntax(Vec<tools::Diagnostic>),
    /// One of the project's files cannot be used, or its code threw.
    #[error("{file}: {message}")]
    File {
        /// The file.
        file: Utf8PathBuf,
        /// What went wrong.
        message: String,
    },
    /// A script ended with a status other than 0.
    #[error("{file} ended with status {status}{}{complaint}", if complaint.is_empty() { "" } else { ": " })]
    Status {
        /// The script.
        file: Utf8PathBuf,
        /// The status.
        status: i32,
        /// The end of its standard error.
        complaint: String,
    },
    /// The agent did not finish.
    #[error(transparent)]
    Agent(Arc<agent::Error>),
    /// What was asked is not allowed, or something that it needs is missing.
    #[error("{0}")]
    Refused(String),
    /// The work was cancelled.
    #[error("the request was cancelled")]
    Cancelled,
}

impl Error {
    pub(super) fn in_file(file: &Utf8Path, message: impl Display) -> Self {
        Self::File { file: file.to_owned(), message: message.to_string() }
    }

    pub(super) fn refused(why: impl Display) -> Self {
        Self::Refused(why.to_string())
    }

    /// `known` are the names that there are.
    pub(super) fn missing<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
        tools: &tools::Tools,
    ) -> Self {
        // A name is often given as its file.
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let hint = match bailiwick_manifest::nearest(stem, known) {
            _ if name.contains(':') && tools.config().sources.is_empty() => {
                "; there is no axon.config.ts in or above this folder, so give the project's with -C"
                    .to_owned()
            }
            _ if name.starts_with("workspace:") && !tools.config().workspace => {
                "; `.agents/` needs `workspace: true` in axon.config.ts".to_owned()
            }
            Some(nearest) => format!("; did you mean `{nearest}`?"),
            None => String::new(),
        };
        Self::Missing { kind, name: name.to_owned(), hint }
    }
}

impl From<tools::Error> for Error {
    fn from(error: tools::Error) -> Self {
        Self::Open(Arc::new(error))
    }
}

impl From<bailiwick_resolve::Error> for Error {
    fn from(error: bailiwick_resolve::Error) -> Self {
        tools::Error::from(error).into()
    }
}

impl From<agent::Error> for Error {
    fn from(error: agent::Error) -> Self {
        match error {
            agent::Error::Cancelled | agent::Error::Thread(crate::thread::Error::Cancelled) => {
                Self::Cancelled
            }
            error => Self::Agent(Arc::new(error)),
        }
    }
}
