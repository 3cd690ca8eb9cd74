//! What the thread behind a request is doing, which the kernel does not say and `/proc` does.
//!
//! A process can pose as anything here, so this decides what it is told and never what it may do.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::{Mode, OFlags};

use crate::disk;
use crate::git::command::Command;

/// How long `/proc` is waited for.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most that is read of a command line or an environment.
const MAX_TEXT: u64 = 64 << 10;
const ACCESS_CALLS: &[libc::c_long] = &[
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
];
const READLINK_CALLS: &[libc::c_long] = &[
    libc::SYS_readlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
];

pub(crate) struct Callers {
    /// The `/proc` that numbers threads as the kernel's requests do.
    path: PathBuf,
    processes: Option<Arc<OwnedFd>>,
    /// Git asks about many files in a row.
    recent_gits: HashMap<u32, Arc<Command>>,
    /// The threads that `/proc` kept waiting.
    pub(crate) stragglers: Vec<JoinHandle<()>>,
}

impl Callers {
    pub(crate) fn new(path: Option<PathBuf>) -> Self {
        Self {
            path: path.unwrap_or_else(|| "/proc".into()),
            processes: None,
            recent_gits: HashMap::default(),
            stragglers: Vec::new(),
        }
    }

    /// The thread's command line, if it is git's.
    pub(crate) fn git_command(&mut self, thread: u32) -> Option<Arc<Command>> {
        if let Some(command) = self.recent_gits.get(&thread) {
            return Some(Arc::clone(command));
        }
        let processes = self.processes()?;
        read(&processes, thread, "comm").filter(|name| name == "git\n")?;
        let texts = move || read(&processes, thread, "cmdline").zip(read(&processes, thread, "environ"));
        let (line, environment) = self.apart(texts)?;
        let words: Vec<_> = line.split_terminator('\0').skip(1).collect();
        let command = Arc::new(Command::parse(&words, environment.split('\0')));
        Some(Arc::clone(self.recent_gits.entry(thread).or_insert(command)))
    }

    /// Whether the thread is in `access(2)`.
    pub(crate) fn asks_access(&mut self, thread: u32) -> bool {
        self.is_in_call(thread, ACCESS_CALLS)
    }

    /// Whether the thread is in `readlink(2)`.
    pub(crate) fn reads_link(&mut self, thread: u32) -> bool {
        self.is_in_call(thread, READLINK_CALLS)
    }

    fn is_in_call(&mut self, thread: u32, calls: &[libc::c_long]) -> bool {
        let (Some(processes), start) = (self.processes(), Instant::now()) else { return false };
        loop {
            let call = read(&processes, thread, "syscall").unwrap_or_default();
            // A thread's call is shown only once it has gone to sleep.
            if call != "running\n" || start.elapsed() > PATIENCE {
                let number = call.split(' ').next().and_then(|number| number.parse().ok());
                return number.is_some_and(|number| calls.contains(&number));
            }
            thread::sleep(Duration::from_micros(20));
        }
    }

    /// To be called before a thread's number can have passed to another.
    pub(crate) fn forget(&mut self) {
        self.recent_gits.clear();
    }

    fn processes(&mut self) -> Option<Arc<OwnedFd>> {
        if self.processes.is_none() {
            self.processes = rustix::fs::open(&self.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
                .ok()
                .map(Arc::new);
        }
        self.processes.clone()
    }

    /// Runs on another thread what could come to wait for this very view, as arguments that are mapped from it do.
    fn apart<T: Send + 'static>(&mut self, work: impl FnOnce() -> Option<T> + Send + 'static) -> Option<T> {
        let (report, outcome) = mpsc::channel();
        let worker = thread::Builder::new().spawn(move || drop(report.send(work())));
        outcome.recv_timeout(PATIENCE).inspect_err(|_| self.stragglers.extend(worker)).ok()?
    }
}

fn read(processes: &OwnedFd, thread: u32, name: &str) -> Option<String> {
    let (path, mut text) = (format!("{thread}/{name}"), Vec::new());
    let file = disk::open_beneath(processes.as_fd(), path.as_bytes(), OFlags::RDONLY).ok()?;
    File::from(file).take(MAX_TEXT).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}
