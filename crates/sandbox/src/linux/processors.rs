//! Has the init work beside the host. A scheduler that packs its tasks would leave each waiting for the other.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::protocol::Section;
use super::script::{Script, call};

#[derive(Clone, Copy)]
pub(super) struct Processors {
    allowed: CpuSet,
    /// Without the one that the host is on.
    others: CpuSet,
}

impl Processors {
    pub(super) fn of_this_thread() -> Option<Self> {
        let (allowed, here @ ..CpuSet::MAX_CPU) = (sched_getaffinity(None).ok()?, sched_getcpu()) else {
            return None;
        };
        let mut others = allowed;
        others.unset(here);
        Some(Self { allowed, others })
    }

    /// Keeps a process, or this thread, and what it starts on the other processors.
    pub(super) fn send_elsewhere(&self, pid: Option<Pid>) {
        let _ = sched_setaffinity(pid, &self.others);
    }

    pub(super) fn release(&self, pid: Option<Pid>) {
        let _ = sched_setaffinity(pid, &self.allowed);
    }

    /// Frees process 1, and so the command, of whatever it has inherited.
    pub(super) fn release_init(&self, script: &mut Script) {
        let bit = |first: usize, bit: usize| u8::from(self.allowed.is_set(first + bit)) << bit;
        let byte = |first| (0..8).fold(0, |byte, index| byte | bit(first, index));
        let mask: Vec<u8> = (0..CpuSet::MAX_CPU).step_by(8).map(byte).collect();
        script.doing(Section::Init, "use every processor");
        call!(script, SYS_sched_setaffinity(0, mask.len(), mask.as_slice())).may_fail();
    }
}
