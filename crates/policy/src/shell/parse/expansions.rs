//! What starts with `$`, and process substitution.

use std::borrow::Cow;

use super::words::Quoting;
use super::{Parsed, Parser, SURPRISING, SYNTAX, UNCLOSED};
use crate::shell::syntax::{self, ARRAY_KEYS, Effect, Node, Origin, Piece, Value, Word};
use crate::shell::{is_digits, is_name, is_name_byte};

/// The programs that [`prints_number`] knows. A line may not redefine them.
pub(in crate::shell) const COUNTERS: [&str; 7] = ["wc", "date", "nproc", "seq", "id", "grep", "git"];

impl<'a> Parser<'a> {
    pub(super) fn dollar(
        &mut self,
        quoting: Quoting,
        word: &mut Word<'a>,
        effects: &mut Vec<Effect<'a>>,
    ) -> Parsed<()> {
        self.at += 1;
        let is_bare = quoting == Quoting::None;
        let (origin, is_list) = match self.peek() {
            Some(b'\'') if is_bare => return self.ansi_quoted().map(|piece| word.push(piece)),
            Some(b'"') if is_bare => {
                return self.require_bash().and_then(|()| self.double_quoted(Quoting::Double, word, effects));
            }
            Some(b'(') if self.eat("((") => {
                self.nested(|parser| parser.arithmetic("))", effects)).map(|()| (Origin::Number, false))?
            }
            Some(b'[') if self.eat("[") => {
                self.require_bash()?;
                self.subscript(effects).map(|()| (Origin::Number, false))?
            }
            Some(b'(') => {
                let node = self.substitution()?;
                let origin = if prints_number(&node) { Origin::Number } else { Origin::Anything };
                effects.push(Effect::Run(node));
                word.push(Piece::Expansion { origin, splits: is_bare });
                return Ok(());
            }
            Some(b'{') if self.eat("{") => self.nested(|parser| parser.braced(quoting, effects))?,
            Some(b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-') => {
                parameter(self.take_character().into())
            }
            Some(byte) if is_name_byte(byte) => parameter(self.take_name()),
            next => {
                // zsh's `$~name`, `$=name` and `$^name`.
                if matches!(next, Some(b'~' | b'=' | b'^')) {
                    self.require_bash()?;
                }
                word.push(if is_bare { Piece::Bare("$") } else { Piece::Quoted("$".into()) });
                return Ok(());
            }
        };
        let splits = is_list || (is_bare && !matches!(origin, Origin::Number));
        word.push(Piece::Expansion { origin, splits });
        Ok(())
    }

    pub(super) fn process_substitution(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Piece<'a>> {
        self.at += 1;
        if self.sees("((") {
            return Err(SURPRISING);
        }
        effects.push(Effect::Run(self.substitution()?));
        Ok(Piece::Quoted(syntax::PIPE.into()))
    }

