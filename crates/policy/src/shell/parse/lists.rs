//! Lines, lists and pipelines.

use smallvec::smallvec;

use super::{Parsed, Parser, SYNTAX};
use crate::shell::Dialect;
use crate::shell::syntax::{Link, Node, Piece, Simple};

const CLOSERS: [&str; 8] = ["then", "else", "elif", "fi", "do", "done", "esac", "}"];

impl<'a> Parser<'a> {
    /// Reads to the end. On a fault, `lines` keeps the commands before it, since a denied one outranks the fault.
    pub(super) fn lines(&mut self, lines: &mut Vec<Node<'a>>) -> Parsed<()> {
        loop {
            self.skip_lines()?;
            if self.peek().is_none() {
                return Ok(());
            }
            let mut items = Vec::new();
            let result = self.line(&mut items);
            lines.push(Node::Sequence(items));
            result?;
        }
    }

    fn line(&mut self, items: &mut Vec<Node<'a>>) -> Parsed<()> {
        loop {
            let is_separated = self.item(items)?;
            self.skip_blanks();
            match self.peek() {
                None | Some(b'\n') => return Ok(()),
                _ if is_separated => {}
                _ => return Err(SYNTAX),
            }
        }
    }

    /// Reads commands up to whatever closes the construct that they are in.
    pub(super) fn list(&mut self) -> Parsed<Node<'a>> {
        let mut items = Vec::new();
        loop {
            self.skip_lines()?;
            if self.sees_closer() {
                return Ok(Node::Sequence(items));
            }
            if !self.item(&mut items)? && self.peek() != Some(b'\n') && !self.sees_closer() {
                return Err(SYNTAX);
            }
        }
    }

    pub(super) fn sees_closer(&mut self) -> bool {
        match self.peek() {
            None | Some(b')' | b';') => true,
            Some(b't' | b'e' | b'f' | b'd' | b'}') => CLOSERS.iter().any(|closer| self.sees_keyword(closer)),
            _ => false,
        }
    }

    /// Reads one chain, and says whether a `;` or a `&` ended it.
    fn item(&mut self, items: &mut Vec<Node<'a>>) -> Parsed<bool> {
        let mut links = Vec::new();
        let result = self.chain(&mut links);
        let only = if links.len() == 1 { links.pop() } else { None };
        let chain = only.map_or(Node::Chain(links), |(_, node)| node);
        let in_background = result.is_ok() && self.eat("&");
        items.push(if in_background { Node::Subshell(Box::new(chain)) } else { chain });
        result?;
        Ok(in_background || (!self.sees(";;") && !self.sees(";&") && self.eat(";")))
    }

    fn chain(&mut self, links: &mut Vec<(Link, Node<'a>)>) -> Parsed<()> {
        let mut link = Link::And;
        loop {
            links.push((link, self.pipeline()?));
            link = match self.peek() {
                Some(b'&') if self.eat("&&") => Link::And,
                Some(b'|') if self.eat("||") => Link::Or,
                _ => return Ok(()),
            };
            self.skip_lines()?;
        }
    }

    fn pipeline(&mut self) -> Parsed<Node<'a>> {
        let (mut is_negated, mut is_timed) = (false, false);
        loop {
            self.skip_blanks();
            if self.eat_keyword("!") {
                is_negated = !is_negated;
            } else if self.eat_time() {
                is_timed = true;
            } else {
                break;
            }
        }
        let mut node = self.command()?;
        if self.eat_pipe() {
            let mut stages = vec![node];
            loop {
                self.skip_lines()?;
                stages.push(self.command()?);
                if !self.eat_pipe() {
                    break;
                }
            }
            node = Node::Pipeline(stages);
        }
        if is_timed {
            node = Node::Compound(Simple::named("time"), Box::new(node));
        }
        Ok(if is_negated { Node::Not(Box::new(node)) } else { node })
    }

    fn eat_pipe(&mut self) -> bool {
        self.skip_blanks();
        self.peek() == Some(b'|') && !self.sees("||") && (self.eat("|&") || self.eat("|"))
    }

    /// Takes the keyword `time`. With other options, or with nothing to time, it is read as the program.
    fn eat_time(&mut self) -> bool {
        let start = self.at;
        if self.dialect != Dialect::Bash || !self.eat_keyword("time") {
            return false;
        }
        for option in ["-p", "--"] {
            self.skip_blanks();
            self.eat_keyword(option);
        }
        self.skip_blanks();
        let has_pipeline = !matches!(self.peek(), None | Some(b'-' | b'\n' | b';' | b'&' | b'|' | b')'));
        if !has_pipeline {
            self.at = start;
        }
        has_pipeline
    }
}

impl Simple<'_> {
    /// A command that is only a keyword, so that rules can name it.
    pub(super) fn named(keyword: &'static str) -> Self {
        Self { words: vec![smallvec![Piece::Bare(keyword)]], ..Self::default() }
    }
}
