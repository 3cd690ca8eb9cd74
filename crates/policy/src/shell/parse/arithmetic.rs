//! Arithmetic. Its grammar is not checked: only where it ends, and what it expands and evaluates.

use super::words::Quoting;
use super::{Parsed, Parser, SURPRISING, SYNTAX, UNCLOSED};
use crate::shell::syntax::{self, Effect, Origin, Piece, Word};
use crate::shell::{is_name, is_name_byte};

impl<'a> Parser<'a> {
    /// An array's subscript, after its bracket.
    pub(super) fn subscript(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<()> {
        self.nested(|parser| parser.arithmetic("]", effects))
    }

    pub(super) fn arithmetic(&mut self, closer: &str, effects: &mut Vec<Effect<'a>>) -> Parsed<()> {
        let mut open = 0_usize;
        // Pieces that touch form one operand: `a$i` names a variable that is known only at run time.
        let mut operand = Word::new();
        loop {
            match self.peek().ok_or(UNCLOSED)? {
                b'$' if self.sees("$'") => return Err(SURPRISING),
                b'$' => self.dollar(Quoting::Loose, &mut operand, effects)?,
                b'`' => operand.push(self.backticks(Quoting::Loose, effects)?),
                b'"' => self.double_quoted(Quoting::Loose, &mut operand, effects)?,
                b'\'' => {
                    let key = Some(self.single_quoted()?)
                        .filter(|key| key.bytes().all(is_name_byte))
                        .ok_or(SURPRISING)?;
                    operand.push(Piece::Quoted(key.into()));
                }
                b'#' if !operand.is_empty() => operand.push(Piece::Bare(self.take_character())),
                byte if is_name_byte(byte) => operand.push(Piece::Quoted(self.take_name())),
                byte => {
                    evaluate_operand(&std::mem::take(&mut operand), effects);
                    if open == 0 && self.eat(closer) {
                        return Ok(());
                    }
                    self.at += 1;
                    match byte {
                        b'(' => open += 1,
                        b')' => open = open.checked_sub(1).ok_or(SYNTAX)?,
                        b'[' => self.subscript(effects)?,
                        b'<' | b'>' if self.sees("(") && closer != "))" => return Err(SURPRISING),
                        _ if b" \t\n+-*/%<>=!~&|^?:,;".contains(&byte) => {}
                        _ => return Err(SYNTAX),
                    }
                }
            }
        }
    }
}

fn evaluate_operand<'a>(operand: &Word<'a>, effects: &mut Vec<Effect<'a>>) {
    let is_constant = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit())
            && text.bytes().all(|byte| is_name_byte(byte) || byte == b'#')
    };
    match syntax::literal(operand) {
        Some(text) if is_constant(&text) => effects.push(Effect::Evaluate(Origin::Number)),
        _ => evaluate(operand, effects),
    }
}

/// Notes that a whole word is evaluated as arithmetic.
pub(super) fn evaluate<'a>(word: &Word<'a>, effects: &mut Vec<Effect<'a>>) {
    if let Some(name) = syntax::literal(word).filter(|text| is_name(text)) {
        return effects.push(Effect::Evaluate(Origin::Variable(name.into_owned().into())));
    }
    let is_numeric = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || b"+-# ".contains(&byte));
    effects.extend(word.iter().map(|piece| {
        Effect::Evaluate(match piece {
            Piece::Expansion { origin, .. } => origin.clone(),
            Piece::Bare(text) if is_numeric(text) => Origin::Number,
            Piece::Quoted(text) if is_numeric(text) => Origin::Number,
            _ => Origin::Anything,
        })
    }));
}
