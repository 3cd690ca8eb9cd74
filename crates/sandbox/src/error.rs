//! Why a command did not start.

use std::fmt::Write;
use std::io;

use bailiwick_policy::{LoadError, Refusal};

use crate::Gap;

/// Why a command did not start. Nothing of it has run, and nothing is left behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine cannot enforce all of the policy, and the host has not accepted these gaps.
    #[error("this machine cannot enforce all of the policy:{}", list(.0))]
    Gaps(Vec<Gap>),
    /// The policy refuses the command itself.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// The program is not there, as seen from inside, or cannot be run.
    #[error("cannot run {program}: {source}")]
    Program {
        /// The program as the command names it.
        program: String,
        /// What the kernel said.
        source: io::Error,
    },
    /// The command or a setting cannot be used as given.
    #[error("{0}")]
    Invalid(String),
    /// A policy that the sandbox derives from the given one could not be compiled.
    #[error(transparent)]
    Policy(#[from] LoadError),
    /// A step of the set-up failed.
    #[error("cannot {step}: {source}")]
    Setup {
        /// What was being done, such as `mount /home/me/project`.
        step: String,
        /// What the kernel said.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: names the step that an I/O error came from.
    pub(crate) fn during<E: Into<io::Error>>(step: impl Into<String>) -> impl FnOnce(E) -> Self {
        |source| Self::Setup { step: step.into(), source: source.into() }
    }
}

fn list(gaps: &[Gap]) -> String {
    gaps.iter().fold(String::new(), |mut text, gap| {
        let _ = write!(text, "\n  {gap}\n    fix: {}", gap.fix);
        text
    })
}
