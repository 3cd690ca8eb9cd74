//! Which thread answers, and how it waits.
//!
//! As a rule one thread does, on whatever core is free. When several callers keep it busy, waking each of them from
//! another core costs more than the answers. For as long as such a rush lasts, each core has a thread of its own, which
//! runs while a caller there sleeps. Requests are still read and handled one at a time, in the kernel's order.

use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, mem};

use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::{Server, Wait};
use crate::cores::{self, Seat};

use crate::liaison::Message;
use crate::wire::abi::opcode;
use crate::wire::{Call, Device, MAX_CALL};

/// How often the server looks up from requests, at most, to see to messages, changes and waiting locks.
const TICK: Duration = Duration::from_millis(4);
/// How long a thread keeps asking for the next request before it sleeps. Waking it costs a caller more than most
/// answers do.
const LINGER: Duration = Duration::from_micros(50);
/// How often in one tick the caller must change for a rush to begin, and for it to go on.
const RUSH_BEGINS: u32 = 32;
const RUSH_GOES_ON: u32 = 8;
/// How often a thread tries for its turn before it sleeps: for some tens of microseconds.
const MAX_SPINS: u32 = 400;

/// Counts how often an open has come from another thread than the one before. A crowd that only looks names up has
/// too little work of its own between requests, and is served faster by one thread.
#[derive(Default)]
pub(super) struct Crowd {
    last: u32,
    changes: u32,
    pub(super) is_rush: bool,
}

impl Crowd {
    pub(super) fn count(&mut self, call: &Call<'_>) {
        if call.opcode == opcode::OPEN && mem::replace(&mut self.last, call.thread) != call.thread {
            self.changes = self.changes.saturating_add(1);
        }
    }
}

struct Serving {
    server: Mutex<Server>,
    device: Arc<Device>,

    /// Readable when the host has left a message.
    bell: OwnedFd,
}

impl Server {
    /// Serves until the view is dropped or unmounted.
    pub(crate) fn run(self, bell: OwnedFd) {
        let serving = Serving { device: Arc::clone(&self.device), server: Mutex::new(self), bell };
        let mut buffer = vec![0; MAX_CALL];
        while serving.alone(&mut buffer).is_continue() && serving.rush().is_continue() {}
        serving.server.into_inner().stop(&mut buffer);
    }

    /// Sees to all that is not a request, and says whether there is a rush.
    fn tick(&mut self) -> ControlFlow<(), bool> {
        self.complete_opens();
        while let Ok(message) = self.messages.try_recv() {
            let Message::Answer { question, approved } = message else { return ControlFlow::Break(()) };
            self.questions.record(question, approved);
            self.retry(Wait::Approver);
        }
        self.callers.forget();
        self.take_changes();
        self.retry(Wait::Lock);
        self.crowd.is_rush =
            mem::take(&mut self.crowd.changes) >= if self.crowd.is_rush { RUSH_GOES_ON } else { RUSH_BEGINS };
        ControlFlow::Continue(self.crowd.is_rush)
    }

    /// Fails every request until the other threads are done: the notifier may be waiting for one to finish.
    fn stop(mut self, buffer: &mut [u8]) {
        self.helpers.extend(self.caching.finish());
        self.helpers.append(&mut self.callers.stragglers);
        for held in &self.held {
            self.device.reply(held.unique, Err(Errno::NOTCONN));
        }
        while !self.helpers.iter().all(JoinHandle::is_finished) {
            match self.device.receive(buffer).ok().flatten().and_then(Call::parse) {
                Some(call) => self.device.reply(call.unique, Err(Errno::NOTCONN)),
                None => thread::sleep(LINGER),
            }
        }
        self.helpers.into_iter().for_each(|helper| drop(helper.join()));
    }
}

