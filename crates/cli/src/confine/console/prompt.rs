//! Asks the person at the terminal about an escalation.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bailiwick_policy::{Answer, Approvals, Approver, Question};
use parking_lot::Mutex;
use rustix::termios::{self, QueueSelector};

use super::lines::PULSE;
use super::terminal::{Terminal, is_readable};
use crate::confine::refusals::printable;

const PATIENCE: Duration = Duration::from_secs(30);

/// Held by whoever reads the real terminal, and so for one question at a time.
pub(super) static KEYBOARD: Mutex<()> = Mutex::new(());

/// How many times the person has interrupted the work.
static INTERRUPTIONS: AtomicUsize = AtomicUsize::new(0);

/// Answers no to the questions that are waiting.
pub(crate) fn withdraw_questions() {
    INTERRUPTIONS.fetch_add(1, Ordering::Relaxed);
}

struct Prompt {
    screen: File,
    relay: Option<Arc<Terminal>>,
}

/// With no terminal, or in its background, there is no one to ask.
pub(crate) fn approvals(relay: Option<Arc<Terminal>>) -> Approvals {
    let is_ours =
        |screen: &File| termios::tcgetpgrp(screen).is_ok_and(|group| group == rustix::process::getpgrp());
    let controlling = File::options().read(true).write(true).open("/dev/tty").ok().filter(is_ours);
    let relayed = || std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().ok().map(File::from);
    match controlling.or_else(|| relay.as_ref().and_then(|_| relayed())) {
        Some(screen) => Approvals::new(Prompt { screen, relay }).with_timeout(PATIENCE),
        None => Approvals::none(),
    }
}

impl Approver for Prompt {
    fn ask(&self, question: &Question) -> Result<Answer, Box<dyn Error + Send + Sync>> {
        // Just after the sandbox has given up, so that silence is reported as silence.
        let deadline = Instant::now() + PATIENCE + Duration::from_millis(100);
        let before = INTERRUPTIONS.load(Ordering::Relaxed);
        let is_open = || {
            Instant::now() < deadline
                && INTERRUPTIONS.load(Ordering::Relaxed) == before
                && !self.relay.as_ref().is_some_and(|relay| relay.is_deserted())
        };
        let _held = KEYBOARD.lock();
        let converse = || converse(&self.screen, question, &is_open);
        Ok(match &self.relay {
            Some(relay) => relay.interrupt(converse),
            None => converse(),
        }?)
    }
}

fn converse(mut screen: &File, question: &Question, is_open: &dyn Fn() -> bool) -> io::Result<Answer> {
    if !is_open() {
        return Ok(Answer::No);
    }
    // What was typed before the question is no answer to it.
    termios::tcflush(screen, QueueSelector::IFlush)?;
    // The first codes undo any colours and character set that the command has left.
    writeln!(screen, "\x1b[0m\x1b(B\x0f\nbailiwick: asked to {}", printable(&question.request.to_string()))?;
    for line in question.detail.iter().chain([&question.ruling.reason]) {
        writeln!(screen, "  {}", printable(line))?;
    }
    write!(screen, "Allow it? [y] once, [a] always in this run, [N] no: ")?;
    let mut line = [0; 256];
    while is_open() && !is_readable(screen, Some(PULSE))? {}
    let length = if is_open() { screen.read(&mut line)? } else { 0 };
    if length == 0 {
        writeln!(screen)?;
    }
    Ok(match line.get(..length).unwrap_or_default().trim_ascii().to_ascii_lowercase().as_slice() {
        b"y" | b"yes" => Answer::Once,
        b"a" | b"always" => Answer::Session,
        _ => Answer::No,
    })
}
