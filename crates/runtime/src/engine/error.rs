//! How a request to a model can fail.

use std::time::Duration;

/// What kind of failure it was, and so what the loop does about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The engine's settings are missing or wrong. Nothing was sent.
    Setup,
    /// No connection could be made. The loop tries again, briefly.
    Unreachable,
    /// A rate limit, a server's fault, silence, or a reply that was cut short. The loop tries again.
    Transient,
    /// The request is too long for the model. The loop sends less.
    Overflow,
    /// The provider turned the request down, and would do so again.
    Rejected,
    /// The request was cancelled.
    Cancelled,
}

/// A failed request to a model. The message never holds the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
}

impl Error {
    /// A failure of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, message)
    }

    /// Asks the loop to wait this long before it tries again.
    #[must_use]
    pub fn with_retry_after(self, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..self }
    }

    /// What kind of failure it was.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long the provider asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        Self { message: reword(self.message), ..self }
    }
}
