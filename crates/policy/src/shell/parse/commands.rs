//! Simple commands: assignments, words and redirects.

use std::borrow::Cow;

use smallvec::smallvec;

use super::{Parsed, Parser, SYNTAX, is_break};
use crate::shell::syntax::{self, Effect, Node, Origin, Piece, Redirect, Simple, Value, Word};
use crate::shell::{Dialect, is_digits, is_name, is_name_byte};

/// The builtins whose arguments are read as assignments.
const DECLARATIONS: [&str; 5] = ["export", "local", "declare", "typeset", "readonly"];

impl<'a> Parser<'a> {
    pub(super) fn simple(&mut self) -> Parsed<Node<'a>> {
        let mut command = Simple { words: Vec::with_capacity(6), ..Simple::default() };
        let (mut declares, mut is_empty) = (false, true);
        loop {
            self.skip_blanks();
            if self.redirect(&mut command)?
                || (command.words.is_empty() && self.assignment(&mut command.effects)?)
            {
                is_empty = false;
                continue;
            }
            if self.peek().is_none_or(is_break) && !self.sees_process_substitution() {
                break;
            }
            let word = if declares {
                self.declaration(&mut command.effects)?
            } else {
                self.word(&mut command.effects)?
            };
            if matches!(self.peek(), Some(b'<' | b'>')) && self.descriptor(&word, &mut command.effects)? {
                continue;
            }
            declares |= command.words.is_empty()
                && syntax::bare(&word).is_some_and(|name| DECLARATIONS.contains(&&*name));
            command.words.push(word);
        }
        match (command.words.as_slice(), self.peek()) {
            ([name], Some(b'(')) if is_empty => self.function(name),
            ([], _) if is_empty => Err(SYNTAX),
            _ => Ok(Node::Simple(command)),
        }
    }

    /// Whether the word before a redirect names its descriptor: `2` or `{fd}`.
    pub(super) fn descriptor(&mut self, word: &Word<'a>, effects: &mut Vec<Effect<'a>>) -> Parsed<bool> {
        let text = syntax::bare(word);
        let is_braced = matches!(word.first(), Some(Piece::Bare(first)) if first.starts_with('{'))
            && matches!(word.last(), Some(Piece::Bare(last)) if last.ends_with('}'));
        if !is_braced {
            // A number too large for a descriptor is an ordinary word, and dash takes only one digit.
            return Ok(text.is_some_and(|text| {
                is_digits(&text) && text.len() <= if self.dialect == Dialect::Bash { 9 } else { 1 }
            }));
        }
        self.require_bash()?;
        let name = text
            .as_deref()
            .and_then(|text| text.get(1..text.len() - 1))
            .filter(|name| is_name(name))
            .ok_or(SYNTAX)?;
        let number = smallvec![Piece::Expansion { origin: Origin::Number, splits: false }];
        effects.push(Effect::Assign(name.to_owned().into(), Value::Scalar(number)));
        Ok(true)
    }

    /// Reads a redirect, if one is next.
    pub(super) fn redirect(&mut self, command: &mut Simple<'a>) -> Parsed<bool> {
        if !matches!(self.peek(), Some(b'<' | b'>' | b'&')) || self.sees_process_substitution() {
            return Ok(false);
        }
        let is_both_streams = self.eat("&>>") || self.eat("&>");
        let kind = if is_both_streams {
            Some(Redirect::Write)
        } else if self.eat("<<<") {
            None
        } else if self.eat("<<") {
            self.heredoc(&mut command.effects)?;
            return Ok(true);
        } else if self.eat(">&") || self.eat("<&") {
            Some(Redirect::Duplicate)
        } else if self.eat(">>") || self.eat(">|") || self.eat("<>") || self.eat(">") {
            Some(Redirect::Write)
        } else if self.eat("<") {
            Some(Redirect::Read)
        } else {
            return Ok(false);
        };
        self.skip_blanks();
        // `-` closes the descriptor, and what follows it starts a new word.
        let closes = kind == Some(Redirect::Duplicate) && self.eat("-");
        let target = if closes { smallvec![Piece::Bare("-")] } else { self.word(&mut command.effects)? };
        command.redirects.extend(kind.map(|kind| (kind, target)));
        if is_both_streams {
            // To dash, `a &>file b` starts `a` in the background and then runs `b`.
            self.skip_blanks();
            if !matches!(self.peek(), None | Some(b'\n' | b';' | b'&' | b'|' | b')')) {
                self.require_bash()?;
            }
        }
        Ok(true)
    }

    /// Takes a variable's name if `=`, `+=` or a subscript follows it.
    fn assigned_name(&mut self) -> Option<Cow<'a, str>> {
        self.peek().filter(|&first| is_name_byte(first) && !first.is_ascii_digit())?;
        let start = self.at;
        let name = self.take_name();
        if matches!(self.peek(), Some(b'=' | b'[')) || self.sees("+=") {
            return Some(name);
        }
        self.at = start;
        None
    }

    /// Reads an assignment, if one is next.
    fn assignment(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<bool> {
        let Some(name) = self.assigned_name() else { return Ok(false) };
        let is_element = self.eat("[");
        if is_element {
            self.subscript(effects)?;
        }
        if self.eat("+") || is_element {
            self.require_bash()?;
        }
        self.expect("=")?;
        let value = match (self.peek(), is_element) {
            (Some(b'('), _) => Value::Array(self.array(effects)?),
            (_, true) => Value::Array(vec![self.word_or_nothing(effects)?]),
            (_, false) => Value::Scalar(self.word_or_nothing(effects)?),
        };
        effects.push(Effect::Assign(name, value));
        Ok(true)
    }

    fn array(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Vec<Word<'a>>> {
        self.require_bash()?;
        self.expect("(")?;
        let mut elements = Vec::new();
        loop {
            self.skip_blanks();
            if self.peek() == Some(b'\n') && !self.pending.is_empty() {
                return Err(SYNTAX);
            }
            if self.eat("\n") {
                continue;
            }
            if self.eat(")") {
                return if self.peek().is_none_or(is_break) { Ok(elements) } else { Err(SYNTAX) };
            }
            if self.eat("[") {
                self.subscript(effects)?;
                self.eat("+");
                self.expect("=")?;
                elements.push(self.word_or_nothing(effects)?);
            } else {
                elements.push(self.word(effects)?);
            }
        }
    }

    /// An argument of `export` or its kin, where an assignment is not split into words and may be an array.
    fn declaration(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Word<'a>> {
        let Some(name) = self.assigned_name() else { return self.word(effects) };
        self.eat("+");
        self.expect("=")?;
        if self.peek() == Some(b'(') {
            let elements = self.array(effects)?;
            effects.push(Effect::Assign(name.clone(), Value::Array(elements)));
            return Ok(smallvec![Piece::Quoted(name)]);
        }
        let mut word: Word<'a> = smallvec![Piece::Quoted(format!("{name}=").into())];
        let value = self.word_or_nothing(effects)?;
        // Brace expansion turns it back into ordinary words, which are split.
        let has_braces = value.iter().any(|piece| matches!(piece, Piece::Bare(text) if text.contains('{')));
        word.extend(value.into_iter().map(|piece| match piece {
            Piece::Bare(text) if !has_braces => Piece::Quoted(text.into()),
            Piece::Expansion { origin, .. } if !has_braces => Piece::Expansion { origin, splits: false },
            piece => piece,
        }));
        Ok(word)
    }
}
