//! A thread of the sandbox that is waiting in a system call, and what can be read of it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::sys;

/// No page is smaller, so a read within one of these never straddles two.
const PAGE: u64 = 4096;

/// How long a thread that has asked something of the host may take to fall asleep.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Caller {
    /// The sandbox's own `/proc`, if `pid` is the number there and not the host's.
    processes: Option<PathBuf>,
    pub(super) pid: i32,
    pub(super) call: i64,
    pub(super) arguments: [u64; 6],
}

impl Caller {
    pub(super) fn new(pid: i32, call: i64, arguments: [u64; 6]) -> Self {
        Self { processes: None, pid, call, arguments }
    }

    /// The thread that has this number in `processes`, and is waiting for the host. A process can forbid the look.
    pub(super) fn waiting(processes: PathBuf, thread: u32) -> Option<Self> {
        let mut caller = Self { processes: Some(processes), ..Self::new(thread.cast_signed(), 0, [0; 6]) };
        let (file, start, mut line) = (caller.in_proc("syscall"), Instant::now(), [0; 256]);
        let line = loop {
            let length = File::open(&file).ok()?.read(&mut line).ok()?;
            if !line.starts_with(b"running") || start.elapsed() > PATIENCE {
                break str::from_utf8(line.get(..length)?).ok()?;
            }
            thread::sleep(Duration::from_micros(1));
        };
        let mut words = line.split(' ');
        caller.call = words.next()?.parse().ok()?;
        for argument in &mut caller.arguments {
            *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
        }
        Some(caller)
    }

    /// The path of something in its folder of `/proc`.
    pub(super) fn in_proc(&self, name: impl AsRef<Path>) -> PathBuf {
        let mut path = self.processes.as_deref().unwrap_or("/proc".as_ref()).join(self.pid.to_string());
        path.push(name);
        path
    }

    /// What a `dirfd` argument stands for, as a link in `/proc`.
    pub(super) fn descriptor_link(&self, descriptor: i32) -> PathBuf {
        self.in_proc(if descriptor == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{descriptor}") })
    }

    /// The path of a `dirfd` argument, as seen inside.
    pub(super) fn descriptor_path(&self, descriptor: i32) -> Result<PathBuf, Errno> {
        fs::read_link(self.descriptor_link(descriptor)).map_err(|_| Errno::BADF)
    }

    pub(super) fn memory(&self) -> Memory<'_> {
        Memory { caller: self, pages: Vec::new() }
    }

    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self.processes {
            Some(_) => File::open(self.in_proc("mem"))?.read_at(buffer, address),
            None => sys::read_memory(self.pid, address, buffer),
        }
    }
}

/// Reads another process's memory, keeping the last few pages, in which most arguments lie side by side.
#[derive(Debug)]
pub(super) struct Memory<'a> {
    caller: &'a Caller,
    pages: Vec<(u64, Vec<u8>)>,
}

impl Memory<'_> {
    const KEPT: usize = 4;

    /// The bytes from `address` to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> Result<&[u8], Errno> {
        // AArch64 lets a pointer carry a tag in its top byte.
        let address = if cfg!(target_arch = "aarch64") { address & (u64::MAX >> 8) } else { address };
        let start = address - address % PAGE;
        if !self.pages.iter().any(|(kept, _)| *kept == start) {
            let mut page = vec![0; PAGE as usize];
            let length = self.caller.read_memory(start, &mut page).map_err(|error| errno_of(&error))?;
            page.truncate(length);
            self.pages.truncate(Self::KEPT - 1);
            self.pages.insert(0, (start, page));
        }
        let page = self.pages.iter().find(|(kept, _)| *kept == start);
        page.and_then(|(_, page)| page.get((address % PAGE) as usize..))
            .filter(|rest| !rest.is_empty())
            .ok_or(Errno::FAULT)
    }

    pub(super) fn bytes<const N: usize>(&mut self, address: u64) -> Result<[u8; N], Errno> {
        let mut bytes = [0; N];
        let mut filled = 0;
        while filled < N {
            let rest = self.rest_of_page(address.wrapping_add(filled as u64))?;
            for (byte, value) in bytes.iter_mut().skip(filled).zip(rest) {
                *byte = *value;
                filled += 1;
            }
        }
        Ok(bytes)
    }

    pub(super) fn word(&mut self, address: u64) -> Result<u64, Errno> {
        self.bytes(address).map(u64::from_ne_bytes)
    }

    /// A C string, or `too_long` if it has more than `most` bytes.
    pub(super) fn text(&mut self, address: u64, most: usize, too_long: Errno) -> Result<OsString, Errno> {
        let mut text = Vec::new();
        loop {
            let rest = self.rest_of_page(address.wrapping_add(text.len() as u64))?;
            let part = rest.split(|&byte| byte == 0).next().unwrap_or_default();
            text.extend_from_slice(part);
            if text.len() > most {
                return Err(too_long);
            } else if part.len() < rest.len() {
                return Ok(OsString::from_vec(text));
            }
        }
    }

    pub(super) fn path(&mut self, address: u64) -> Result<PathBuf, Errno> {
        self.text(address, libc::PATH_MAX as usize, Errno::NAMETOOLONG).map(PathBuf::from)
    }
}

pub(super) fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
