//! Tells the person what the command was refused.

use std::collections::{HashSet, VecDeque};
use std::io::{self, IsTerminal};

use bailiwick_policy::{Decision, Refusal, RefusalCause, Request};
use camino::Utf8Path;
use parking_lot::Mutex;

use crate::context::note;

/// Past this many different refusals, the rest are only counted.
const MOST_SHOWN: usize = 1000;

/// After a failure, this many of the probes are shown: the last.
const MOST_PROBES: usize = 5;

/// Where libraries and runtimes look for settings at every start, and do without.
const ROUTINE: &[&str] = &[
    "/etc/gai.conf",
    "/etc/gitconfig",
    "/etc/gnutls",
    "/etc/host.conf",
    "/etc/inputrc",
    "/etc/ldap",
    "/etc/selinux",
    "/run/nscd",
    "/sys",
    "/var/run/nscd",
];

/// Prints each different refusal once, on stderr: a line of text, or of JSON.
///
/// A *probe* is a look for a path that is merely not granted. Programs make many, in the folders above their own and
/// elsewhere, so they are of use to a person only when the command has failed.
#[derive(Debug)]
pub(super) struct Refusals {
    json: bool,
    /// Whether to keep them for the end, because the command draws on the screen.
    is_deferred: bool,
    shows_probes: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    seen: HashSet<String>,
    kept: Vec<String>,
    not_shown: usize,
    probes: VecDeque<String>,
}

impl Refusals {
    pub(super) fn new(json: bool, is_deferred: bool, shows_probes: bool) -> Self {
        let is_deferred = is_deferred && io::stderr().is_terminal();
        Self { json, is_deferred, shows_probes: shows_probes || json, state: Mutex::default() }
    }

    pub(super) fn add(&self, refusal: &Refusal) {
        let line = match self.json {
            true => serde_json::json!({ "refused": refusal }).to_string(),
            false => format!("bailiwick: {}", printable(&refusal.to_string())),
        };
        let mut state = self.state.lock();
        if let Some(path) = probed(refusal).filter(|_| !self.shows_probes) {
            if !ROUTINE.iter().any(|routine| path.starts_with(routine)) {
                state.probes.retain(|probe| *probe != line);
                state.probes.truncate(MOST_PROBES - 1);
                state.probes.push_front(line);
            }
        } else if state.seen.len() == MOST_SHOWN {
            state.not_shown += 1;
        } else if state.seen.insert(line.clone()) {
            if self.is_deferred {
                state.kept.push(line);
            } else {
                // The terminal may be raw, and not return the carriage by itself.
                let end = if io::stderr().is_terminal() { "\r" } else { "" };
                let is_after_prompt = refusal.cause == RefusalCause::TimedOut && !self.json;
                note(format_args!("{}{line}{end}", if is_after_prompt { "\n" } else { "" }));
            }
        }
    }

    pub(super) fn finish(&self, has_failed: bool) {
        let state = std::mem::take(&mut *self.state.lock());
        state.kept.iter().chain(state.probes.iter().rev().filter(|_| has_failed)).for_each(note);
        if state.not_shown > 0 {
            note(format_args!("bailiwick: {} more refusals are not shown", state.not_shown));
        }
    }
}

fn probed(refusal: &Refusal) -> Option<&Utf8Path> {
    match &refusal.request {
        Request::Read(path) if refusal.ruling.rule.is_none() && refusal.ruling.verdict == Decision::Deny => {
            Some(path)
        }
        _ => None,
    }
}

/// Text from the command, with whatever could steer a terminal or reorder a line spelt out.
pub(crate) fn printable(text: &str) -> String {
    let spell = |letter: char| {
        if "\\'\"".contains(letter) { letter.to_string() } else { letter.escape_debug().to_string() }
    };
    text.chars().map(spell).collect()
}
