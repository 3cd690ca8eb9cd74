//! Sharing a core with the callers that are being served.

use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::sys;

/// More would only wait for their turn.
const MAX_THREADS: usize = 4;
/// A thread that yields for longer than this has a rival on its core that is no caller.
const BRIEF_YIELD: Duration = Duration::from_millis(1);
/// It then does not yield for this many times as long, which bounds what yielding can lose on a busy machine.
const YIELD_PENALTY: u32 = 20;
/// How often a thread checks whether it has its core to itself, and for how long it then leaves it.
const REVIEW: Duration = Duration::from_millis(2);
const VACANCY: Duration = Duration::from_micros(100);

/// The core for each of the threads that are to serve side by side. Where there are cores to spare, none is bound.
pub(crate) fn to_share() -> Vec<Option<usize>> {
    let count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    match sched_getaffinity(None) {
        Ok(allowed) if allowed.count() as usize == count => {
            (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(Some).collect()
        }
        _ => vec![None; count],
    }
}

/// The calling thread's place on a core.
pub(crate) struct Seat {
    yields_from: Instant,
    /// When it was last reviewed, and for how long the thread had run by then.
    reviewed: (Instant, Duration),
}

impl Seat {
    pub(crate) fn take(core: Option<usize>) -> Self {
        if let Some(core) = core {
            let mut only = CpuSet::new();
            only.set(core);
            let _ = sched_setaffinity(None, &only);
        }
        Self { yields_from: Instant::now(), reviewed: (Instant::now(), sys::time_run()) }
    }

    /// Lets a caller on this core run until it sleeps, which needs no waking afterwards. False if the core is too busy
    /// for that.
    pub(crate) fn give_way(&mut self, now: Instant) -> bool {
        if now < self.yields_from {
            return false;
        }
        thread::yield_now();
        let away = now.elapsed();
        if away > BRIEF_YIELD {
            self.yields_from = now + away * YIELD_PENALTY;
        }
        true
    }

    /// Leaves the core idle for a moment if no caller is using it. The scheduler is quick to wake a caller on an idle
    /// core, and slow to move one to a core that is in use.
    pub(crate) fn make_room(&mut self, now: Instant) {
        let (then, run_by_then) = self.reviewed;
        if now > then + REVIEW {
            self.reviewed = (now, sys::time_run());
            if self.reviewed.1.saturating_sub(run_by_then) > (now - then) / 8 * 7 {
                thread::sleep(VACANCY);
            }
        }
    }
}