    /// A list in parentheses, which has heredocs of its own.
    fn substitution(&mut self) -> Parsed<Node<'a>> {
        self.expect("(")?;
        let outer = (std::mem::take(&mut self.pending), std::mem::replace(&mut self.in_substitution, true));
        let list = self.nested(Self::list)?;
        if !self.eat(")") || !self.pending.is_empty() {
            return Err(if self.peek().is_none() { UNCLOSED } else { SYNTAX });
        }
        (self.pending, self.in_substitution) = outer;
        Ok(list)
    }

    /// `${...}`, after its brace: where its text comes from, and whether it is a list of words.
    fn braced(&mut self, quoting: Quoting, effects: &mut Vec<Effect<'a>>) -> Parsed<(Origin<'a>, bool)> {
        let start = self.at;
        let is_length = self.eat("#");
        let is_indirect = !is_length && self.eat("!");
        if (is_length || is_indirect)
            && !self.peek().is_some_and(|byte| is_name_byte(byte) || b"@*".contains(&byte))
        {
            self.at = start;
            return self.braced_parameter(quoting, effects);
        }
        let start = self.at;
        if is_indirect && !self.take_name().is_empty() && (self.eat("[@]}") || self.eat("[*]}")) {
            return Ok((Origin::Variable(ARRAY_KEYS.into()), true));
        }
        self.at = start;
        let expansion = self.braced_parameter(quoting, effects)?;
        if is_indirect {
            effects.push(Effect::Doubt("it expands a variable whose name is known only at run time"));
        }
        Ok(if is_length { (Origin::Number, false) } else { expansion })
    }

    fn braced_parameter(
        &mut self,
        quoting: Quoting,
        effects: &mut Vec<Effect<'a>>,
    ) -> Parsed<(Origin<'a>, bool)> {
        let name = match self.peek() {
            Some(b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-') => self.take_character().into(),
            _ => Some(self.take_name()).filter(|name| !name.is_empty()).ok_or(SYNTAX)?,
        };
        let (origin, mut is_list) = parameter(name.clone());
        if self.eat("[@]") {
            is_list = true;
        } else if !self.eat("[*]") && self.eat("[") {
            self.subscript(effects)?;
        }
        let has_colon = self.eat(":");
        let operator = self.peek().ok_or(UNCLOSED)?;
        if has_colon && !b"-=?+".contains(&operator) {
            return self.arithmetic("}", effects).map(|()| (origin, is_list));
        }
        match operator {
            b'}' | b'-' | b'=' | b'?' | b'+' | b'#' | b'%' | b'/' | b'^' | b',' | b'@' => self.at += 1,
            _ => return Err(SYNTAX),
        }
        if operator == b'}' {
            return Ok((origin, is_list));
        }
        let operand = self.operand(quoting, effects)?;
        is_list |= operand.iter().any(|piece| matches!(piece, Piece::Expansion { splits: true, .. }));
        let text = syntax::literal(&operand);
        let keeps_origin = b"#%?".contains(&operator)
            || (b"-=+".contains(&operator) && text.as_deref().is_some_and(is_digits));
        if operator == b'@' && !text.is_some_and(|letter| letter.len() == 1 && "QEAaUuLKk".contains(&*letter))
        {
            effects.push(Effect::Doubt("it expands a variable as a prompt, which can run commands"));
        }
        if operator == b'=' && is_name(&name) {
            effects.push(Effect::Assign(name, Value::Scalar(operand)));
        }
        Ok((if keeps_origin { origin } else { Origin::Anything }, is_list))
    }

    /// The word after an operator in `${...}`, and the closing brace.
    fn operand(&mut self, quoting: Quoting, effects: &mut Vec<Effect<'a>>) -> Parsed<Word<'a>> {
        let is_bare = quoting == Quoting::None;
        let inner = if is_bare { Quoting::None } else { Quoting::Loose };
        // Within double quotes, bash finds the end as if single quotes quoted, then expands as if they did not.
        let inert = |text: Cow<'a, str>| {
            if is_bare || !text.contains(['$', '`', '"', '\'', '\\', '}']) {
                Ok(Piece::Quoted(text))
            } else {
                Err(SURPRISING)
            }
        };
        let mut word = Word::new();
        while !self.eat("}") {
            match self.peek().ok_or(UNCLOSED)? {
                b'\\' => word.push(Piece::Quoted(self.escaped().into())),
                b'\'' => word.push(inert(self.single_quoted()?.into())?),
                b'$' if !is_bare && self.sees("$'") && self.eat("$") => {
                    match self.peek().map(|_| self.ansi_quoted()) {
                        Some(Ok(Piece::Quoted(text))) => word.push(inert(text)?),
                        _ => return Err(SURPRISING),
                    }
                }
                b'"' => {
                    self.double_quoted(if is_bare { Quoting::Double } else { inner }, &mut word, effects)?
                }
                b'$' => self.dollar(inner, &mut word, effects)?,
                b'`' => word.push(self.backticks(inner, effects)?),
                b'<' | b'>' if self.sees_process_substitution() && !is_bare => return Err(SURPRISING),
                b'<' | b'>' if self.sees_process_substitution() => {
                    word.push(self.process_substitution(effects)?)
                }
                b'<' | b'>' => word.push(Piece::Bare(self.take_character())),
                _ => word.push(Piece::Bare(self.take_while(|byte| !b"\\'\"$`<>}".contains(&byte)))),
            }
        }
        // It also strips inner quotes before expanding, so `"${x:-"$"(command)}"` runs the command.
        let is_dollar = |piece: &Piece<'_>| matches!(piece, Piece::Quoted(text) if text == "$");
        if !is_bare && word.iter().rev().skip(1).any(is_dollar) { Err(SURPRISING) } else { Ok(word) }
    }
}

fn parameter(name: Cow<'_, str>) -> (Origin<'_>, bool) {
    match &*name {
        "#" | "?" | "$" | "!" => (Origin::Number, false),
        text if is_name(text) => (Origin::Variable(name), false),
        text => (Origin::Anything, text == "@"),
    }
}

/// Whether a substitution surely gives only numbers, so that `$(( $(wc -l < file) + 1 ))` needs no approval.
fn prints_number(node: &Node<'_>) -> bool {
    let command = match node {
        Node::Sequence(nodes) => return matches!(nodes.as_slice(), [only] if prints_number(only)),
        Node::Pipeline(stages) => return stages.last().is_some_and(prints_number),
        Node::Simple(command)
            if command.redirects.iter().all(|(kind, _)| *kind != syntax::Redirect::Duplicate) =>
        {
            command
        }
        _ => return false,
    };
    let is_exact = |word: &Word<'_>| {
        word.iter().all(|piece| !matches!(piece, Piece::Bare(text) if text.contains(['*', '?', '[', '{'])))
    };
    let words: Option<Vec<_>> =
        command.words.iter().take(8).map(|word| syntax::literal(word).filter(|_| is_exact(word))).collect();
    let words: Vec<&str> = words.iter().flatten().map(|word| &**word).collect();
    match words.as_slice() {
        ["wc", "-l" | "-c" | "-w" | "-m"] | ["date", "+%s" | "+%s%N"] | ["nproc"] | ["id", "-u" | "-g"] => {
            true
        }
        ["grep", "-c", rest @ ..] | ["git", "rev-list", "--count", rest @ ..] => {
            rest.len() <= 2 && rest.iter().all(|word| !word.starts_with('-'))
        }
        ["seq", bounds @ ..] => bounds.len() <= 3 && bounds.iter().all(|bound| is_digits(bound)),
        _ => false,
    }
}
