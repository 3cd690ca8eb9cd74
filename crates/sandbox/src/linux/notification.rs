//! A system call that the filter has stopped.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;

use super::caller::Caller;
use super::sys;

/// What a stopped call is told.
#[derive(Clone, Copy, Debug)]
pub(super) enum Answer {
    /// The kernel goes on with it.
    Proceed,
    /// The host has done it.
    Done,
    Fail(Errno),
}

/// Dropping it unanswered fails the call.
#[derive(Debug)]
pub(super) struct Notification {
    listener: Arc<OwnedFd>,
    id: u64,
    is_answered: bool,
    pub(super) caller: Caller,
}

impl Notification {
    /// Gives `None` if the caller died before it was heard.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        let libc::seccomp_notif { id, pid, data, .. } = sys::receive_notification(listener.as_fd()).ok()?;
        let caller = Caller::new(pid.cast_signed(), data.nr.into(), data.args);
        Some(Self { listener: listener.clone(), id, is_answered: false, caller })
    }

    pub(super) fn answer(mut self, answer: Answer) {
        self.send(answer);
    }

    fn send(&mut self, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Fail(errno) => (-errno.raw_os_error(), 0),
        };
        self.is_answered = true;
        // It fails only if the caller has been killed meanwhile.
        let _ = sys::answer_notification(
            self.listener.as_fd(),
            &libc::seccomp_notif_resp { id: self.id, val: 0, error, flags },
        );
    }

    /// Fails if the caller is gone, and so what was learnt through its pid may be another process's.
    pub(super) fn check_live(&self) -> Result<(), Errno> {
        if sys::notification_is_live(self.listener.as_fd(), self.id) { Ok(()) } else { Err(Errno::SRCH) }
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        if !self.is_answered {
            self.send(Answer::Fail(Errno::ACCESS));
        }
    }
}
