//! What the host and the init agree on. Both compile this file, and always from the same source, so it has
//! no version.
//!
//! The host writes a *script*: lists of system calls, and the data that they point to. The init maps it at
//! [`BASE`], so every pointer in it is final.
//!
//! Making namespaces takes as long as planning the mounts, so the script is sent in two stages: first with only the
//! sections that the keeper runs, [`Section::Ground`] and [`Section::Root`], and later whole, to the command's process and to process 1.

/// Where the script is mapped: free in a small static program, and within a 39-bit address space.
pub(crate) const BASE: usize = 0x20_0000_0000;

/// The socket to the host.
pub(crate) const CONTROL: usize = 32;
/// A signalfd that is readable when a child has ended.
pub(crate) const CHILDREN: usize = 33;
/// The most descriptors that come with the script.
pub(crate) const MOST_DESCRIPTORS: usize = 20;

/// A list of steps in the script.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Section {
    /// Run by the keeper, outside the namespaces.
    Keeper,
    /// Run by process 1 while the host writes the rest. It then forks the command's process.
    Ground,
    /// Run by process 1 next. It may wait for the host's plan, which is ready before the rest of the script.
    Root,
    /// Run by process 1 once it has the whole script. It ends when the command has made its exec, or died.
    Layout,
    /// Run by the command's process meanwhile, while it has every capability and no limit.
    Network,
    /// Run by it next. It waits for the layout, and ends with the attempts to exec.
    Command,
    /// Run by process 1 on request, to hand the host a socket of the sandbox's network.
    Ipv4Socket,
    Ipv6Socket,
    /// Run by process 1 once everything else inside is dead.
    Last,
    /// Run by the keeper once everything inside is dead.
    Cleanup,
}

pub(crate) const SECTIONS: usize = Section::Cleanup as usize + 1;

/// The script starts with these words: the namespaces to clone, the wall clock in milliseconds (0 for none),
/// then for each section the index of its first word and its number of steps.
pub(crate) const HEADER_WORDS: usize = 2 + 2 * SECTIONS;

/// A step is these words: the call's number, six arguments, the descriptor to move the result to (0 for
/// none), whether it may fail, the label to report if it does, and the error with which the step before must have
/// failed for this one to run (0 for any outcome).
pub(crate) const STEP_WORDS: usize = 11;

/// In place of that error: the step before must have succeeded.
pub(crate) const SUCCESS: u32 = u32::MAX;

/// The label of a failure of the init's own.
#[allow(dead_code, reason = "to the host it is any label that it does not know")]
pub(crate) const NO_LABEL: u32 = u32::MAX;

/// A message in either direction: its kind and two values.
pub(crate) type Message = [u32; 3];

/// From the init: a step failed. Its label and the error number.
pub(crate) const FAILED: u32 = 1;
/// From the init: the namespaces could not be made. The error number is the second value.
pub(crate) const NO_NAMESPACES: u32 = 2;
/// From the init: the command's program is running.
pub(crate) const STARTED: u32 = 3;
/// From the init: everything inside is dead. The command's wait status, and 1 if time ran out.
pub(crate) const EXITED: u32 = 4;
/// From the keeper: process 1 has ended.
pub(crate) const GONE: u32 = 5;
/// From the host: send this signal to the command's process group.
pub(crate) const SIGNAL: u32 = 6;
/// From the host: kill everything.
pub(crate) const KILL: u32 = 7;
/// From the host: make a TCP socket, for IPv6 if the first value is 1.
pub(crate) const SOCKET: u32 = 8;
/// From a step of the script, with a descriptor attached. The values are the host's own.
#[allow(dead_code, reason = "the init sends it without reading it")]
pub(crate) const DESCRIPTOR: u32 = 9;
