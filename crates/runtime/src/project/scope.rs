//! The terms of one piece of work, which all that it starts inherits.
//!
//! The host keeps them, and a guest can only name one that it was given. So however a narrowed request reaches a
//! script, a prompt or another request, that runs under the narrowed policy.

use std::sync::{Arc, Weak};

use bailiwick_capsule::Capsule;
use bailiwick_policy::{Document, Layer};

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
    held_threads: Vec<String>,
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

    /// For a request that this work makes. One that would wait for this very work is refused.
    pub(super) fn for_request(&self, policy: Option<Document>, thread: Option<&str>) -> Result<Self, Error> {
        if self.is_boot {
            let why = "the system prompt cannot make a request, as that would need the system prompt";
            return Err(Error::refused(why));
        }
        if let Some(name) = thread.filter(|name| self.held_threads.iter().any(|held| held == name)) {
            let why = format!("the thread `{name}` is in use by the request that this one is part of");
            return Err(Error::refused(why));
        }
        let mut inner = self.deeper(policy)?;
        inner.held_threads.extend(thread.map(str::to_owned));
        Ok(inner)
    }

    /// The same work, which `own` now ends. For as long as the guard lasts, so does what ended it before.
    pub(super) fn ended_by(&self, own: &Cancel) -> (Self, OnCancel) {
        (Self { cancel: own.clone(), ..self.clone() }, self.cancel.pass_on(own))
    }

    pub(super) fn check_cancel(&self) -> Result<(), Error> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
