//! Lines that the person types, read so that a question's answer is never taken for one.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use bailiwick_runtime::Cancel;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::ptsname;
use rustix::termios::{self, LocalModes, OptionalActions};

use super::prompt::KEYBOARD;
use super::terminal::{is_background, is_readable, open_pair};

/// How often a wait for the person looks whether it is still wanted.
pub(super) const PULSE: Duration = Duration::from_millis(20);
/// Ctrl-D, which passes on what has been typed, and so ends the input if that is nothing.
const FLUSH: u8 = 4;

/// The next line, which is empty for Ctrl-D; `None` once `gives_up`.
pub(crate) fn read(gives_up: impl Fn() -> bool) -> io::Result<Option<Vec<u8>>> {
    while !gives_up() {
        if !is_readable(io::stdin(), Some(PULSE))? {
            continue;
        }
        match KEYBOARD.try_lock().filter(|_| !is_background() && !gives_up()) {
            Some(_held) if is_readable(io::stdin(), Some(Duration::ZERO))? => {
                let mut line = vec![0; 4096];
                let length = rustix::io::read(io::stdin(), &mut line)?;
                line.truncate(length);
                return Ok(Some(line));
            }
            _ => std::thread::sleep(PULSE),
        }
    }
    Ok(None)
}

/// Gives `work` a terminal of its own, if there is one to relay. Nothing that is written to it is shown. Lines are
/// passed to it only once it is read, so that what is typed ahead for the shell is not lost.
pub(crate) fn relay<T>(work: impl FnOnce(Option<OwnedFd>) -> T) -> io::Result<T> {
    if !io::stdin().is_terminal() {
        return Ok(work(None));
    }
    let ((master, slave), done) = (open_pair()?, Cancel::new());
    let mut settings = termios::tcgetattr(&slave)?;
    settings.local_modes.remove(LocalModes::ECHO);
    termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let probe = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    let (master, is_over) = (File::from(master), done.clone());
    // It is not waited for, which would add up to a pulse to every script.
    std::thread::Builder::new().spawn(move || {
        while !is_over.is_cancelled() && !is_wanted(&master, &probe)? {}
        while let Some(mut line) = read(|| is_over.is_cancelled())? {
            line.extend((!line.ends_with(b"\n")).then_some(FLUSH));
            (&master).write_all(&line)?;
        }
        io::Result::Ok(())
    })?;
    let result = work(Some(slave));
    done.cancel();
    Ok(result)
}

/// A reader that blocks holds the terminal's lock, for which even an empty read must wait. One that polls cannot be
/// seen, so the script's guest writes a byte to say that there is one.
fn is_wanted(master: &File, probe: &OwnedFd) -> io::Result<bool> {
    Ok(is_readable(master, Some(PULSE))? || rustix::io::read(probe, &mut [0; 0]) == Err(Errno::AGAIN))
}