impl Serving {
    /// Serves on this thread until a rush begins. It never yields: the next caller could wait out a time slice.
    fn alone(&self, buffer: &mut [u8]) -> ControlFlow<()> {
        let (mut last_call, mut last_tick) = (Instant::now(), Instant::now());
        while let Ok(answered) = self.answer_next(buffer) {
            let mut rung = false;
            if answered.is_some() {
                last_call = Instant::now();
            } else if last_call.elapsed() < LINGER {
                hint::spin_loop();
            } else {
                rung = self.sleep(TICK.checked_sub(last_tick.elapsed()));
            }
            if rung || last_tick.elapsed() >= TICK {
                if self.server.lock().tick()? {
                    return ControlFlow::Continue(());
                }
                last_tick = Instant::now();
            }
        }
        ControlFlow::Break(())
    }

    /// Sleeps until there is something to do, and says whether that is a message. Changes on the host gather until
    /// the next tick is due.
    fn sleep(&self, until_tick: Option<Duration>) -> bool {
        let server = self.server.lock();
        let watched = server.caching.watches.descriptor().filter(|_| until_tick.is_none());
        let retries = server.held.iter().any(|held| held.wait == Wait::Lock);
        let sources = [self.bell.as_fd(), self.device.as_fd()].into_iter().chain(watched);
        wait(sources, until_tick.or(retries.then_some(TICK)))
            && rustix::io::read(&self.bell, &mut [0; 8]).is_ok()
    }

    /// Leaves the requests to other threads until the rush is over, and sees to the ticks.
    fn rush(&self) -> ControlFlow<()> {
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            let start = |core| {
                let thread = thread::Builder::new().name("view:rush".to_owned());
                thread.spawn_scoped(scope, move || self.share(core, is_over)).ok()
            };
            let has_threads = cores::to_share().into_iter().filter_map(start).count() > 0;
            let outcome = if has_threads { self.keep_time() } else { ControlFlow::Continue(()) };
            is_over.store(true, Ordering::Relaxed);
            outcome
        })
    }

    fn keep_time(&self) -> ControlFlow<()> {
        loop {
            if wait([self.bell.as_fd()], Some(TICK)) {
                let _ = rustix::io::read(&self.bell, &mut [0; 8]);
            }
            if !self.take_turn().tick()? {
                return ControlFlow::Continue(());
            }
        }
    }

    /// Serves beside others.
    fn share(&self, core: Option<usize>, is_over: &AtomicBool) {
        let (mut seat, mut buffer) = (Seat::take(core), vec![0; MAX_CALL]);
        let mut last_call = Instant::now();
        while !is_over.load(Ordering::Relaxed)
            && let Ok(answered) = self.answer_next(&mut buffer)
        {
            let now = Instant::now();
            seat.make_room(now);
            if let Some(opcode) = answered {
                last_call = now;
                // Its caller is likely to be on this core. The next request may be another core's, and is best left to that.
                if opcode != opcode::RELEASE {
                    seat.give_way(now);
                }
            } else if now > last_call + LINGER || !seat.give_way(now) {
                wait([self.device.as_fd()], Some(TICK));
            }
        }
    }

    /// Says what the request asked for, if there was one. An error means that the mount is gone.
    fn answer_next(&self, buffer: &mut [u8]) -> Result<Option<u32>, Errno> {
        let mut server = self.take_turn();
        let Some(bytes) = self.device.receive(buffer)? else { return Ok(None) };
        let reply = server.answer(bytes);
        // The caller may take this core as soon as it has its reply.
        drop(server);
        if let Some(reply) = reply {
            reply.send(&self.device);
        }
        Ok(Call::parse(bytes).map(|call| call.opcode))
    }

    /// Most turns are shorter than a sleep.
    fn take_turn(&self) -> MutexGuard<'_, Server> {
        for _ in 0..MAX_SPINS {
            match self.server.try_lock() {
                Some(server) => return server,
                None => (0..4).for_each(|_| hint::spin_loop()),
            }
        }
        self.server.lock()
    }
}

/// Waits until a source is readable, and says whether the first one is.
fn wait<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>, timeout: Option<Duration>) -> bool {
    let mut sources: Vec<_> =
        sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
    let _ =
        rustix::event::poll(&mut sources, timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref());
    sources.first().is_some_and(|first| !first.revents().is_empty())
}
