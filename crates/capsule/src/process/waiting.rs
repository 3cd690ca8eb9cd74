//! Waiting for a call, and taking turns at reading from the guest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::calls::Waiter;
use super::{Process, State, Step};
use crate::CallId;
use crate::wire::ToGuest;

#[derive(Default)]
pub(super) struct Turns {
    pub(super) is_reading: bool,
    /// Whether callers have been reading, or ready to, since the supervisor last looked, so that it should keep out of the way.
    pub(super) callers_read: bool,
    /// The calls whose waiters found someone else reading. Some may have ended since.
    queue: VecDeque<CallId>,
}

impl Process {
    /// Blocks until the call has a step to give.
    pub(crate) fn next(self: &Arc<Self>, call: CallId) -> Step {
        let mut state = self.state();
        loop {
            if let Some(step) = self.take(&mut state, call) {
                self.pass_turn(state);
                return step;
            }
            let Some(slot) = state.calls.live_slot(call) else { continue };
            slot.waiter = None;
            let time_left = slot.deadline().saturating_duration_since(Instant::now());
            if time_left.is_zero() {
                drop(state);
                self.expire(call);
            } else if state.turns.is_reading {
                // Else a supervisor that is reading would go on doing so, and every reply would cost a switch.
                state.turns.callers_read = true;
                state.enqueue(call, Waiter::Thread(thread::current()));
                drop(state);
                thread::park_timeout(time_left);
            } else {
                state.turns.callers_read = true;
                state = self.take_turn(state, time_left);
                continue;
            }
            state = self.state();
        }
    }

    /// As [`next`](Self::next), for a task, which cannot read.
    pub(crate) fn poll(&self, call: CallId, waker: &Waker) -> Poll<Step> {
        let mut state = self.state();
        if let Some(step) = self.take(&mut state, call) {
            return Poll::Ready(step);
        }
        state.enqueue(call, Waiter::Task(waker.clone()));
        self.pass_turn(state);
        Poll::Pending
    }

    fn take(&self, state: &mut State, call: CallId) -> Option<Step> {
        let (step, items) = state.calls.take(call)?;
        if items > 0 {
            self.outbox.send_first(&ToGuest::More { id: call.0, items });
        }
        Some(step)
    }

    /// Reads once. Nobody else may be reading.
    pub(super) fn take_turn<'a>(
        self: &'a Arc<Self>,
        mut state: MutexGuard<'a, State>,
        patience: Duration,
    ) -> MutexGuard<'a, State> {
        state.turns.is_reading = true;
        drop(state);
        self.outbox.flush();
        self.read(patience);
        let mut state = self.state();
        state.turns.is_reading = false;
        state
    }

    /// If nobody is reading and somebody waits, finds a reader.
    pub(super) fn pass_turn(&self, mut state: MutexGuard<'_, State>) {
        let State { calls, turns, .. } = &mut *state;
        while !turns.is_reading
            && let Some(&call) = turns.queue.front()
        {
            match calls.live_slot(call).map(|slot| &mut slot.waiter) {
                Some(Some(Waiter::Task(_))) => {
                    drop(state);
                    return self.summon_supervisor();
                }
                Some(waiter @ Some(Waiter::Thread(_))) => {
                    let next_reader = waiter.take();
                    turns.queue.pop_front();
                    turns.callers_read = true;
                    drop(state);
                    return next_reader.into_iter().for_each(Waiter::wake);
                }
                _ => turns.queue.pop_front(),
            };
        }
    }

    pub(super) fn summon_supervisor(&self) {
        self.state().turns.callers_read = false;
        self.supervisor.get().into_iter().for_each(|supervisor| supervisor.unpark());
    }
}

impl State {
    fn enqueue(&mut self, call: CallId, waiter: Waiter) {
        let Self { calls, turns, .. } = self;
        if calls.live_slot(call).is_some_and(|slot| slot.waiter.replace(waiter).is_none()) {
            turns.queue.push_back(call);
        }
        // One long call at the front must not keep a record of all that come and go behind it.
        if turns.queue.len() > 2 * calls.live + 16 {
            let waiting = calls.in_flight().filter(|(_, slot)| slot.waiter.is_some());
            turns.queue = waiting.map(|(call, _)| call).collect();
        }
    }
}
