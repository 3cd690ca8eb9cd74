//! `run AGENT` with no task: lines from the terminal, and the replies to them.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_runtime::Cancel;
use bailiwick_runtime::dispatch::{Conversation, Target};
use parking_lot::Mutex;
use signal_hook::consts::SIGINT;

use super::host::on_signals;
use super::picker;
use super::run::{INTERRUPTED, attend};
use crate::confine::console::lines;
use crate::context::{Context, Outcome, note};

pub(super) fn hold(talk: &Conversation, context: &Context) -> Outcome {
    let (ended, current) = (Cancel::new(), Arc::new(Mutex::new(None)));
    let (whole, part) = (ended.clone(), current.clone());
    // Ctrl-C ends only the turn, if there is one.
    on_signals(move |signal| {
        part.lock().clone().filter(|_| signal == SIGINT).unwrap_or_else(|| whole.clone())
    })?;
    note(format_args!(
        "--thread {} goes on with this later. `!` runs a script, and Ctrl-D ends.",
        talk.thread()
    ));
    while !ended.is_cancelled() {
        write!(io::stderr(), "\n> ")?;
        let Some(line) = lines::read(|| ended.is_cancelled())?.filter(|line| !line.is_empty()) else { break };
        let turn = Cancel::new();
        *current.lock() = Some(turn.clone());
        let stopped = turn.clone();
        let _listening = ended.on_cancel(move || stopped.cancel());
        if let Err(failure) = take_turn(talk, String::from_utf8_lossy(&line).into_owned(), &turn, context) {
            crate::tools::show_notice(&format!("\nerror: {}", failure.into_message()));
        }
        *current.lock() = None;
    }
    note("");
    talk.project().close(Duration::MAX, &ended);
    Ok(if ended.is_cancelled() { INTERRUPTED.into() } else { ExitCode::SUCCESS })
}

fn take_turn(talk: &Conversation, mut line: String, turn: &Cancel, context: &Context) -> Outcome {
    if line.trim() == "!" {
        let chosen = picker::pick(talk.project().scripts()?.into_iter().map(Target::from).collect())?;
        line = format!(
            "!{}",
            chosen.map(|script| bailiwick_policy::escape_word(&script.name)).unwrap_or_default()
        );
    }
    let Some(errand) = talk.hear(&line)? else { return Ok(ExitCode::SUCCESS) };
    attend(errand, turn, context, |errand, sink| errand.perform(talk.project(), turn, sink))
}
