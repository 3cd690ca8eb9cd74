//! What the thread behind a request is doing, which the kernel does not say and `/proc` does.
//!
//! A process can pose as anything here, so this decides how a denied file is described and never a verdict.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::{Mode, OFlags};

use crate::disk;
use crate::git::command::Intent;

/// How long `/proc` is waited for. It answers at once unless the caller's arguments are mapped from this very view.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most that is read of a command line.
const MAX_TEXT: u64 = 64 << 10;
const ACCESS_CALLS: &[libc::c_long] = &[
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Caller {
    Git(Intent),
    /// It is in `access(2)`.
    AsksAccess,
    Other,
}

pub(crate) struct Callers {
    processes: Arc<Processes>,
    /// Git asks about many files in a row.
    recent_gits: HashMap<u32, Intent>,
}

impl Callers {
    /// `init_parent` is the parent of process 1, if the mount is in a pid namespace of its own.
    pub(crate) fn new(init_parent: Option<u32>) -> Self {
        let processes = Arc::new(Processes { init_parent, folder: OnceLock::new() });
        Self { processes, recent_gits: HashMap::default() }
    }

    /// Looks on another thread, which is left in `unfinished` if it takes too long.
    pub(crate) fn identify(&mut self, thread: u32, unfinished: &mut Vec<JoinHandle<()>>) -> Caller {
        if let Some(&intent) = self.recent_gits.get(&thread) {
            return Caller::Git(intent);
        }
        let (processes, (report, outcome)) = (Arc::clone(&self.processes), mpsc::channel());
        let looker = thread::Builder::new().spawn(move || {
            let _ = report.send(processes.identify(thread));
        });
        let Ok(caller) = outcome.recv_timeout(PATIENCE) else {
            unfinished.extend(looker);
            return Caller::Other;
        };
        if let Some(Caller::Git(intent)) = caller {
            self.recent_gits.insert(thread, intent);
        }
        caller.unwrap_or(Caller::Other)
    }

    /// To be called before a thread's number can have passed to another.
    pub(crate) fn forget(&mut self) {
        self.recent_gits.clear();
    }
}

struct Processes {
    init_parent: Option<u32>,
    /// The `/proc` that numbers threads as the kernel's requests do.
    folder: OnceLock<OwnedFd>,
}

impl Processes {
    fn identify(&self, thread: u32) -> Option<Caller> {
        if self.read(thread, "comm")? == "git\n" {
            let line = self.read(thread, "cmdline")?;
            return Some(Caller::Git(Intent::of(line.split_terminator('\0').skip(1))));
        }
        // A thread's call is shown only once it has gone to sleep.
        let start = Instant::now();
        let mut call = self.read(thread, "syscall")?;
        while call == "running\n" && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_micros(20));
            call = self.read(thread, "syscall")?;
        }
        let number = call.split(' ').next()?.parse().ok()?;
        ACCESS_CALLS.contains(&number).then_some(Caller::AsksAccess)
    }

    fn read(&self, thread: u32, name: &str) -> Option<String> {
        let (path, mut text) = (format!("{thread}/{name}"), Vec::new());
        let file = disk::open_beneath(self.folder()?.as_fd(), path.as_bytes(), OFlags::RDONLY).ok()?;
        File::from(file).take(MAX_TEXT).read_to_end(&mut text).ok()?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    fn folder(&self) -> Option<&OwnedFd> {
        if let Some(folder) = self.folder.get() {
            return Some(folder);
        }
        let open = |path: &str| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        let folder = match self.init_parent {
            None => open("/proc"),
            // An init lets no one look into it, but its children have the same root.
            Some(parent) => {
                let mut processes = children(parent).into_iter().flat_map(children);
                processes.find_map(|process| open(&format!("/proc/{process}/root/proc")))
            }
        }?;
        Some(self.folder.get_or_init(|| folder))
    }
}

fn children(process: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}
