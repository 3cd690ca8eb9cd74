//! Taking an escalation to a person, and remembering the answer.

use std::collections::HashSet;
use std::error::Error;
use std::fmt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Decision, Request, Ruling, Verdict};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Asks a person about an escalation. It is never asked about a deny.
///
/// `ask` runs on a thread of its own and may block. It may be called for several questions at once.
pub trait Approver: Send + Sync + 'static {
    /// The person's answer. An error is a refusal.
    fn ask(&self, question: &Question) -> Result<Answer, Box<dyn Error + Send + Sync>>;
}

impl<F> Approver for F
where
    F: Fn(&Question) -> Result<Answer, Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
{
    fn ask(&self, question: &Question) -> Result<Answer, Box<dyn Error + Send + Sync>> {
        self(question)
    }
}

/// The error of an [`Approver`] that has nobody to ask just now. The refusal's cause is then
/// [`RefusalCause::NoApprover`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{}", RefusalCause::NoApprover)]
pub struct NoApprover;

/// What an [`Approver`] is asked. Its text comes from the agent: escape it for wherever it is shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// What the agent wants to do.
    pub request: Request,
    /// Why that needs approval.
    pub ruling: Ruling,
    /// More to show, such as a tool call's arguments.
    pub detail: Option<String>,
}

/// A person's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Yes, this time.
    Once,
    /// Yes, and whenever this same request escalates for this same reason.
    Session,
    /// No.
    No,
}

/// An action that may not go ahead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}{}", ruling.reason, cause.addition())]
pub struct Refusal {
    /// What was refused.
    pub request: Request,
    /// The policy's verdict on it.
    pub ruling: Ruling,
    /// Why that verdict ended in a refusal.
    pub cause: RefusalCause,
}

/// Why a verdict ended in a refusal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RefusalCause {
    /// The policy denies it.
    Denied,
    /// It needs approval, and there is nobody to ask.
    NoApprover,
    /// The person said no.
    Declined,
    /// The approver failed, with this message.
    ApproverFailed(String),
    /// No answer came in time.
    TimedOut,
}

impl RefusalCause {
    fn addition(&self) -> String {
        if *self == Self::Denied { String::new() } else { format!(" ({self})") }
    }
}

impl fmt::Display for RefusalCause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied => formatter.write_str("the policy denies it"),
            Self::NoApprover => formatter.write_str("there is no approver to ask"),
            Self::Declined => formatter.write_str("the approver said no"),
            Self::ApproverFailed(error) => write!(formatter, "the approver failed: {error}"),
            Self::TimedOut => formatter.write_str("the approver did not answer in time"),
        }
    }
}

type Presumption = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

/// One session's approver and the answers that it remembers. Clones share them.
#[derive(Clone)]
pub struct Approvals {
    approver: Option<Arc<dyn Approver>>,
    timeout: Duration,
    presumed: Option<Presumption>,
    /// The reason is part of the key: it names the rule and what the request resolved to, so an answer does
    /// not carry over to another layer's question, or to a link that has been pointed elsewhere.
    remembered: Arc<Mutex<HashSet<(Request, String)>>>,
}

impl Approvals {
    /// Refuses every escalation.
    pub fn none() -> Self {
        Self { approver: None, timeout: DEFAULT_TIMEOUT, presumed: None, remembered: Arc::default() }
    }

    /// Takes escalations to `approver`, and waits 30 seconds for each answer.
    pub fn new(approver: impl Approver) -> Self {
        Self { approver: Some(Arc::new(approver)), ..Self::none() }
    }

    /// Changes how long an answer may take.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Approves each escalated request for which `is_covered` holds without asking: for the parts of something
    /// that a person has approved as a whole.
    #[must_use]
    pub fn presuming(self, is_covered: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self { presumed: Some(Arc::new(is_covered)), ..self }
    }

    /// Turns the verdict on `request` into yes or no, blocking while a person is asked.
    #[expect(clippy::result_large_err, reason = "a refusal is an ordinary answer, and callers keep it whole")]
    pub fn settle(&self, request: &Request, verdict: &Verdict<'_>) -> Result<(), Refusal> {
        self.settle_or(request, verdict, || None).map_or(Ok(()), Err)
    }

    /// Like [`settle`](Self::settle), with more to show the person.
    #[expect(clippy::result_large_err, reason = "a refusal is an ordinary answer, and callers keep it whole")]
    pub fn settle_with(
        &self,
        request: &Request,
        verdict: &Verdict<'_>,
        detail: impl FnOnce() -> String,
    ) -> Result<(), Refusal> {
        self.settle_or(request, verdict, || Some(detail())).map_or(Ok(()), Err)
    }

    fn settle_or(
        &self,
        request: &Request,
        verdict: &Verdict<'_>,
        detail: impl FnOnce() -> Option<String>,
    ) -> Option<Refusal> {
        let cause = match verdict.decision() {
            Decision::Allow => return None,
            Decision::Deny => RefusalCause::Denied,
            Decision::Escalate => self.escalate(request, verdict.to_ruling(), detail).err()?,
        };
        Some(Refusal { request: request.clone(), ruling: verdict.to_ruling(), cause })
    }

    fn escalate(
        &self,
        request: &Request,
        ruling: Ruling,
        detail: impl FnOnce() -> Option<String>,
    ) -> Result<(), RefusalCause> {
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (request.clone(), ruling.reason.clone());
        if self.presumed.as_ref().is_some_and(|is_covered| is_covered(request)) || remembered().contains(&key)
        {
            return Ok(());
        }
        match self.ask(Question { request: request.clone(), ruling, detail: detail() })? {
            Answer::No => return Err(RefusalCause::Declined),
            Answer::Session => drop(remembered().insert(key)),
            Answer::Once => {}
        }
        Ok(())
    }

    fn ask(&self, question: Question) -> Result<Answer, RefusalCause> {
        let approver = self.approver.clone().ok_or(RefusalCause::NoApprover)?;
        let (answer, answered) = mpsc::channel();
        std::thread::Builder::new()
            .name("approver".to_owned())
            .spawn(move || drop(answer.send(approver.ask(&question))))
            .map_err(|error| RefusalCause::ApproverFailed(error.to_string()))?;
        match answered.recv_timeout(self.timeout) {
            Ok(Err(error)) if error.is::<NoApprover>() => Err(RefusalCause::NoApprover),
            Ok(answer) => answer.map_err(|error| RefusalCause::ApproverFailed(error.to_string())),
            Err(RecvTimeoutError::Timeout) => Err(RefusalCause::TimedOut),
            Err(RecvTimeoutError::Disconnected) => {
                Err(RefusalCause::ApproverFailed("it panicked".to_owned()))
            }
        }
    }
}

impl Default for Approvals {
    fn default() -> Self {
        Self::none()
    }
}

impl fmt::Debug for Approvals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Approvals");
        fields.field("has_approver", &self.approver.is_some()).field("timeout", &self.timeout).finish()
    }
}
