//! The terms of one piece of work, which all that it starts inherits.
//!
//! The host keeps them, and a guest can only name one that it was given. So however a narrowed request reaches a
//! script, a prompt or another request, that runs under the narrowed policy.

use std::sync::{Arc, Weak};

use bailiwick_capsule::{Call, CallError, Capsule};
use bailiwick_policy::{Document, Layer};
use serde_json::Value;

use super::Error;
use super::edition::Edition;
use super::guest::Guest;
use crate::{Cancel, OnCancel};

/// Each level may hold a process.
const DEEPEST: usize = 16;

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) edition: Arc<Edition>,
    /// The tools, under this work's policy.
    pub(super) capsule: Capsule,
    pub(super) cancel: Cancel,
    /// The layers that requests have added to the agent's policy.
    pub(super) narrowings: Vec<Layer>,
    /// Whether the model asked for the work, so that a script which it starts must pass the gate.
    pub(super) is_the_models: bool,
    /// Whether the work is the rendering of the system prompt, which every request waits for.
    pub(super) is_boot: bool,
    /// The threads of the requests that are waiting for this work.
    pub(super) held_threads: Vec<String>,
    /// The server that the work came from, if it did.
    pub(super) server: Weak<Guest>,
    depth: usize,
}

impl Scope {
    /// Under the agent's whole policy.
    pub(super) fn new(edition: Arc<Edition>, cancel: Cancel) -> Self {
        Self {
            capsule: edition.tools.capsule().clone(),
            edition,
            cancel,
            narrowings: Vec::new(),
            is_the_models: false,
            is_boot: false,
            held_threads: Vec::new(),
            server: Weak::new(),
            depth: 0,
        }
    }

    /// For something that this work starts, and may narrow.
    pub(super) fn deeper(&self, policy: Option<Document>) -> Result<Self, Error> {
        if self.depth >= DEEPEST {
            return Err(Error::refused(format!(
                "scripts, prompts and requests nest more than {DEEPEST} deep"
            )));
        }
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        if let Some(document) = policy.filter(|document| *document != Document::default()) {
            let layer = Layer::new("the request's policy", document);
            inner.capsule = self.capsule.narrow(layer.clone()).map_err(Error::refused)?;
            inner.narrowings.push(layer);
        }
        Ok(inner)
    }

    /// The same work, which `own` now ends. For as long as the guard lasts, so does what ended it before.
    pub(super) fn ended_by(&self, own: &Cancel) -> (Self, OnCancel) {
        (Self { cancel: own.clone(), ..self.clone() }, pass_on(&self.cancel, own))
    }

    /// Calls a tool of `capsule`, until the work is cancelled.
    pub(super) fn call(&self, capsule: &Capsule, tool: &str, input: &Value) -> Result<Value, CallError> {
        let call = capsule.start(tool, input)?;
        let _listening = cancel_with(&self.cancel, &call);
        call.wait()
    }

    pub(super) fn check_cancel(&self) -> Result<(), Error> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Gives `inner` when `outer` is given, until the guard is dropped.
pub(super) fn pass_on(outer: &Cancel, inner: &Cancel) -> OnCancel {
    let inner = inner.clone();
    outer.on_cancel(move || inner.cancel())
}

/// Cancels `call` when `signal` is given, until the guard is dropped.
pub(super) fn cancel_with(signal: &Cancel, call: &Call) -> OnCancel {
    let canceller = call.canceller();
    signal.on_cancel(move || canceller.cancel())
}
