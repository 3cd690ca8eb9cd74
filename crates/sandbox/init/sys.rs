//! The init's entry point and system calls: all of its `unsafe`.

use core::arch::{asm, global_asm};
use core::ffi::CStr;

use crate::protocol::{BASE, CONTROL, HEADER_WORDS, MOST_DESCRIPTORS, Message};

pub(crate) type Errno = u32;

const EINTR: Errno = 4;
const ANY_KIND: usize = 0x4000_0000;
const O_CLOEXEC: usize = 0x8_0000;

/// A system call's number on x86-64 and on AArch64.
const fn number(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

const READ: usize = number(0, 63);
const CLOSE: usize = number(3, 57);
const MMAP: usize = number(9, 222);
const MUNMAP: usize = number(11, 215);
const GETPID: usize = number(39, 172);
const SENDTO: usize = number(44, 206);
const RECVMSG: usize = number(47, 212);
const CLONE: usize = number(56, 220);
const EXIT: usize = number(60, 93);
const WAIT4: usize = number(61, 260);
const KILL: usize = number(62, 129);
const OPENAT: usize = number(257, 56);
const PPOLL: usize = number(271, 73);
const DUP3: usize = number(292, 24);
const CLOSE_RANGE: usize = 436;

// The kernel leaves the stack aligned as both calling conventions want it before a call.
#[cfg(target_arch = "x86_64")]
global_asm!(".globl _start", "_start:", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
global_asm!(".globl _start", "_start:", "bl {}", sym start);

extern "C" fn start() -> ! {
    crate::keeper()
}

/// The compiler clears buffers with this, and expects a C library to have it.
#[unsafe(no_mangle)]
unsafe extern "C" fn memset(start: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for offset in 0..length {
        // SAFETY: the caller passes `length` writable bytes. Volatile, or the loop would compile to `memset`.
        unsafe { start.add(offset).write_volatile(byte as u8) };
    }
    start
}

/// # Safety
///
/// Each argument that the call treats as a pointer must be valid for what the call does with it.
unsafe fn call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> Result<usize, Errno> {
    let result: usize;
    // SAFETY: the kernel's calling convention, with the two registers that `syscall` overwrites declared.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    // SAFETY: the kernel's calling convention, which preserves every register but the result.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            in("x4") e, in("x5") f, options(nostack));
    }
    if result.wrapping_neg().wrapping_sub(1) < 4095 {
        Err(result.wrapping_neg() as Errno)
    } else {
        Ok(result)
    }
}

/// Makes a call whose arguments are all plain numbers.
fn plain(number: usize, a: usize, b: usize, c: usize) -> Result<usize, Errno> {
    // SAFETY: no caller in this file passes a pointer, or a call that changes this process's memory.
    unsafe { call(number, [a, b, c, 0, 0, 0]) }
}

/// The host's script, mapped at `BASE`.
pub(crate) struct Script {
    words: usize,
}

impl Script {
    /// Closes all that was inherited but the socket on descriptor 0, and takes the first script from it.
    pub(crate) fn receive_first() -> Option<Self> {
        plain(CLOSE_RANGE, 1, u32::MAX as usize, 0).ok()?;
        let script = Self::receive(0);
        move_descriptor(Some(0), CONTROL);
        script
    }

    pub(crate) fn receive_whole(self) -> Option<Self> {
        // SAFETY: only `self`, which ends here, reads this mapping.
        unsafe { call(MUNMAP, [BASE, self.words * size_of::<usize>(), 0, 0, 0, 0]) }.ok()?;
        Self::receive(CONTROL)
    }

    /// The message is the script's length, with the script as its first descriptor.
    fn receive(socket: usize) -> Option<Self> {
        const CLOSE_ON_EXEC: usize = 0x4000_0000;
        let mut length = 0_usize;
        // A `cmsghdr` of two words, then two descriptors to a word.
        let mut descriptors = [0_usize; 2 + MOST_DESCRIPTORS / 2];
        let buffer = [&raw mut length as usize, size_of::<usize>()];
        let control = &raw mut descriptors as usize;
        let mut header = [0, 0, &raw const buffer as usize, 1, control, size_of_val(&descriptors), 0];
        // SAFETY: `header` is a `msghdr` that points to `length` and `descriptors`, with their sizes, and all
        // of them outlive the call.
        unsafe { call(RECVMSG, [socket, &raw mut header as usize, CLOSE_ON_EXEC, 0, 0, 0]) }.ok()?;
        let (words, file) = (length / size_of::<usize>(), descriptors[2] as u32 as usize);
        if words < HEADER_WORDS || descriptors[0] == 0 {
            return None;
        }

        const READ_WRITE: usize = 3;
        const PRIVATE_FIXED_NOREPLACE: usize = 0x10_0002;
        // SAFETY: the mapping replaces nothing; the call fails if the range is in use.
        unsafe { call(MMAP, [BASE, length, READ_WRITE, PRIVATE_FIXED_NOREPLACE, file, 0]) }.ok()?;
        move_descriptor(None, file);
        Some(Self { words })
    }

    pub(crate) fn word(&self, index: usize) -> usize {
        assert!(index < self.words);
        // SAFETY: the word is within the mapping, which lasts as long as `self`.
        unsafe { (BASE as *const usize).add(index).read_volatile() }
    }

    /// Makes the system call of the step that starts at word `at`.
    pub(crate) fn call(&self, at: usize) -> Result<usize, Errno> {
        let arguments = core::array::from_fn(|index| self.word(at + 1 + index));
        // SAFETY: the host, which this process obeys in everything, points only into the script, and no
        // reference to the script's memory exists.
        unsafe { call(self.word(at), arguments) }
    }
}

/// Forks, with `flags` added. Gives 0 in the child.
pub(crate) fn fork(flags: usize) -> Result<usize, Errno> {
    const SIGCHLD: usize = 17;
    plain(CLONE, flags | SIGCHLD, 0, 0)
}

pub(crate) fn exit(status: usize) -> ! {
    loop {
        let _ = plain(EXIT, status, 0, 0);
    }
}

pub(crate) fn is_process_one() -> bool {
    plain(GETPID, 0, 0, 0) == Ok(1)
}

pub(crate) fn kill(pid: usize, signal: usize) {
    let _ = plain(KILL, pid, signal, 0);
}

/// Reaps a child, and gives its pid and wait status.
pub(crate) fn wait(block: bool) -> Option<(usize, u32)> {
    let mut status = 0_u32;
    let options = ANY_KIND | usize::from(!block);
    // SAFETY: the kernel writes one `int` to `status`.
    let child = unsafe { call(WAIT4, [usize::MAX, &raw mut status as usize, options, 0, 0, 0]) };
    child.ok().filter(|&child| child != 0).map(|child| (child, status))
}

/// Reaps the children that have ended, and says whether any is left.
pub(crate) fn has_children() -> bool {
    const NO_HANG: usize = 1;
    while wait(false).is_some() {}
    plain(WAIT4, usize::MAX, 0, ANY_KIND | NO_HANG).is_ok()
}

pub(crate) fn open(path: &CStr) -> Result<usize, Errno> {
    // SAFETY: the path is a C string that outlives the call. It is absolute, so the folder is not used.
    unsafe { call(OPENAT, [0, path.as_ptr() as usize, O_CLOEXEC, 0, 0, 0]) }
}

/// Gives the number of bytes read; 0 on an error too.
pub(crate) fn read(descriptor: usize, buffer: &mut [u8]) -> usize {
    // SAFETY: the kernel writes at most `buffer.len()` bytes to `buffer`.
    unsafe { call(READ, [descriptor, buffer.as_mut_ptr() as usize, buffer.len(), 0, 0, 0]) }.unwrap_or(0)
}

/// Makes `to` what `from` was. With no `from`, closes `to`, so that later steps never use a stale one.
pub(crate) fn move_descriptor(from: Option<usize>, to: usize) {
    let _ = match from {
        Some(from) => plain(DUP3, from, to, O_CLOEXEC).and(plain(CLOSE, from, 0, 0)),
        None => plain(CLOSE, to, 0, 0),
    };
}

pub(crate) fn close_above(last_kept: usize) {
    let _ = plain(CLOSE_RANGE, last_kept + 1, u32::MAX as usize, 0);
}

/// Sends a message to the host, if it is still there.
pub(crate) fn send(message: Message) {
    const NO_SIGNAL: usize = 0x4000;
    // SAFETY: the kernel reads the message's own size from it.
    let _ = unsafe {
        call(SENDTO, [CONTROL, &raw const message as usize, size_of::<Message>(), NO_SIGNAL, 0, 0])
    };
}

/// The host's next message, or `None` when the host has hung up.
pub(crate) fn receive() -> Option<Message> {
    let mut message: Message = [0; 3];
    // SAFETY: the kernel writes at most the message's own size to it.
    let length = unsafe { call(READ, [CONTROL, &raw mut message as usize, size_of::<Message>(), 0, 0, 0]) };
    (length == Ok(size_of::<Message>())).then_some(message)
}

/// Waits until one of two descriptors is ready, and says which are; `None` when `remaining` runs out. The
/// kernel counts `remaining` (seconds and nanoseconds) down.
pub(crate) fn poll(descriptors: [usize; 2], remaining: Option<&mut [usize; 2]>) -> Option<[bool; 2]> {
    // A `pollfd` in one word: the descriptor, then POLLIN, then what happened.
    let mut polled = descriptors.map(|descriptor| descriptor | 1 << 32);
    let timeout = remaining.map_or(0, |remaining| remaining.as_mut_ptr() as usize);
    // SAFETY: `polled` is two `pollfd`s and `timeout` is null or a `timespec`, all borrowed for the call.
    match unsafe { call(PPOLL, [&raw mut polled as usize, 2, timeout, 0, 0, 0]) } {
        Ok(1..) | Err(EINTR) => Some(polled.map(|word| word >> 48 != 0)),
        Ok(0) | Err(_) => None,
    }
}
