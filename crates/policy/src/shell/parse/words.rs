//! Words and their quoting.

use std::borrow::Cow;

use super::{Parsed, Parser, SURPRISING, SYNTAX, UNCLOSED, is_break};
use crate::shell::syntax::{Effect, Origin, Piece, Word};

/// What surrounds an expansion.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    Double,
    /// A heredoc, arithmetic or a quoted `${...}`: much like double quotes, but with quirks of its own.
    Loose,
}

impl<'a> Parser<'a> {
    pub(super) fn word(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Word<'a>> {
        Some(self.word_or_nothing(effects)?).filter(|word| !word.is_empty()).ok_or(SYNTAX)
    }

    pub(super) fn word_or_nothing(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Word<'a>> {
        let mut word = Word::new();
        while let Some(byte) = self.peek() {
            match byte {
                b'<' | b'>' if self.sees_process_substitution() => {
                    word.push(self.process_substitution(effects)?)
                }
                _ if is_break(byte) => break,
                b'\\' => word.push(Piece::Quoted(self.escaped().into())),
                b'\'' => word.push(Piece::Quoted(self.single_quoted()?.into())),
                b'"' => self.double_quoted(Quoting::Double, &mut word, effects)?,
                b'$' => self.dollar(Quoting::None, &mut word, effects)?,
                b'`' => word.push(self.backticks(Quoting::None, effects)?),
                _ => word.push(Piece::Bare(
                    self.take_while(|byte| !is_break(byte) && !b"\\'\"$`".contains(&byte)),
                )),
            }
        }
        Ok(word)
    }

    /// The character after a backslash. One at the very end is itself.
    pub(super) fn escaped(&mut self) -> &'a str {
        self.at += 1;
        Some(self.take_character()).filter(|character| !character.is_empty()).unwrap_or("\\")
    }

    pub(super) fn single_quoted(&mut self) -> Parsed<&'a str> {
        self.at += 1;
        let (text, _) = self.rest().split_once('\'').ok_or(UNCLOSED)?;
        self.at += text.len() + 1;
        Ok(text)
    }

    pub(super) fn double_quoted(
        &mut self,
        quoting: Quoting,
        word: &mut Word<'a>,
        effects: &mut Vec<Effect<'a>>,
    ) -> Parsed<()> {
        self.at += 1;
        if self.eat("\"") {
            word.push(Piece::Quoted("".into()));
            return Ok(());
        }
        while !self.eat("\"") {
            match self.peek().ok_or(UNCLOSED)? {
                b'$' => self.dollar(quoting, word, effects)?,
                b'`' => word.push(self.backticks(quoting, effects)?),
                b'\\' => match self.escaped() {
                    special @ ("$" | "`" | "\"" | "\\") => word.push(Piece::Quoted(special.into())),
                    other => word.extend(["\\", other].map(|text| Piece::Quoted(text.into()))),
                },
                _ => word.push(Piece::Quoted(self.take_while(|byte| !b"\\\"$`".contains(&byte)).into())),
            }
        }
        Ok(())
    }

    /// The body of a heredoc that expands.
    pub(super) fn document(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<()> {
        while let Some(byte) = self.peek() {
            match byte {
                b'$' => self.dollar(Quoting::Loose, &mut Word::new(), effects)?,
                b'`' => drop(self.backticks(Quoting::Loose, effects)?),
                b'\\' => drop(self.escaped()),
                _ => drop(self.take_while(|byte| !b"\\$`".contains(&byte))),
            }
        }
        Ok(())
    }

    /// Backticks end at the first one that is not escaped. What they hold is read later, as a line of its own.
    pub(super) fn backticks(&mut self, quoting: Quoting, effects: &mut Vec<Effect<'a>>) -> Parsed<Piece<'a>> {
        self.at += 1;
        let mut text = String::new();
        while !self.eat("`") {
            match self.peek().ok_or(UNCLOSED)? {
                b'\\' => match (self.escaped(), quoting) {
                    ("\"", Quoting::Loose) => return Err(SURPRISING),
                    (special @ ("$" | "`" | "\\"), _) | (special @ "\"", Quoting::Double) => {
                        text.push_str(special)
                    }
                    (other, _) => text.extend(["\\", other]),
                },
                _ => text.push_str(self.take_while(|byte| !b"\\`".contains(&byte))),
            }
        }
        effects.push(Effect::RunText(text));
        Ok(Piece::Expansion { origin: Origin::Anything, splits: quoting == Quoting::None })
    }

    /// `$'...'`, from its quote on.
    pub(super) fn ansi_quoted(&mut self) -> Parsed<Piece<'a>> {
        self.require_bash()?;
        self.at += 1;
        let rest = self.rest();
        let mut is_escaped = false;
        let length = rest.bytes().position(|byte| {
            let is_end = byte == b'\'' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        });
        let text = length.and_then(|length| rest.get(..length)).ok_or(UNCLOSED)?;
        self.at += text.len() + 1;
        Ok(decode(text).map_or(Piece::Expansion { origin: Origin::Anything, splits: false }, |text| {
            Piece::Quoted(Cow::Owned(text))
        }))
    }
}

/// The text of `$'...'`, or nothing if it depends on the locale or is not UTF-8.
fn decode(mut text: &str) -> Option<String> {
    let mut bytes = Vec::new();
    while let Some((before, escape)) = text.split_once('\\') {
        bytes.extend(before.bytes());
        let letter = escape.chars().next()?;
        let (skip, radix, most) = match letter {
            '0'..='7' => (0, 8, 3),
            'x' => (1, 16, 2),
            'u' => (1, 16, 4),
            'U' => (1, 16, 8),
            'c' => return None,
            _ => (1, 0, 0),
        };
        if radix == 0 {
            let named =
                "abeEfnrtv\\'\"?".find(letter).and_then(|at| b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?".get(at));
            bytes.push(named.copied().unwrap_or(b'\\'));
            text = escape.get(usize::from(named.is_some())..)?;
            continue;
        }
        let digits = escape.get(skip..)?;
        let (digits, after) = digits
            .split_at_checked(digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count())?;
        let value = u8::try_from(u32::from_str_radix(digits, radix).ok()?).ok()?;
        bytes.push(Some(value).filter(|value| most < 4 || value.is_ascii())?);
        text = after;
    }
    bytes.extend(text.bytes());
    // The shell's strings end at a NUL.
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    String::from_utf8(bytes).ok()
}
