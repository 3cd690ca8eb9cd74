//! Reading a command rule into words, and the narrow match that a grant makes.

use camino::Utf8Path;

use super::Command;
use super::argument::{Argument, Fit};
use crate::finding::Unreadable;
use crate::wildcard::Wildcard;

/// Stands for an unquoted `*` in a rule's words. No rule holds one of its own.
pub(crate) const STAR: char = '\0';

/// Splits a rule as a shell would, with [`STAR`] for each wildcard and `~` expanded.
pub(crate) fn words(text: &str, home: Option<&Utf8Path>) -> Result<Vec<String>, Unreadable> {
    let unclosed = || Unreadable::new("a quote is not closed", "close it, or escape it with a backslash");
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        if character == ' ' || character == '\t' {
            words.extend(word.take());
            continue;
        }
        let is_tilde =
            character == '~' && word.is_none() && matches!(characters.peek(), None | Some('/' | ' '));
        let word = word.get_or_insert_default();
        match character {
            '*' => word.push(STAR),
            '~' if is_tilde => word.push_str(home.map_or("~", Utf8Path::as_str)),
            '\\' => word.push(characters.next().unwrap_or('\\')),
            '\'' | '"' => loop {
                match characters.next().ok_or_else(unclosed)? {
                    quote if quote == character => break,
                    '\\' if character == '"' => {
                        word.push(characters.next_if(|&next| "\"\\$`".contains(next)).unwrap_or('\\'))
                    }
                    other => word.push(other),
                }
            },
            '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`' | '$' => return Err(not_one_command(character)),
            other if other.is_whitespace() || "“”‘’–—".contains(other) => {
                let why = format!(
                    "it holds `{}`, as text that was pasted from a page does",
                    other.escape_unicode()
                );
                return Err(Unreadable::new(
                    why,
                    "type a plain space, quote or dash; quote it if it is meant",
                ));
            }
            other => word.push(other),
        }
    }
    words.extend(word);
    Ok(words)
}

fn not_one_command(character: char) -> Unreadable {
    let fix = match character {
        '<' | '>' => "redirects are judged by the `fs` rules; quote it if it is an argument",
        '$' | '`' => "write `*` for any text, or `~` for the home folder; quote it if it is an argument",
        '(' | ')' => "write only the command's words, such as `git *`; quote it if it is an argument",
        _ => {
            "each command of a line is judged alone, so write a rule for each; quote it if it is an argument"
        }
    };
    Unreadable::new(format!("`{character}` is shell syntax, and a rule is the words of one command"), fix)
}

pub(super) fn wildcard(word: &str) -> Wildcard {
    let mut wildcard = Wildcard::default();
    for (at, text) in word.split(STAR).enumerate() {
        if at > 0 {
            wildcard.push_star();
        }
        wildcard.push_text(text);
    }
    wildcard
}

/// A rule that permits: it matches word for word.
#[derive(Debug)]
pub(super) struct Permission {
    program: Wildcard,
    words: Vec<Wildcard>,
    any_may_follow: bool,
}

impl Permission {
    pub(super) fn new(program: &str, words: &[String]) -> Self {
        let program = wildcard(program);
        let mut words: Vec<_> = words.iter().map(|word| wildcard(word)).collect();
        let any_may_follow = words.last().unwrap_or(&program).ends_with_star();
        words.pop_if(|last| last.is_star());
        Self { program, words, any_may_follow }
    }

    pub(super) fn is_everything(&self) -> bool {
        self.program.is_star() && self.words.is_empty()
    }

    pub(super) fn matches(&self, command: &Command<'_>) -> bool {
        let Some((named, rest)) = command.arguments.split_at_checked(self.words.len()) else { return false };
        let fits = |(at, (word, argument)): (usize, (&Wildcard, &Argument<'_>))| {
            let may_split = self.any_may_follow
                && at + 1 == named.len()
                && word.ends_with_star()
                && !argument.text.is_empty();
            argument.outline().fit(word) == Fit::Yes && (may_split || !argument.splits())
        };
        (self.any_may_follow || rest.is_empty())
            && self.matches_program(command)
            && self.words.iter().zip(named).enumerate().all(fits)
    }

    fn matches_program(&self, command: &Command<'_>) -> bool {
        if command.is_standard() && self.program.matches(command.name.as_bytes()) {
            return true;
        }
        // `./scripts/*` must not reach `./scripts/../../bin/sh`.
        let climbs = || {
            !self.program.is_literal() && !self.program.is_star() && self.star_takes_parent(command.program)
        };
        self.program.matches(command.program.as_bytes()) && !climbs()
    }

    fn star_takes_parent(&self, program: &str) -> bool {
        let named = self.program.prefix_text().rfind('/').unwrap_or(0);
        program.get(named..).is_none_or(|rest| rest.split('/').any(|name| name == ".."))
    }
}
