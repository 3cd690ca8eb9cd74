//! The program that sets a sandbox up and stays as its process 1. `build.rs` compiles it, and the library
//! runs it from memory.
//!
//! It decides nothing: it runs the system calls that the host wrote for it (see `protocol`), in three
//! processes.
//!
//! ```text
//! host ── keeper ── init ── command
//! ```
//!
//! The keeper stays outside the namespaces, to remove what the sandbox made there even if the host is killed.
//! The init reaps orphans, and kills everything when the command ends, time runs out, or the host is gone.

#![no_std]
#![no_main]
#![deny(unsafe_code)]

mod protocol;
#[allow(unsafe_code, reason = "there is no C library to make the system calls")]
mod sys;

use protocol::{CHILDREN, CONTROL, STEP_WORDS, Section};
use sys::{Errno, Script};

const SIGKILL: usize = 9;
const SIGTERM: usize = 15;
const GRACE_NANOSECONDS: usize = 500_000_000;

const ENOENT: Errno = 2;
const ENOTDIR: Errno = 20;

fn keeper() -> ! {
    let Some(script) = Script::receive_first() else { sys::exit(1) };
    if run(&script, Section::Keeper).is_some() {
        match sys::fork(script.word(0)) {
            Ok(0) => init(script),
            Ok(_) => {
                sys::close_above(CONTROL);
                sys::wait(true);
            }
            Err(errno) => sys::send([protocol::NO_NAMESPACES, 0, errno]),
        }
    }
    sys::send([protocol::GONE, 0, 0]);
    // The host may still want to read the cgroup's counters.
    while sys::receive().is_some() {}
    run(&script, Section::Cleanup);
    sys::exit(0)
}

fn init(first: Script) -> ! {
    if run(&first, Section::Ground).is_none() {
        sys::exit(1);
    }
    match sys::fork(0) {
        Ok(0) => {
            let Some(script) = first.receive_whole() else { sys::exit(1) };
            if let Some([label, errno]) =
                run(&script, Section::Network).and_then(|_| run(&script, Section::Command))
            {
                sys::send([protocol::FAILED, label, errno]);
            }
        }
        Ok(command) => {
            run(&first, Section::Root);
            let Some(script) = &first.receive_whole().filter(|script| run(script, Section::Layout).is_some())
            else {
                kill_everything();
                sys::exit(1)
            };
            sys::close_above(CHILDREN);
            sys::send([protocol::STARTED, 0, 0]);
            let (status, timed_out) = supervise(script, command);
            kill_everything();
            run(script, Section::Last);
            sys::send([protocol::EXITED, status, u32::from(timed_out)]);
        }
        Err(errno) => sys::send([protocol::FAILED, protocol::NO_LABEL, errno]),
    }
    sys::exit(0)
}

/// Runs a section. If a step that must succeed fails, reports it and gives `None`.
///
/// Otherwise gives the label and error of the last step. Among the steps of that label an error other than
/// "not found" is preferred, as `execvp` prefers it among the folders of `PATH`.
fn run(script: &Script, section: Section) -> Option<[u32; 2]> {
    let (first, count) = (script.word(2 + 2 * section as usize), script.word(3 + 2 * section as usize));
    let mut last = [protocol::NO_LABEL, 0];
    let mut result = Ok(0);
    for step in 0..count {
        let at = first + step * STEP_WORDS;
        let after = script.word(at + 10) as Errno;
        if after != 0 && result.err().unwrap_or(protocol::SUCCESS) != after {
            continue;
        }
        let (keep, may_fail, label) = (script.word(at + 7), script.word(at + 8), script.word(at + 9) as u32);
        result = script.call(at);
        if keep != 0 {
            sys::move_descriptor(result.ok(), keep);
        }
        let Err(errno) = result else { continue };
        if may_fail == 0 {
            sys::send([protocol::FAILED, label, errno]);
            return None;
        }
        if label != last[0] || matches!(last[1], ENOENT | ENOTDIR) {
            last = [label, errno];
        }
    }
    Some(last)
}

/// Serves the host until the command must end. Gives its wait status, and whether time ran out.
fn supervise(script: &Script, command: usize) -> (u32, bool) {
    let killed = SIGKILL as u32;
    let wall = script.word(1);
    let mut remaining = (wall != 0).then_some([wall / 1000, wall % 1000 * 1_000_000]);
    loop {
        let Some([from_host, from_children]) = sys::poll([CONTROL, CHILDREN], remaining.as_mut()) else {
            return (killed, true);
        };
        if from_children {
            sys::read(CHILDREN, &mut [0; 128]);
            while let Some((child, status)) = sys::wait(false) {
                if child == command {
                    ask_to_end();
                    return (status, false);
                }
            }
        }
        if from_host {
            match sys::receive() {
                Some([protocol::SIGNAL, signal, _]) => sys::kill(command.wrapping_neg(), signal as usize),
                Some([protocol::SOCKET, 0, _]) => drop(run(script, Section::Ipv4Socket)),
                Some([protocol::SOCKET, _, _]) => drop(run(script, Section::Ipv6Socket)),
                Some([protocol::KILL, ..]) | None => return (killed, false),
                Some(_) => {}
            }
        }
    }
}

/// Gives what the command has left running a moment to clear up, as a `git gc` must its locks.
fn ask_to_end() {
    let mut grace = [0, GRACE_NANOSECONDS];
    if !sys::has_children() {
        return;
    }
    signal_all(SIGTERM);
    while sys::has_children() && sys::poll([CHILDREN; 2], Some(&mut grace)).is_some() {
        sys::read(CHILDREN, &mut [0; 128]);
    }
}

/// Returns when no descendant is left.
fn kill_everything() {
    loop {
        signal_all(SIGKILL);
        if sys::wait(true).is_none() {
            return;
        }
        while sys::wait(false).is_some() {}
    }
}

/// Without a pid namespace the init is a subreaper: each child that it kills leaves it that child's children.
fn signal_all(signal: usize) {
    if sys::is_process_one() {
        return sys::kill(usize::MAX, signal);
    }
    let Ok(list) = sys::open(c"/proc/thread-self/children") else { return };
    let mut pid = 0;
    let mut buffer = [0; 128];
    while let length @ 1.. = sys::read(list, &mut buffer) {
        for &byte in buffer.iter().take(length) {
            if byte.is_ascii_digit() {
                pid = pid * 10 + usize::from(byte - b'0');
            } else if pid != 0 {
                sys::kill(core::mem::take(&mut pid), signal);
            }
        }
    }
    sys::move_descriptor(None, list);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::exit(1)
}
