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

    pub(super) fn release_this_thread(&self) {
        let _ = sched_setaffinity(None, &self.allowed);
    }

    /// Moves the command's process to the processor of this thread, which is about to wait.
    pub(super) fn bring_command_here(script: &mut Script) {
        let here = sched_getcpu();
        confine(script, Section::Network, |processor| processor == here);
    }

    /// Frees process 1 and the command of whatever they have inherited.
    pub(super) fn release_both(&self, script: &mut Script) {
        for section in [Section::Layout, Section::Command] {
            confine(script, section, |processor| self.allowed.is_set(processor));
        }
    }
}

fn confine(script: &mut Script, section: Section, is_allowed: impl Fn(usize) -> bool) {
    let byte = |first: usize| (0..8).fold(0, |byte, bit| byte | u8::from(is_allowed(first + bit)) << bit);
    let mask: Vec<u8> = (0..CpuSet::MAX_CPU).step_by(8).map(byte).collect();
    script.doing(section, "choose the processors");
    call!(script, SYS_sched_setaffinity(0, mask.len(), mask.as_slice())).may_fail();
}
