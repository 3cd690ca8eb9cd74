//! Saying when it was the policy that made a tool fail.
//!
//! To a confined tool a refusal looks like a missing file or a dead network. The sandbox reports the refusals that
//! it is asked about; for those that the kernel makes alone, the guest says what the tool was trying.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use bailiwick_policy::{Decision, Policy, Refusal, RefusalCause, Request};
use parking_lot::Mutex;

use crate::event::Reporter;
use crate::wire::Fault;
use crate::{CallError, CallId, ErrorKind};

const REMEMBERED: usize = 64;
const LONGEST_TEXT: usize = 16 << 10;

pub(super) struct Blame {
    policy: Policy,
    reporter: Arc<Reporter>,
    recent: Mutex<VecDeque<(Instant, Option<CallId>, Refusal)>>,
}

impl Blame {
    pub(super) fn new(policy: Policy, reporter: Arc<Reporter>) -> Self {
        Self { policy, reporter, recent: Mutex::default() }
    }

    pub(super) fn record(&self, call: Option<CallId>, refusal: &Refusal) {
        let refusal = self.reporter.redactor.refusal(refusal.clone());
        // One lookup or open is often tried several ways.
        let is_repeat = |(_, own, last): &(_, Option<CallId>, Refusal)| {
            call.is_some() && (*own, last) == (call, &refusal)
        };
        if !self.recent.lock().front().is_some_and(is_repeat) {
            self.reporter.refused(call, &refusal);
        }
        let mut recent = self.recent.lock();
        recent.truncate(REMEMBERED - 1);
        recent.push_front((Instant::now(), call, refusal));
    }

    /// `root` is where the guest sees the policy's root.
    pub(super) fn explain(
        &self,
        call: CallId,
        started: Instant,
        fault: Fault,
        root: Option<&Path>,
    ) -> CallError {
        let tidy = |text: String| {
            let mut text = self.reporter.redactor.text(text);
            text.truncate(text.floor_char_boundary(LONGEST_TEXT));
            text
        };
        let (message, attempt) =
            (tidy(fault.message), fault.attempt.map(|attempt| self.on_host(attempt, root)));
        let error = match self
            .reported(call, started, &message, attempt.as_ref())
            .or_else(|| self.judge(call, attempt?))
        {
            Some(refusal) => CallError::refused(ErrorKind::Failed, refusal, Some(&message)),
            None => CallError::new(ErrorKind::Failed, message),
        };
        error.with_stack(fault.stack.map(tidy))
    }

    /// The latest refusal during the call that the failure is about.
    fn reported(
        &self,
        call: CallId,
        started: Instant,
        message: &str,
        attempt: Option<&Request>,
    ) -> Option<Refusal> {
        let is_about = |owner: Option<CallId>, request: &Request| match (request, attempt) {
            (
                Request::Read(path) | Request::Write(path),
                Some(Request::Read(tried) | Request::Write(tried)),
            ) => path == tried,
            // Runtimes look for files of their own accord, so one must be named to count.
            (Request::Read(path) | Request::Write(path), _) => {
                path.file_name().is_some_and(|name| message.contains(name))
            }
            // The refusal of a lookup can only guess at the port.
            (Request::Connect(endpoint), Some(tried @ Request::Connect(other)))
                if endpoint != other && self.policy.decide(tried).decision() == Decision::Deny =>
            {
                false
            }
            _ if owner == Some(call) || Some(request) == attempt => true,
            (Request::Argv(words), _) => message.contains(&words.join(" ")),
            (Request::Connect(endpoint), _) => message.contains(endpoint),
            _ => false,
        };
        let recent = self.recent.lock();
        let mut during = recent.iter().take_while(|(time, ..)| *time >= started);
        during
            .find(|(_, owner, refusal)| is_about(*owner, &refusal.request))
            .map(|(.., refusal)| refusal.clone())
    }

    fn judge(&self, call: CallId, request: Request) -> Option<Refusal> {
        let ruling = Some(self.policy.decide(&request).to_ruling())
            .filter(|ruling| ruling.verdict == Decision::Deny)?;
        let refusal =
            self.reporter.redactor.refusal(Refusal { request, ruling, cause: RefusalCause::Denied });
        self.reporter.refused(Some(call), &refusal);
        Some(refusal)
    }

    fn on_host(&self, mut attempt: Request, root: Option<&Path>) -> Request {
        if let Request::Read(path) | Request::Write(path) = &mut attempt
            && let Some(inner) = root.and_then(|root| path.strip_prefix(root).ok())
        {
            *path = self.policy.root().join(inner);
        }
        attempt
    }
}
