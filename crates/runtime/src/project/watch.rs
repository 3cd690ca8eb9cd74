//! Spares a busy server from looking at every file for every request.
//!
//! The kernel queues an event before the write that caused it returns, so a request that follows an edit sees it.
//! What the kernel does not report, such as a change on a network filesystem, shows within a second.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use camino::Utf8PathBuf;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

const LONGEST_TRUST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watch {
    queue: Option<OwnedFd>,
    /// When every folder was last known to be watched.
    covered: Option<Instant>,
}

impl Watch {
    /// Whether something in `folders` may have changed since this last said so.
    pub(super) fn should_look(&mut self, folders: impl FnOnce() -> Vec<Utf8PathBuf>) -> bool {
        if self.queue.is_none() {
            self.queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(queue) = &self.queue else { return true };
        if self.covered.is_some_and(|time| time.elapsed() < LONGEST_TRUST)
            && rustix::io::ioctl_fionread(queue) == Ok(0)
        {
            return false;
        }
        while rustix::io::read(queue, &mut [0_u8; 4096]).is_ok() {}
        let events = WatchFlags::MODIFY
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::ONLYDIR;
        let is_watched = |folder: &Utf8PathBuf| {
            matches!(
                inotify::add_watch(queue, folder.as_str(), events),
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR)
            )
        };
        self.covered = folders().iter().all(is_watched).then(Instant::now);
        true
    }
}
