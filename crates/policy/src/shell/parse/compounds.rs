//! Groups, conditions, loops and functions.

use smallvec::smallvec;

use super::arithmetic::evaluate;
use super::{Parsed, Parser, SYNTAX, is_break};
use crate::shell::syntax::{self, Effect, Node, Origin, Piece, Simple, Value, Word};
use crate::shell::{is_name, is_name_byte};

const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl<'a> Parser<'a> {
    pub(super) fn command(&mut self) -> Parsed<Node<'a>> {
        self.skip_blanks();
        if self.sees_closer() || self.sees_keyword("!") {
            return Err(SYNTAX);
        }
        if self.eat_keyword("function") {
            self.require_bash()?;
            self.skip_blanks();
            let name = self.word(&mut Vec::new())?;
            return self.function(&name);
        }
        if self.eat_keyword("coproc") {
            let doubt = Simple { effects: vec![Effect::Doubt("it starts a coprocess")], ..Simple::default() };
            return Ok(Node::Compound(
                doubt,
                Box::new(Node::Subshell(Box::new(self.nested(Self::command)?))),
            ));
        }
        self.compound()?.map_or_else(|| self.simple(), Ok)
    }

    /// Reads a compound command and its redirects, if one is next.
    fn compound(&mut self) -> Parsed<Option<Node<'a>>> {
        let read: fn(&mut Self, &mut Simple<'a>) -> Parsed<Node<'a>> = match self.peek() {
            Some(b'(') if self.eat("((") => Self::arithmetic_command,
            Some(b'(') if self.eat("(") => Self::subshell,
            Some(b'{') if self.eat_keyword("{") => |parser, _| parser.list_until("}"),
            Some(b'[') if self.eat_keyword("[[") => Self::condition,
            Some(b'i') if self.eat_keyword("if") => Self::branches,
            Some(b'w' | b'u') if self.eat_keyword("while") || self.eat_keyword("until") => Self::while_loop,
            Some(b'f') if self.eat_keyword("for") => Self::for_loop,
            Some(b's') if self.eat_keyword("select") => {
                |parser, head| parser.require_bash().and_then(|()| parser.for_loop(head))
            }
            Some(b'c') if self.eat_keyword("case") => Self::case,
            _ => return Ok(None),
        };
        let mut head = Simple::default();
        let body = self.nested(|parser| read(parser, &mut head))?;
        loop {
            self.skip_blanks();
            if self.peek().is_some_and(|byte| byte.is_ascii_digit() || byte == b'{') {
                let word = self.word(&mut head.effects)?;
                if !self.descriptor(&word, &mut head.effects)? || !matches!(self.peek(), Some(b'<' | b'>')) {
                    return Err(SYNTAX);
                }
            }
            if !self.redirect(&mut head)? {
                return Ok(Some(Node::Compound(head, Box::new(body))));
            }
        }
    }

    /// Reads what follows a function's name.
    pub(super) fn function(&mut self, name: &Word<'a>) -> Parsed<Node<'a>> {
        let is_plain = |name: &str| name.bytes().all(|byte| is_name_byte(byte) || b":.-".contains(&byte));
        let name = syntax::bare(name).filter(|name| is_plain(name)).ok_or(SYNTAX)?.into_owned();
        self.skip_blanks();
        if self.eat("(") {
            self.skip_spaces();
            self.expect(")")?;
        }
        self.skip_lines()?;
        Ok(Node::Function(name, Box::new(self.compound()?.ok_or(SYNTAX)?)))
    }

    fn list_until(&mut self, closer: &str) -> Parsed<Node<'a>> {
        let list = self.list()?;
        self.expect_keyword(closer).map(|()| list)
    }

    fn subshell(&mut self, _: &mut Simple<'a>) -> Parsed<Node<'a>> {
        let list = self.list()?;
        self.expect(")").map(|()| Node::Subshell(Box::new(list)))
    }

    fn arithmetic_command(&mut self, head: &mut Simple<'a>) -> Parsed<Node<'a>> {
        self.require_bash()?;
        self.arithmetic("))", &mut head.effects).map(|()| Node::Sequence(Vec::new()))
    }

    fn branches(&mut self, _: &mut Simple<'a>) -> Parsed<Node<'a>> {
        let mut branches = vec![(self.list_until("then")?, self.list()?)];
        while self.eat_keyword("elif") {
            branches.push((self.list_until("then")?, self.list()?));
        }
        let otherwise = if self.eat_keyword("else") { Some(Box::new(self.list()?)) } else { None };
        self.expect_keyword("fi").map(|()| Node::If(branches, otherwise))
    }

    fn while_loop(&mut self, _: &mut Simple<'a>) -> Parsed<Node<'a>> {
        Ok(Node::Loop(Box::new(Node::Sequence(vec![self.list_until("do")?, self.list_until("done")?]))))
    }

    fn for_loop(&mut self, head: &mut Simple<'a>) -> Parsed<Node<'a>> {
        self.skip_blanks();
        // The header of an arithmetic loop is evaluated again at each turn.
        let mut each_turn = Simple::default();
        if self.eat("((") {
            self.arithmetic_command(&mut each_turn)?;
        } else {
            let name = Some(self.take_name())
                .filter(|name| is_name(name) && self.peek().is_none_or(is_break))
                .ok_or(SYNTAX)?;
            self.skip_lines()?;
            let arguments = || vec![smallvec![Piece::Expansion { origin: Origin::Anything, splits: true }]];
            let words = if self.eat_keyword("in") { self.words(&mut head.effects)? } else { arguments() };
            head.effects.push(Effect::Assign(name, Value::Each(words)));
        }
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        self.expect_keyword("do")?;
        Ok(Node::Loop(Box::new(Node::Compound(each_turn, Box::new(self.list_until("done")?)))))
    }

    fn words(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<Vec<Word<'a>>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if matches!(self.peek(), Some(b';' | b'\n')) {
                return Ok(words);
            }
            words.push(self.word(effects)?);
        }
    }

    fn case(&mut self, head: &mut Simple<'a>) -> Parsed<Node<'a>> {
        self.skip_blanks();
        self.word(&mut head.effects)?;
        self.skip_lines()?;
        self.expect_keyword("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Node::Arms(arms));
            }
            let mut patterns = Simple::default();
            self.eat("(");
            loop {
                self.skip_blanks();
                self.word(&mut patterns.effects)?;
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            arms.push(Node::Compound(patterns, Box::new(self.list()?)));
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&") || self.sees_keyword("esac")) {
                return Err(SYNTAX);
            }
        }
    }

    /// `[[ ... ]]`. Its grammar is not checked: only where it ends, and what it expands and evaluates.
    fn condition(&mut self, head: &mut Simple<'a>) -> Parsed<Node<'a>> {
        self.require_bash()?;
        let (mut words, mut open) = (Vec::new(), 0_usize);
        loop {
            let before = self.at;
            self.skip_spaces();
            let is_spaced = self.text.get(before..self.at).is_some_and(|gap| gap.contains([' ', '\t']));
            if self.eat_keyword("]]") {
                // Inside a regular expression, it would be text.
                if open > 0 || !is_spaced {
                    return Err(SYNTAX);
                }
                break;
            }
            match self.peek() {
                Some(b'#') => return Err(SYNTAX),
                Some(b'\n') if !self.pending.is_empty() => return Err(SYNTAX),
                Some(b'(') => open += 1,
                Some(b')') => open = open.checked_sub(1).ok_or(SYNTAX)?,
                Some(b'\n' | b'|' | b'&' | b'<' | b'>') if !self.sees_process_substitution() => {}
                _ => {
                    words.push(self.word(&mut head.effects)?);
                    continue;
                }
            }
            self.at += 1;
        }
        let is_one_of = |word: &Word<'a>, operators: &[&str]| {
            syntax::bare(word).is_some_and(|text| operators.contains(&&*text))
        };
        for (left, right) in words.iter().zip(words.iter().skip(1)) {
            if is_one_of(right, &COMPARISONS) {
                evaluate(left, &mut head.effects);
            }
            let is_plain_name = || syntax::literal(right).is_some_and(|name| is_name(&name));
            if is_one_of(left, &COMPARISONS) || (is_one_of(left, &["-v", "-R"]) && !is_plain_name()) {
                evaluate(right, &mut head.effects);
            }
        }
        Ok(Node::Simple(Simple::named("[[")))
    }
}
