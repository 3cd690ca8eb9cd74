//! A pseudo-terminal for the command, relayed to the real one. The command never holds the real terminal, so it
//! can neither draw over a question nor read its answer.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bailiwick_sandbox::{Command, Stdio};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Termios};

#[derive(Debug)]
pub(crate) struct Terminal {
    master: File,
    /// The real terminal's settings, as they were found.
    original: Termios,
    /// Held by whoever is using the real terminal. It says whether that is in raw mode.
    turn: Mutex<bool>,
}

impl Terminal {
    /// Leaves the command as it is unless this process is in the foreground of a terminal, for input and output.
    pub(super) fn attach(command: Command) -> io::Result<(Option<Arc<Self>>, Command)> {
        if !is_attended() {
            return Ok((None, command));
        }
        let (master, slave) = open_pair()?;
        let original = termios::tcgetattr(io::stdin())?;
        termios::tcsetattr(&slave, OptionalActions::Now, &original)?;
        let terminal = Self { master: master.into(), original, turn: Mutex::new(false) };
        terminal.copy_size();

        let errors = if io::stderr().is_terminal() { Stdio::Fd(slave.try_clone()?) } else { Stdio::Inherit };
        let command = command.stderr(errors).stdout(Stdio::Fd(slave.try_clone()?)).stdin(Stdio::Fd(slave));
        Ok((Some(Arc::new(terminal)), command.controlling_terminal()))
    }

    pub(super) fn copy_size(&self) {
        let _ =
            termios::tcgetwinsize(io::stdout()).and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Copies keys in and output out, until nothing inside has the terminal open.
    pub(super) fn relay(self: &Arc<Self>) -> io::Result<()> {
        let keyboard = self.clone();
        thread::Builder::new().spawn(move || keyboard.copy_keys())?;
        self.set_raw(&mut self.turn.lock(), true);
        let mut output = [0; 16 * 1024];
        while let Ok(length @ 1..) = (&self.master).read(&mut output) {
            let _turn = self.turn.lock();
            // The command must not block on a terminal that is gone.
            let _ = io::stdout()
                .write_all(output.get(..length).unwrap_or_default())
                .and_then(|()| io::stdout().flush());
        }
        self.set_raw(&mut self.turn.lock(), false);
        Ok(())
    }

    fn copy_keys(&self) -> io::Result<()> {
        let mut keys = [0; 4096];
        while is_readable(io::stdin(), None)? {
            let turn = self.turn.lock();
            // A question may have taken what was there.
            if is_readable(io::stdin(), Some(Duration::ZERO))? {
                let length @ 1.. = rustix::io::read(io::stdin(), &mut keys)? else { break };
                drop(turn);
                (&self.master).write_all(keys.get(..length).unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// Whether nothing inside has the terminal open any more.
    pub(super) fn is_deserted(&self) -> bool {
        let mut master = [PollFd::new(&self.master, PollFlags::empty())];
        rustix::event::poll(&mut master, Some(&Timespec::default())).is_ok_and(|hung_up| hung_up > 0)
    }

    /// Stops the relay and restores the real terminal while `interruption` runs.
    pub(super) fn interrupt<T>(&self, interruption: impl FnOnce() -> T) -> T {
        let mut is_raw = self.turn.lock();
        let was_raw = *is_raw;
        self.set_raw(&mut is_raw, false);
        let result = interruption();
        self.set_raw(&mut is_raw, was_raw);
        result
    }

    fn set_raw(&self, is_raw: &mut bool, raw: bool) {
        let mut settings = self.original.clone();
        if raw {
            settings.make_raw();
        }
        *is_raw = raw;
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &settings);
    }
}

/// Whether this process has a terminal to itself, which it does not in the background or before `| less`.
fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_background()
}

pub(super) fn is_background() -> bool {
    termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// A new pseudo-terminal's master and slave.
pub(super) fn open_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master, slave))
}

/// Waits for input, for at most `patience`.
pub(super) fn is_readable(input: impl std::os::fd::AsFd, patience: Option<Duration>) -> io::Result<bool> {
    let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
    let ready = rustix::io::retry_on_intr(|| {
        rustix::event::poll(&mut [PollFd::new(&input, PollFlags::IN)], timeout.as_ref())
    })?;
    Ok(ready > 0)
}
