//! A recursive-descent reader of bash. It never backs up by more than a token, so it takes linear time.
//!
//! This file moves through the text; the others hold the grammar, from [`lists`] down to [`expansions`].

mod arithmetic;
mod commands;
mod compounds;
mod expansions;
mod heredocs;
mod lists;
mod words;

use std::borrow::Cow;

pub(super) use self::expansions::COUNTERS;
use super::syntax::{Effect, Script};
use super::{Dialect, MAX_DEPTH, TOO_DEEP, is_name_byte};

type Parsed<T> = Result<T, &'static str>;

const SYNTAX: &str = "it does not parse as bash";
const UNCLOSED: &str = "it has a quote or a bracket that is not closed";
const BASH_ONLY: &str = "it gives bash's own syntax to another shell";
const SURPRISING: &str = "it is quoted in a way that shells read differently";

/// Reads as many whole lines as it can. `depth` is how deeply the text is nested already.
pub(super) fn script(text: &str, dialect: Dialect, depth: usize) -> Script<'_> {
    let mut parser = Parser::new(text, dialect, depth);
    let mut lines = Vec::new();
    let fault = parser.lines(&mut lines).err();
    Script { lines, documents: parser.documents, fault }
}

/// Reads the body of a heredoc that expands.
pub(super) fn document(text: &str, dialect: Dialect, depth: usize) -> (Vec<Effect<'_>>, Script<'_>) {
    let mut parser = Parser::new(text, dialect, depth);
    let mut effects = Vec::new();
    let fault = parser.document(&mut effects).err();
    (effects, Script { lines: Vec::new(), documents: parser.documents, fault })
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    dialect: Dialect,
    depth: usize,
    /// The heredocs whose bodies start at the next line.
    pending: Vec<heredocs::Pending>,
    documents: Vec<String>,
    in_substitution: bool,
}

/// Whether the byte ends an unquoted word.
fn is_break(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, dialect: Dialect, depth: usize) -> Self {
        Self {
            text,
            at: 0,
            dialect,
            depth,
            pending: Vec::new(),
            documents: Vec::new(),
            in_substitution: false,
        }
    }

    /// The unread text, line continuations and all.
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The next byte. Like the shell, this drops each backslash-newline first, even inside a token.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at..)? {
                [b'\\', b'\n', ..] => self.at += 2,
                rest => return rest.first().copied(),
            }
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let start = self.at;
        for byte in token.bytes() {
            if self.peek() != Some(byte) {
                self.at = start;
                return false;
            }
            self.at += 1;
        }
        true
    }

    /// Whether `eat` would succeed.
    fn looks(&mut self, eat: impl FnOnce(&mut Self) -> bool) -> bool {
        self.peek();
        let start = self.at;
        let sees = eat(self);
        self.at = start;
        sees
    }

    fn sees(&mut self, token: &str) -> bool {
        self.looks(|parser| parser.eat(token))
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(SYNTAX) }
    }

    /// Takes `keyword` if it is the whole of the next word.
    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek();
        let start = self.at;
        let is_whole =
            self.eat(keyword) && self.peek().is_none_or(is_break) && !self.sees_process_substitution();
        if !is_whole {
            self.at = start;
        }
        is_whole
    }

    fn sees_keyword(&mut self, keyword: &str) -> bool {
        self.looks(|parser| parser.eat_keyword(keyword))
    }

    fn expect_keyword(&mut self, keyword: &str) -> Parsed<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { Err(SYNTAX) }
    }

    fn sees_process_substitution(&mut self) -> bool {
        matches!(self.peek(), Some(b'<' | b'>')) && (self.sees("<(") || self.sees(">("))
    }

    /// Takes the bytes that `keep` accepts. It must treat all bytes above ASCII alike.
    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let taken =
            rest.get(..rest.bytes().position(|byte| !keep(byte)).unwrap_or(rest.len())).unwrap_or_default();
        self.at += taken.len();
        taken
    }

    fn take_character(&mut self) -> &'a str {
        let rest = self.rest();
        let character = rest.get(..rest.chars().next().map_or(0, char::len_utf8)).unwrap_or_default();
        self.at += character.len();
        character
    }

    /// Takes letters, digits and underscores.
    fn take_name(&mut self) -> Cow<'a, str> {
        self.peek();
        let mut name = Cow::Borrowed(self.take_while(is_name_byte));
        while self.peek().is_some_and(is_name_byte) {
            name.to_mut().push_str(self.take_while(is_name_byte));
        }
        name
    }

    fn skip_spaces(&mut self) {
        while let Some(b' ' | b'\t') = self.peek() {
            self.at += 1;
        }
    }

    /// Skips spaces and a comment. Call it only where a word could start.
    fn skip_blanks(&mut self) {
        self.skip_spaces();
        if self.peek() == Some(b'#') {
            self.take_while(|byte| byte != b'\n');
        }
    }

    /// Takes a newline, and the heredoc bodies that follow it.
    fn eat_newline(&mut self) -> Parsed<bool> {
        let found = self.eat("\n");
        if found {
            self.read_heredoc_bodies()?;
        }
        Ok(found)
    }

    fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat_newline()? {
            self.skip_blanks();
        }
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn require_bash(&self) -> Parsed<()> {
        if self.dialect == Dialect::Bash { Ok(()) } else { Err(BASH_ONLY) }
    }
}
