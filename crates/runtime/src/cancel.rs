//! Stopping work from another thread.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bailiwick_capsule::{Call, CallError, Capsule};
use parking_lot::{Condvar, Mutex};
use serde_json::Value;

/// A signal to stop, which its clones share. It cannot be taken back.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Signal>);

#[derive(Default)]
struct Signal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_cancelled: bool,
    last_key: u64,
    actions: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

/// Withdraws the action given to [`Cancel::on_cancel`] when it is dropped.
#[derive(Debug)]
#[must_use = "dropping it withdraws the action"]
pub struct OnCancel {
    signal: Weak<Signal>,
    key: u64,
}

impl Cancel {
    /// A signal that has not been given.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the signal.
    pub fn cancel(&self) {
        let actions = {
            let mut state = self.0.state.lock();
            state.is_cancelled = true;
            std::mem::take(&mut state.actions)
        };
        self.0.changed.notify_all();
        actions.into_values().for_each(|action| action());
    }

    /// Whether the signal has been given.
    pub fn is_cancelled(&self) -> bool {
        self.0.state.lock().is_cancelled
    }

    /// Sleeps for `time` or until the signal, and says whether the signal came.
    pub fn wait(&self, time: Duration) -> bool {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_for(&mut state, |state| !state.is_cancelled, time);
        state.is_cancelled
    }

    /// Runs `action` on the thread that gives the signal, or now if it has been given.
    pub fn on_cancel(&self, action: impl FnOnce() + Send + 'static) -> OnCancel {
        let mut state = self.0.state.lock();
        state.last_key += 1;
        let key = state.last_key;
        if state.is_cancelled {
            drop(state);
            action();
        } else {
            state.actions.insert(key, Box::new(action));
        }
        OnCancel { signal: Arc::downgrade(&self.0), key }
    }

    /// Gives `inner` when this is given, until the guard is dropped.
    pub(crate) fn pass_on(&self, inner: &Self) -> OnCancel {
        let inner = inner.clone();
        self.on_cancel(move || inner.cancel())
    }

    /// Cancels `call` when this is given, until the guard is dropped.
    pub(crate) fn ends(&self, call: &Call) -> OnCancel {
        let canceller = call.canceller();
        self.on_cancel(move || canceller.cancel())
    }

    /// Calls a tool, until this is given.
    pub(crate) fn call(&self, capsule: &Capsule, tool: &str, input: &Value) -> Result<Value, CallError> {
        let call = capsule.start(tool, input)?;
        let _listening = self.ends(&call);
        call.wait()
    }
}

impl Drop for OnCancel {
    fn drop(&mut self) {
        // The action is dropped after the lock, as it may own anything.
        let _action = self.signal.upgrade().and_then(|signal| signal.state.lock().actions.remove(&self.key));
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Cancel").field(&self.is_cancelled()).finish()
    }
}
