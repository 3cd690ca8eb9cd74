//! Why something could not be resolved.

use bailiwick_manifest::{Diagnostic, Faults, InvalidReference, Origin};
use bailiwick_policy::LoadError;

use crate::Kind;

/// Why something could not be resolved.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No tier has the name, or none has a version that will do.
    #[error("there is no {kind} `{reference}`; {fix}")]
    NotFound {
        /// What was looked for.
        kind: Kind,
        /// The name and pin.
        reference: String,
        /// The nearest name, the versions that there are, or where to add the file.
        fix: String,
    },
    /// Two files of equal rank have the name.
    #[error("the {kind} `{name}` is defined by both {} and {}", files[0], files[1])]
    Ambiguous {
        /// What was looked for.
        kind: Kind,
        /// The name.
        name: String,
        /// The two files.
        files: [String; 2],
    },
    /// A file that is needed has errors, or the inputs do not fit.
    #[error(transparent)]
    Faults(#[from] Faults),
    /// A tier could not be read.
    #[error("cannot read {path}: {cause}")]
    Unreadable {
        /// The folder.
        path: String,
        /// What the system said.
        cause: String,
    },
    /// The text is not a reference.
    #[error(transparent)]
    Reference(#[from] InvalidReference),
    /// A layer of an agent's policy could not be compiled.
    #[error(transparent)]
    Policy(#[from] LoadError),
    /// An agent's policy needs a workspace on disk, and there is none.
    #[error(
        "the agent `{0}` has no workspace folder to work in; start in a workspace, or give the project tier"
    )]
    NoWorkspace(String),
}

impl Error {
    pub(crate) fn unreadable(path: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.to_string(), cause: cause.to_string() }
    }

    /// The error as diagnostics. One with no position of its own is placed at `origin`, which asked for the thing.
    pub fn at(self, origin: &Origin) -> Vec<Diagnostic> {
        vec![match self {
            Self::Faults(Faults(faults)) => return faults,
            Self::NotFound { kind, reference, fix } => {
                origin.error("not-found", format!("there is no {kind} `{reference}`"), fix)
            }
            Self::Ambiguous { .. } => {
                origin.error("ambiguous", self.to_string(), "remove or rename one of them")
            }
            Self::Unreadable { .. } => origin.error("unreadable", self.to_string(), "check its permissions"),
            _ => origin.error("invalid-value", self.to_string(), "correct the value"),
        }]
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Faults(diagnostic.into())
    }
}

/// Gathers the faults of several lookups, so that all are reported at once.
#[derive(Default)]
pub(crate) struct Gathered(pub(crate) Vec<Diagnostic>);

impl Gathered {
    pub(crate) fn keep<T>(&mut self, origin: &Origin, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.0.extend(error.at(origin))).ok()
    }

    pub(crate) fn or<T>(mut self, value: T) -> Result<T, Error> {
        self.0.sort();
        self.0.dedup();
        if self.0.is_empty() { Ok(value) } else { Err(Faults(self.0).into()) }
    }
}
