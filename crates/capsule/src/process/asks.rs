//! Calls from a guest back to the host.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use serde_json::Value;

use super::Process;
use crate::wire::{self, ToGuest};
use crate::{BoxError, CallId, Canceller};

/// Each ask takes a thread. This also bounds tools that call each other without end.
const MOST_ASKS: usize = 256;

impl Process {
    pub(super) fn serve_ask(self: &Arc<Self>, call: CallId, ask: u64, method: String, input: Value) {
        let Some(deadline) = self.state().calls.live_slot(call).map(|slot| slot.deadline()) else {
            return self.reply(ask, Err("the call is over".into()));
        };
        let process = self.clone();
        let work = move || {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let answer =
                (process.answerer)(&method, input, time_left, &|nested| process.adopt(call, ask, nested));
            if let Some(slot) = process.state().calls.live_slot(call) {
                slot.nested.retain(|(own, _)| *own != ask);
            }
            process.asks_in_flight.fetch_sub(1, Ordering::Relaxed);
            process.reply(ask, answer);
        };
        let has_room = self.asks_in_flight.fetch_add(1, Ordering::Relaxed) < MOST_ASKS;
        if !has_room || std::thread::Builder::new().name("capsule ask".to_owned()).spawn(work).is_err() {
            self.asks_in_flight.fetch_sub(1, Ordering::Relaxed);
            self.reply(ask, Err("too many calls back to the host are in flight".into()));
        }
    }

    /// Ties a call that is made for an ask to the asking call, which may have been stopped in the meantime.
    fn adopt(&self, call: CallId, ask: u64, nested: Canceller) {
        let mut state = self.state();
        if let Some(slot) = state.calls.live_slot(call) {
            slot.nested.push((ask, nested));
        } else if state.is_gone || state.calls.abandoned.contains_key(&call) {
            drop(state);
            nested.cancel();
        }
    }

    fn reply(&self, ask: u64, answer: Result<Value, BoxError>) {
        let frame = answer.and_then(|value| Ok(wire::encode(&ToGuest::Reply { ask, value, error: None })?));
        let frame = frame.or_else(|error| {
            let error = Some(self.reporter.redactor.text(error.to_string()));
            wire::encode(&ToGuest::Reply { ask, value: Value::Null, error })
        });
        frame.map_or_else(|_| self.outbox.close(), |frame| self.outbox.send_reply(frame));
    }
}
