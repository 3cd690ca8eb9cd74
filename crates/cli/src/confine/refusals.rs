//! Tells the person what the command was refused.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use bailiwick_policy::Refusal;
use parking_lot::Mutex;

use crate::context::note;

/// Past this many different refusals, the rest are only counted.
const MOST_SHOWN: usize = 1000;

/// Prints each different refusal once, on stderr: a line of text, or of JSON.
#[derive(Debug)]
pub(super) struct Refusals {
    json: bool,
    /// Whether to keep them for the end, because the command draws on the screen.
    is_deferred: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    seen: HashSet<String>,
    kept: Vec<String>,
    not_shown: usize,
}

impl Refusals {
    pub(super) fn new(json: bool, is_deferred: bool) -> Self {
        Self { json, is_deferred: is_deferred && io::stderr().is_terminal(), state: Mutex::default() }
    }

    pub(super) fn add(&self, refusal: &Refusal) {
        let line = match self.json {
            true => serde_json::json!({ "refused": refusal }).to_string(),
            false => format!("bailiwick: {}", printable(&refusal.to_string())),
        };
        let mut state = self.state.lock();
        if state.seen.len() == MOST_SHOWN {
            state.not_shown += 1;
        } else if state.seen.insert(line.clone()) {
            if self.is_deferred {
                state.kept.push(line);
            } else {
                // The terminal may be raw, and not return the carriage by itself.
                note(format_args!("{line}{}", if io::stderr().is_terminal() { "\r" } else { "" }));
            }
        }
    }

    pub(super) fn finish(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        state.kept.iter().for_each(note);
        if state.not_shown > 0 {
            note(format_args!("bailiwick: {} more refusals are not shown", state.not_shown));
        }
    }
}

/// Text from the command, with whatever could steer a terminal or reorder a line spelt out.
pub(crate) fn printable(text: &str) -> String {
    let spell = |letter: char| {
        if "\\'\"".contains(letter) { letter.to_string() } else { letter.escape_debug().to_string() }
    };
    text.chars().map(spell).collect()
}
