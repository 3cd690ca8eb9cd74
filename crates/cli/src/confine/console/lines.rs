//! Lines that the person types, read so that a question's answer is never taken for one.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use bailiwick_runtime::Cancel;
use rustix::termios::{self, LocalModes, OptionalActions};

use super::prompt::KEYBOARD;
use super::terminal::{is_attended, is_background, is_readable, open_pair};

const PULSE: Duration = Duration::from_millis(20);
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

/// Gives `work` a terminal of its own to read the lines from, if there is one to relay. Nothing that is written to
/// it is shown.
pub(crate) fn relay<T>(work: impl FnOnce(Option<OwnedFd>) -> T) -> io::Result<T> {
    if !is_attended() {
        return Ok(work(None));
    }
    let ((master, slave), done) = (open_pair()?, Cancel::new());
    let mut settings = termios::tcgetattr(&slave)?;
    settings.local_modes.remove(LocalModes::ECHO);
    termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
    let (master, is_over) = (File::from(master), done.clone());
    // It is not waited for, which would add up to a pulse to every script.
    std::thread::Builder::new().spawn(move || {
        while let Ok(Some(mut line)) = read(|| is_over.is_cancelled()) {
            line.extend((!line.ends_with(b"\n")).then_some(FLUSH));
            (&master).write_all(&line)?;
        }
        io::Result::Ok(())
    })?;
    let result = work(Some(slave));
    done.cancel();
    Ok(result)
}
