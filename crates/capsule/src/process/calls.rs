//! The books on one guest's calls. Nothing here blocks or does I/O.

use std::collections::VecDeque;
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde_json::Value;

use crate::wire::WINDOW;
use crate::{CallError, CallId, Canceller, ErrorKind};

/// How much of a call's last output its error carries.
const TAIL: usize = 4 << 10;

/// The next thing that a call gives.
pub(crate) enum Step {
    Item {
        value: Value,
        bytes: usize,
    },
    /// The end of a stream.
    End,
    Result(Result<Value, CallError>),
}

pub(super) enum Waiter {
    Thread(Thread),
    Task(Waker),
}

impl Waiter {
    pub(super) fn wake(self) {
        match self {
            Self::Thread(thread) => thread.unpark(),
            Self::Task(waker) => waker.wake(),
        }
    }
}

/// A call that has been sent, and whose end has not been taken.
pub(super) struct Slot {
    pub(super) started: Instant,
    pub(super) timeout: Duration,
    pub(super) waiter: Option<Waiter>,
    /// The calls that its tool is making, by the number of the ask.
    pub(super) nested: Vec<(u64, Canceller)>,
    items: VecDeque<Step>,
    end: Option<Step>,
    /// Items that the guest may still send.
    credit: u32,
    /// Items taken since the guest was last given credit.
    taken: u32,
    tail: Tail,
}

/// A call that the host has given up and the guest has not ended.
pub(super) struct Abandoned {
    pub(super) since: Instant,
    pub(super) is_acknowledged: bool,
    pub(super) timed_out: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    pub(super) slots: HashMap<CallId, Slot>,
    pub(super) abandoned: HashMap<CallId, Abandoned>,
    /// How many slots have no end yet.
    pub(super) live: usize,
    /// Output that belongs to no one call.
    shared_tail: Tail,
}

/// What is left to do for an ended call, once the lock is released.
pub(super) struct Ended {
    pub(super) waiter: Option<Waiter>,
    pub(super) started: Instant,
    pub(super) error: Option<CallError>,
    /// To be cancelled.
    pub(super) nested: Vec<Canceller>,
}

impl Slot {
    pub(super) fn deadline(&self) -> Instant {
        self.started + self.timeout
    }
}

impl Calls {
    pub(super) fn open(&mut self, call: CallId, started: Instant, timeout: Duration) {
        if self.live == 0 {
            self.shared_tail = Tail::default();
        }
        let (items, tail, nested) = Default::default();
        self.slots.insert(
            call,
            Slot { started, timeout, waiter: None, nested, items, end: None, credit: WINDOW, taken: 0, tail },
        );
        self.live += 1;
    }

    pub(super) fn in_flight(&self) -> impl Iterator<Item = (CallId, &Slot)> {
        self.slots.iter().filter(|(_, slot)| slot.end.is_none()).map(|(call, slot)| (*call, slot))
    }

    pub(super) fn live_slot(&mut self, call: CallId) -> Option<&mut Slot> {
        self.slots.get_mut(&call).filter(|slot| slot.end.is_none())
    }

    /// The call that whatever the guest does must be for.
    pub(super) fn only(&self) -> Option<CallId> {
        (self.live == 1 && self.abandoned.is_empty())
            .then(|| self.in_flight().next().map(|(call, _)| call))?
    }

    /// Fails if the guest had no credit for the item.
    pub(super) fn push(&mut self, call: CallId, item: Step) -> Result<Option<Waiter>, &'static str> {
        let Some(slot) = self.live_slot(call) else { return Ok(None) };
        slot.credit = slot.credit.checked_sub(1).ok_or("sent more items than it was asked for")?;
        slot.items.push_back(item);
        Ok(slot.waiter.take())
    }

    pub(super) fn end(&mut self, call: CallId, mut step: Step) -> Option<Ended> {
        let slot = self.slots.get_mut(&call).filter(|slot| slot.end.is_none())?;
        let mut failure = None;
        if let Step::Result(Err(error)) = &mut step {
            *error = error.clone().with_output(format!("{}{}", slot.tail.0, self.shared_tail.0));
            failure = Some(error.clone());
            if error.kind() == ErrorKind::Cancelled {
                slot.items.clear();
            }
        }
        slot.end = Some(step);
        self.live -= 1;
        // A tool that returns or throws may mean to leave a call running. One that was stopped does not.
        let was_stopped = failure.as_ref().is_some_and(|error| error.kind() != ErrorKind::Failed);
        let nested = slot.nested.drain(..).filter(|_| was_stopped).map(|(_, call)| call).collect();
        Some(Ended { waiter: slot.waiter.take(), started: slot.started, error: failure, nested })
    }

    /// The call's next step if it has one, and the credit that the guest is now due.
    pub(super) fn take(&mut self, call: CallId) -> Option<(Step, u32)> {
        let Some(slot) = self.slots.get_mut(&call) else { return Some((Step::End, 0)) };
        if let Some(item) = slot.items.pop_front() {
            slot.taken += 1;
            let due = if slot.taken >= WINDOW / 2 && slot.end.is_none() {
                std::mem::take(&mut slot.taken)
            } else {
                0
            };
            slot.credit += due;
            return Some((item, due));
        }
        let end = slot.end.take()?;
        self.slots.remove(&call);
        Some((end, 0))
    }

    pub(super) fn record_output(&mut self, call: Option<CallId>, text: &str) {
        match call {
            Some(call) => self.slots.get_mut(&call).into_iter().for_each(|slot| slot.tail.push(text)),
            None => self.shared_tail.push(text),
        }
    }
}

#[derive(Default)]
struct Tail(String);

impl Tail {
    fn push(&mut self, text: &str) {
        let excess = |text: &str| text.ceil_char_boundary(text.len().saturating_sub(TAIL));
        self.0.push_str(text.get(excess(text)..).unwrap_or_default());
        self.0.drain(..excess(&self.0));
    }
}
