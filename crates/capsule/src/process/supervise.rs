//! Deadlines, and the end of a guest's life.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::inbox::{Inbox, TICK};
use super::{Process, Standing, Step};
use crate::{CallError, CallId, ErrorKind, Event};

/// How long a tool has to stop after its signal is aborted.
const GRACE: Duration = Duration::from_millis(500);
/// How often the supervisor looks in while callers are reading.
const STANDBY: Duration = Duration::from_millis(10);
/// How long a guest that has closed its socket, or has been killed, may take to be gone.
const LAST_BREATH: Duration = Duration::from_secs(2);

impl Process {
    /// The supervisor thread's work. It returns when the guest is gone.
    pub(crate) fn supervise(self: Arc<Self>) {
        self.supervisor.get_or_init(thread::current);
        let mut reviewed = Instant::now();
        loop {
            let mut state = self.state();
            if state.is_gone {
                return;
            } else if state.turns.is_reading || std::mem::take(&mut state.turns.callers_read) {
                drop(state);
                thread::park_timeout(STANDBY);
            } else {
                self.pass_turn(self.take_turn(state, TICK));
            }
            if reviewed.elapsed() >= STANDBY {
                self.outbox.flush();
                self.review();
                reviewed = Instant::now();
            }
        }
    }

    /// Takes no more calls, and ends once those in flight have.
    pub(crate) fn retire(&self) {
        let mut state = self.state();
        if state.standing == Standing::Serving {
            state.standing = Standing::Retired;
        }
        drop(state);
        self.review_standing();
    }

    /// Kills the guest. `reason` completes "the tool's process …".
    pub(crate) fn stop(&self, kind: ErrorKind, reason: String) {
        let mut state = self.state();
        if state.standing == Standing::Serving {
            state.fail(Some(Instant::now()));
        }
        state.stopped.get_or_insert((kind, reason));
        drop(state);
        self.guest.kill();
        self.outbox.close();
        self.summon_supervisor();
    }

    pub(super) fn expire(&self, call: CallId) {
        let Some(timeout) = self.state().calls.live_slot(call).map(|slot| slot.timeout) else { return };
        self.abandon(
            call,
            CallError::new(ErrorKind::TimedOut, format!("the call did not finish within {timeout:.1?}")),
        );
    }

    fn review(&self) {
        let (state, now) = (self.state(), Instant::now());
        let overdue: Vec<_> = state
            .calls
            .in_flight()
            .filter(|(_, slot)| slot.deadline() <= now)
            .map(|(call, _)| call)
            .collect();
        drop(state);
        overdue.into_iter().for_each(|call| self.expire(call));
        self.review_standing();
    }

    /// A tool that will not stop costs its guest its life: at once if it has jammed the guest past its time limit,
    /// else when the other calls there have finished.
    fn review_standing(&self) {
        let mut state = self.state();
        let abandoned = &state.calls.abandoned;
        let stubborn = || abandoned.values().filter(|call| call.since.elapsed() >= GRACE);
        let is_jammed = stubborn().any(|call| call.timed_out && !call.is_acknowledged);
        let (stubborn, abandoned) = (stubborn().count(), abandoned.len());
        if stubborn > 0 && state.standing == Standing::Serving {
            state.fail(None);
        }
        let is_spent = state.standing != Standing::Serving && state.calls.live == 0 && stubborn == abandoned;
        drop(state);
        if is_jammed {
            self.stop(ErrorKind::Crashed, "was killed, because a call in it hung".to_owned());
        } else if is_spent {
            self.stop(ErrorKind::Crashed, "was no longer needed".to_owned());
        }
    }

    /// Once the connection has ended: sees the guest dead, and fails the calls that it took with it.
    pub(super) fn bury(&self, inbox: &mut Inbox) {
        let mut state = self.state();
        let stopped = state.stopped.clone();
        if stopped.is_none() {
            state.fail(Some(Instant::now()));
        }
        drop(state);
        let (kind, reason) = stopped.unwrap_or_else(|| {
            (
                ErrorKind::Crashed,
                self.guest.wait(LAST_BREATH).unwrap_or_else(|| "closed its socket".to_owned()),
            )
        });
        self.guest.kill();
        self.outbox.close();
        self.guest.wait(LAST_BREATH);
        self.read_last_output(inbox);

        let reason = self.reporter.redactor.text(reason);
        let error = CallError::new(kind, format!("the tool's process {reason}"))
            .with_exit_code(self.guest.exit_code());
        let mut state = self.state();
        let calls: Vec<_> = state.calls.in_flight().map(|(call, _)| call).collect();
        let end = |&call: &CallId| Some((call, state.calls.end(call, Step::Result(Err(error.clone())))?));
        let ended: Vec<_> = calls.iter().filter_map(end).collect();
        state.is_gone = true;
        drop(state);
        self.reporter.emit(|| Event::GuestEnded { calls, reason });
        ended.into_iter().for_each(|(call, ended)| self.announce(call, ended));
        self.summon_supervisor();
    }
}
