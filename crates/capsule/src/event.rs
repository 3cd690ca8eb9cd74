//! What a host can observe.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_policy::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallError, CallId, Redactor};

/// Where text was printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Something that happened in a capsule. Secret values are redacted from it.
///
/// The kernel knows processes and not calls, so what it reports has no `call` while several are in flight.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event {
    /// A call reached the gate.
    Called { call: CallId, tool: String, input: Value },
    /// A call ended, with `error` if it failed. Every `Called` has one.
    Finished { call: CallId, elapsed: Duration, error: Option<CallError> },
    /// A tool printed.
    Output { call: Option<CallId>, stream: Stream, text: String },
    /// The gate refused a call, or the sandbox something that a tool tried.
    Refused { call: Option<CallId>, refusal: Box<Refusal> },
    /// A guest was started for this call. `restart` says that it replaces one that failed.
    GuestStarted { call: CallId, restart: bool },
    /// A guest ended, taking these calls with it.
    GuestEnded { calls: Vec<CallId>, reason: String },
}

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Builds events only if someone listens.
#[derive(Clone, Default)]
pub(crate) struct Reporter {
    pub(crate) listener: Option<Listener>,
    pub(crate) redactor: Redactor,
}

impl Reporter {
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &self.listener {
            listener(&event());
        }
    }

    pub(crate) fn refused(&self, call: Option<CallId>, refusal: &Refusal) {
        self.emit(|| Event::Refused { call, refusal: Box::new(refusal.clone()) });
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reporter").finish_non_exhaustive()
    }
}
