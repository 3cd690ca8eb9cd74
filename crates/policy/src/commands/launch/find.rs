//! The commands that `find` runs.

use super::{Inner, substitute};
use crate::commands::{Argument, Unknown};

const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];

/// The commands of find's `-exec` and its kin.
pub(super) fn find_actions<'a>(mut words: &'a [Argument<'a>]) -> Vec<Inner<'a>> {
    let mut inner = Vec::new();
    if hides_action(words) {
        inner.push(Inner::Unknown("a word known only at run time could make find run a command"));
    }
    while let Some([action, rest @ ..]) = words.iter().position(is_action).and_then(|at| words.get(at..)) {
        // In `-name -exec -exec curl \;` the first is a value. No program's name starts with a dash.
        if rest.first().is_some_and(|next| next.text.starts_with('-')) {
            words = rest;
            continue;
        }
        let ends = |pair: &[Argument<'_>]| match pair {
            [before, word] => {
                word.written() == Some(";")
                    || (word.written() == Some("+")
                        && before.text.contains("{}")
                        && action.text.starts_with("-exec"))
            }
            _ => false,
        };
        let length = rest.windows(2).position(ends).map_or(rest.len(), |at| at + 1);
        let (command, after) = rest.split_at_checked(length).unwrap_or_default();
        let splits = after.first().is_some_and(|end| end.text == "+");
        let mut command = command.to_vec();
        command.iter_mut().for_each(|word| {
            substitute(word, "{}", &Unknown { splits, is_operand: true, ..Unknown::default() })
        });
        let folder = action.text.ends_with("dir").then(Argument::anything);
        inner.push(Inner::Program { words: command.into(), assignments: &[], folder, needs_grant: true });
        words = after;
    }
    inner
}

fn is_action(word: &Argument<'_>) -> bool {
    word.written().is_some_and(|text| FIND_ACTIONS.contains(&text))
}

/// Whether run-time words could start an action, or end one early so that another follows.
fn hides_action(words: &[Argument<'_>]) -> bool {
    let may_end = |word: &Argument<'_>| word.may_be(";") || word.may_be("+");
    let last_end = words.iter().rposition(may_end).unwrap_or(0);
    let mut ended_early = false;
    words.iter().enumerate().any(|(at, word)| {
        let may_start = FIND_ACTIONS.iter().any(|action| word.may_be(action))
            && at + 2 <= last_end
            && words.get(at + 1).is_some_and(|next| !next.text.starts_with(['-', '(', ')', '!']));
        let inside_action = || {
            let before = words.iter().take(at).rev().take(64);
            before.take_while(|word| word.written() != Some(";")).any(is_action)
        };
        let hides = match &word.unknown {
            Some(unknown) => {
                (unknown.splits && !unknown.is_operand) || (may_start && (ended_early || !inside_action()))
            }
            None => may_start && ended_early,
        };
        ended_early = word.written() != Some(";")
            && (ended_early || (word.unknown.is_some() && may_end(word) && inside_action()));
        hides
    })
}
