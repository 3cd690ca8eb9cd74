//! Tells what a granted program starts from what the tool starts.
//!
//! Forks are not notified, and orphans lose their parents, so the answer has to travel with the process. It is
//! kept in the soft `RLIMIT_LOCKS`, which the kernel no longer uses, children inherit, and the filter lets only
//! the host set.
//!
//! A process is marked before its exec, which may then fail and leave the tool itself marked. So the mark is a
//! digest of the memory layout from before the exec, and counts only in a process whose layout is another.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};

use crate::platform::caller::Caller;
use crate::platform::protocol::Section;
use crate::platform::script::{Script, call};
use crate::platform::sys;

/// The fields of `/proc/PID/stat`, counted from 1, that only an exec changes: the addresses of the code, the
/// stack, the data and the heap.
const ADDRESSES: [usize; 6] = [26, 27, 28, 45, 46, 47];

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pid: i32,
    soft: u64,
    /// The soft limit of a process with no mark.
    hard: u64,
    /// The mark that this process would be given now.
    own: u64,
}

impl Mark {
    pub(super) fn read(caller: &Caller) -> io::Result<Self> {
        let [soft, hard] = sys::lock_limits(caller.pid, None)?;
        let mut status = [0; 2048];
        let length = File::open(caller.in_proc("stat"))?.read(&mut status)?;
        // The second field is the program's name, which may hold anything but ends with the last parenthesis.
        let after_name = status.get(..length).and_then(|status| status.rsplit(|&byte| byte == b')').next());
        let mut digest = DefaultHasher::new();
        let fields = (2..).zip(after_name.unwrap_or_default().split(|&byte| byte == b' '));
        fields.filter(|(number, _)| ADDRESSES.contains(number)).for_each(|field| field.hash(&mut digest));
        Ok(Self { pid: caller.pid, soft, hard, own: digest.finish().checked_rem(hard).unwrap_or(hard) })
    }

    /// Whether the process is a granted program, or descends from one.
    pub(super) fn is_trusted(self) -> bool {
        self.soft != self.hard && self.soft != self.own
    }

    /// Says whether the program that the process is about to become is trusted.
    pub(super) fn set(self, trusted: bool) -> io::Result<()> {
        let soft = if trusted { self.own } else { self.hard };
        if soft == self.soft { Ok(()) } else { sys::lock_limits(self.pid, Some([soft, self.hard])).map(drop) }
    }
}

/// The command starts unmarked, whatever the host's own limit is.
pub(in crate::platform) fn clear_mark(script: &mut Script) {
    if let Ok([soft, hard]) = sys::lock_limits(0, None)
        && soft != hard
    {
        script.doing(Section::Command, "reset RLIMIT_LOCKS");
        call!(script, SYS_prlimit64(0, libc::RLIMIT_LOCKS as i32, [hard, hard], 0));
    }
}
