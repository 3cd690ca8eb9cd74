//! One kit's guests: one for each policy in use, started on demand and replaced when they fail.

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bailiwick_policy::Digest;
use parking_lot::Mutex;

use crate::process::{Order, Process, Standing};
use crate::{CallError, Capsule, ErrorKind, Event, Launcher};

/// Crashes in a row that are restarted at once.
const FREE_CRASHES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const RECHECK: Duration = Duration::from_millis(1);

pub(crate) struct Pool {
    launcher: Arc<dyn Launcher>,
    /// The least recently used first.
    seats: Mutex<Vec<(Digest, Arc<Mutex<Seat>>)>>,
}

#[derive(Default)]
struct Seat {
    process: Option<Arc<Process>>,
    /// Guests in a row that crashed without having finished a call.
    crashes: u32,
    not_before: Option<Instant>,
    has_failed: bool,
}

impl Pool {
    pub(crate) fn new(launcher: Arc<dyn Launcher>) -> Self {
        Self { launcher, seats: Mutex::default() }
    }

    pub(crate) fn is_of(&self, launcher: &Arc<dyn Launcher>) -> bool {
        Arc::ptr_eq(&self.launcher, launcher)
    }

    /// Gives the order to the guest for the capsule's policy. Once a guest has taken it, it is never sent again.
    pub(crate) fn send(&self, capsule: &Capsule, mut order: Order) -> Result<Arc<Process>, CallError> {
        loop {
            let obstacle = match self.seat(capsule) {
                None => "every guest in the pool is busy under another policy",
                Some(seat) => match self.offer(&mut seat.lock(), capsule, &mut order)? {
                    Ok(process) => return Ok(process),
                    Err(obstacle) => obstacle,
                },
            };
            if order.started.elapsed() >= order.timeout {
                return Err(CallError::new(
                    ErrorKind::Unavailable,
                    format!("the tool was not started: {obstacle}"),
                ));
            }
            thread::sleep(RECHECK);
        }
    }

    fn seat(&self, capsule: &Capsule) -> Option<Arc<Mutex<Seat>>> {
        let (digest, mut seats) = (capsule.scope.digest, self.seats.lock());
        let is_free = |seat: &Arc<Mutex<Seat>>| {
            Arc::strong_count(seat) == 1
                && seat.lock().process.as_ref().is_none_or(|process| process.is_idle())
        };
        let seat = match seats.iter().rposition(|(held, _)| *held == digest) {
            Some(index) => seats.remove(index).1,
            None if seats.len() < capsule.shared.settings.pool_size => Arc::default(),
            None => {
                let evicted = seats.iter().position(|(_, seat)| is_free(seat))?;
                seats.remove(evicted);
                Arc::default()
            }
        };
        seats.push((digest, seat.clone()));
        Some(seat)
    }

    /// The inner error is a reason to try again shortly.
    fn offer(
        &self,
        seat: &mut Seat,
        capsule: &Capsule,
        order: &mut Order,
    ) -> Result<Result<Arc<Process>, &'static str>, CallError> {
        if let Some(process) = seat.process.as_ref().filter(|_| capsule.shared.settings.is_resident) {
            return match process.accept(order) {
                Standing::Serving => Ok(Ok(process.clone())),
                Standing::InDoubt => Ok(Err("its guest does not respond")),
                _ => Err(CallError::new(ErrorKind::Unavailable, "the guest takes no more calls")),
            };
        }
        if let Some(process) = &seat.process {
            // `limits.wall` ends a guest however young its calls are, so it is replaced in good time.
            let usable_for = capsule.scope.wall.map(|wall| wall.saturating_sub(order.timeout).max(wall / 10));
            if usable_for.is_some_and(|time| process.age() > time) {
                process.retire();
            }
            match process.accept(order) {
                Standing::Serving => return Ok(Ok(process.clone())),
                Standing::InDoubt => return Ok(Err("its guest does not respond")),
                Standing::Retired => seat.process = None,
                Standing::Failed { crashed_at, had_finished } => {
                    seat.record_failure(crashed_at, had_finished)
                }
            }
        }
        if seat.not_before.is_some_and(|time| Instant::now() < time) {
            return Ok(Err("its guest keeps crashing"));
        }
        let (call, restart) = (order.call, seat.has_failed);
        let process = Process::start(&self.launcher, capsule, order).map_err(|error| {
            capsule.error(ErrorKind::Unavailable, format!("cannot start the tool: {error}"))
        })?;
        capsule.shared.reporter.emit(|| Event::GuestStarted { call, restart });
        (seat.process, seat.has_failed) = (Some(process.clone()), false);
        capsule.shared.supervisors.watch(&process);
        Ok(Ok(process))
    }
}

impl Seat {
    fn record_failure(&mut self, crashed_at: Option<Instant>, had_finished: bool) {
        self.crashes =
            if had_finished { 0 } else { self.crashes }.saturating_add(crashed_at.is_some().into());
        let backoff =
            |doublings: u32| FIRST_BACKOFF.saturating_mul(1 << doublings.min(16)).min(LONGEST_BACKOFF);
        let excess = self.crashes.checked_sub(FREE_CRASHES + 1);
        self.not_before = crashed_at.zip(excess).map(|(time, excess)| time + backoff(excess));
        (self.process, self.has_failed) = (None, true);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.process.iter().for_each(|process| process.retire());
    }
}

/// The thread behind each guest. Dropping this ends them all, and waits until nothing of them is left.
#[derive(Default)]
pub(crate) struct Supervisors(Mutex<Vec<(Weak<Process>, JoinHandle<()>)>>);

impl Supervisors {
    fn watch(&self, process: &Arc<Process>) {
        let watched = process.clone();
        match thread::Builder::new().name("capsule".to_owned()).spawn(move || watched.supervise()) {
            Ok(thread) => {
                let mut threads = self.0.lock();
                threads.retain(|(_, thread)| !thread.is_finished());
                threads.push((Arc::downgrade(process), thread));
            }
            Err(error) => process.stop(ErrorKind::Crashed, format!("could not be supervised: {error}")),
        }
    }
}

impl Drop for Supervisors {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut *self.0.lock());
        for process in threads.iter().filter_map(|(process, _)| process.upgrade()) {
            process.retire();
        }
        for (_, supervisor) in threads {
            if supervisor.thread().id() != thread::current().id() {
                let _ = supervisor.join();
            }
        }
    }
}
