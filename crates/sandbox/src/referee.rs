//! The way to the host's approver and listener.

use std::sync::Arc;

use bailiwick_policy::{Approvals, Decision, Refusal, RefusalCause, Request, Ruling, Verdict};

/// Asks about what escalates, and tells the host of what is refused.
#[derive(Clone)]
pub(crate) struct Referee {
    pub(crate) approvals: Approvals,
    pub(crate) listener: Option<Listener>,
}

pub(crate) type Listener = Arc<dyn Fn(&Refusal) + Send + Sync>;

impl Referee {
    /// Blocks while a person is asked.
    pub(crate) fn settle(&self, request: &Request, verdict: &Verdict<'_>) -> Result<(), Box<Refusal>> {
        self.approvals.settle(request, verdict).map_err(Box::new).inspect_err(|refusal| self.report(refusal))
    }

    /// Reports a denial that is no verdict of the policy engine's.
    pub(crate) fn refuse(&self, request: Request, layer: &str, rule: Option<String>, reason: String) {
        let ruling =
            Ruling { verdict: Decision::Deny, rule, layer: layer.to_owned(), reason, suggestion: None };
        self.report(&Refusal { request, ruling, cause: RefusalCause::Denied });
    }

    pub(crate) fn report(&self, refusal: &Refusal) {
        self.listener.iter().for_each(|listener| listener(refusal));
    }

    pub(crate) fn is_heard(&self) -> bool {
        self.listener.is_some()
    }
}
