//! How a call can fail.

use std::fmt;

use bailiwick_policy::{Refusal, RefusalCause};
use serde::Serialize;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No tool has the name. Nothing ran.
    UnknownTool,
    /// The policy or the approver refused the call. Nothing ran.
    Refused,
    /// The input does not fit the tool's schema, or a frame. Nothing ran.
    InvalidInput,
    /// No guest could be started. Nothing ran.
    Unavailable,
    /// The tool threw, or gave a result that cannot be passed on.
    Failed,
    /// The call ran out of time.
    TimedOut,
    /// The call was cancelled.
    Cancelled,
    /// The guest ended, or was ended, while the call was in flight.
    Crashed,
    /// The guest broke the wire protocol, and was ended.
    Protocol,
}

/// A failed call. `Display` is fit for a model: it says what was refused and never shows the rules. The
/// serialised form does hold them. Secrets are redacted from both.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{}", .0.message)]
pub struct CallError(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
}

impl CallError {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            kind,
            message,
            output: String::new(),
            stack: None,
            refusal: None,
            exit_code: None,
        }))
    }

    /// `consequence` is what the tool made of the refusal, if it ran.
    pub(crate) fn refused(kind: ErrorKind, refusal: Refusal, consequence: Option<&str>) -> Self {
        let request = &refusal.request;
        let what = match &refusal.cause {
            RefusalCause::Denied => format!("the policy does not allow the agent to {request}"),
            RefusalCause::ApproverFailed(_) => {
                format!("the policy needs approval to {request}, and the approver failed")
            }
            cause => format!("the policy needs approval to {request}, and {cause}"),
        };
        let mut error = Self::new(kind, consequence.map_or(what.clone(), |seen| format!("{what}: {seen}")));
        error.0.refusal = Some(refusal);
        error
    }

    pub(crate) fn with_output(mut self, output: String) -> Self {
        self.0.output = output;
        self
    }

    pub(crate) fn with_stack(mut self, stack: Option<String>) -> Self {
        self.0.stack = stack;
        self
    }

    pub(crate) fn with_exit_code(mut self, code: Option<i32>) -> Self {
        self.0.exit_code = code;
        self
    }

    /// The guest's exit code, if the call failed because the guest exited.
    pub fn exit_code(&self) -> Option<i32> {
        self.0.exit_code
    }

    /// Why it failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The last few kilobytes that were printed during the call.
    pub fn output(&self) -> &str {
        &self.0.output
    }

    /// Where the tool threw, if its guest says.
    pub fn stack(&self) -> Option<&str> {
        self.0.stack.as_deref()
    }

    /// The refusal behind the failure, with its rule: of the call itself, or of something that the tool tried.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.0.refusal.as_ref()
    }
}

/// Two tools have the same name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("two tools are named `{0}`")]
pub struct DuplicateTool(pub String);
