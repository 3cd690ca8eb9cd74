//! One running guest, and the calls in flight on it.
//!
//! Only one thread reads from a guest at a time. A caller that is waiting anyway does that itself, which saves a
//! thread switch on each reply; other callers park until it hands them a result, or the job. The guest's
//! supervisor thread reads when no caller does, and enforces the deadlines.

mod asks;
mod blame;
mod calls;
mod inbox;
mod outbox;
mod supervise;
mod waiting;

use std::borrow::Cow;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use self::blame::Blame;
pub(crate) use self::calls::Step;
use self::calls::{Abandoned, Calls, Ended};
use self::inbox::Inbox;
use self::outbox::Outbox;
use self::waiting::Turns;
use crate::event::Reporter;
use crate::wire::{ToGuest, VERSION};
use crate::{BoxError, CallError, CallId, Canceller, Capsule, ErrorKind, Event, Launcher, Running, Terms};

/// Serves a call back to the host: its method, its input, the time that the asking call has left, and who is told
/// of a call that is made for it.
pub(crate) type Answerer =
    Arc<dyn Fn(&str, Value, Duration, &dyn Fn(Canceller)) -> Result<Value, BoxError> + Send + Sync>;

/// A call that has passed the gate.
pub(crate) struct Order {
    pub(crate) call: CallId,
    pub(crate) frame: Vec<u8>,
    pub(crate) started: Instant,
    pub(crate) timeout: Duration,
}

/// Whether a guest takes calls.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    #[default]
    Serving,
    /// It has not acknowledged a cancel yet, so it may be stuck.
    InDoubt,
    /// It only finishes what it has.
    Retired,
    /// As `Retired`, after a hang or a crash.
    Failed { crashed_at: Option<Instant>, had_finished: bool },
}

pub(crate) struct Process {
    guest: Box<dyn Running>,
    outbox: Arc<Outbox>,
    inbox: Mutex<Inbox>,
    state: Arc<Mutex<State>>,
    blame: Arc<Blame>,
    reporter: Arc<Reporter>,
    answerer: Answerer,
    asks_in_flight: AtomicUsize,
    supervisor: OnceLock<Thread>,
    born: Instant,
    /// A launcher may own the guest's code.
    _launcher: Arc<dyn Launcher>,
}

#[derive(Default)]
struct State {
    calls: Calls,
    turns: Turns,
    standing: Standing,
    had_finished: bool,
    /// Why the host ended the guest, if it did.
    stopped: Option<(ErrorKind, String)>,
    is_gone: bool,
}

impl State {
    fn fail(&mut self, crashed_at: Option<Instant>) {
        self.standing = Standing::Failed { crashed_at, had_finished: self.had_finished };
    }
}

impl Process {
    /// Starts a guest with its first call. The call does not wait for the guest's `hello`.
    pub(crate) fn start(
        launcher: &Arc<dyn Launcher>,
        capsule: &Capsule,
        order: &mut Order,
    ) -> Result<Arc<Self>, BoxError> {
        let (scope, reporter) = (&capsule.scope, capsule.shared.reporter.clone());
        let state = Arc::new(Mutex::new(State::default()));
        state.lock().calls.open(order.call, order.started, order.timeout);
        let blame = Arc::new(Blame::new(scope.policy.clone(), reporter.clone()));
        let terms = Terms {
            policy: scope.policy.clone(),
            narrowings: scope.narrowings.clone(),
            approvals: capsule.shared.settings.approvals.clone(),
            on_refusal: {
                let (state, blame) = (state.clone(), blame.clone());
                Arc::new(move |refusal| {
                    let call = state.lock().calls.only();
                    blame.record(call, refusal);
                })
            },
        };
        let (outbox, theirs) = Outbox::new()?;
        let started = launcher.launch(theirs, &terms)?;
        outbox.send_first(&ToGuest::Hello { version: VERSION, setup: Cow::Owned(started.setup) });
        outbox.send(order.call, std::mem::take(&mut order.frame), false);
        Ok(Arc::new(Self {
            guest: started.guest,
            outbox,
            inbox: Mutex::new(Inbox::new(started.stdout, started.stderr, started.root, started.trace)),
            state,
            blame,
            reporter,
            answerer: capsule.answerer(),
            asks_in_flight: AtomicUsize::new(0),
            supervisor: OnceLock::new(),
            born: Instant::now(),
            _launcher: launcher.clone(),
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn age(&self) -> Duration {
        self.born.elapsed()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state().calls.live == 0
    }

    /// Sends the call if the guest is [`Standing::Serving`].
    pub(crate) fn accept(&self, order: &mut Order) -> Standing {
        let mut state = self.state();
        if state.standing != Standing::Serving {
            return state.standing;
        }
        if state.calls.abandoned.values().any(|call| !call.is_acknowledged) {
            drop(state);
            self.summon_supervisor();
            return Standing::InDoubt;
        }
        state.calls.open(order.call, order.started, order.timeout);
        // A host that has results still to take is working through many calls, and will soon be back. Whoever
        // reads next flushes first, and the supervisor does if the host stays away.
        let can_wait = !state.turns.is_reading && state.calls.slots.len() > state.calls.live;
        // Under the lock, so that nobody starts to read in between.
        let state = can_wait.then_some(state);
        self.outbox.send(order.call, std::mem::take(&mut order.frame), can_wait);
        drop(state);
        Standing::Serving
    }

    pub(crate) fn cancel(&self, call: CallId) {
        self.abandon(call, CallError::new(ErrorKind::Cancelled, "the call was cancelled"));
    }

    /// Drops what an ended call has not taken.
    pub(crate) fn forget(&self, call: CallId) {
        self.state().calls.slots.remove(&call);
    }

    /// Ends a call for its caller now, and tells the guest to stop it.
    fn abandon(&self, call: CallId, error: CallError) {
        let timed_out = error.kind() == ErrorKind::TimedOut;
        let mut state = self.state();
        let Some(ended) = state.calls.end(call, Step::Result(Err(error))) else { return };
        if timed_out && state.standing == Standing::Serving {
            state.fail(None);
        }
        if !self.outbox.withdraw(call) {
            state
                .calls
                .abandoned
                .insert(call, Abandoned { since: Instant::now(), is_acknowledged: false, timed_out });
            self.outbox.send_first(&ToGuest::Cancel { id: call.0 });
        }
        drop(state);
        self.announce(call, ended);
    }

    fn announce(&self, call: CallId, Ended { waiter, started, error, nested }: Ended) {
        nested.iter().for_each(Canceller::cancel);
        self.reporter.emit(|| Event::Finished { call, elapsed: started.elapsed(), error });
        if let Some(waiter) = waiter {
            waiter.wake();
        }
    }
}
