//! Heredocs: where each body ends, and whether it expands.

use std::borrow::Cow;

use super::{Parsed, Parser, SURPRISING};
use crate::shell::syntax::{self, Effect};

/// A heredoc whose body starts at the next line.
#[derive(Debug)]
pub(super) struct Pending {
    delimiter: String,
    strips_tabs: bool,
    /// Its place among the documents, if it expands.
    document: Option<usize>,
}

impl<'a> Parser<'a> {
    /// Reads what follows `<<`.
    pub(super) fn heredoc(&mut self, effects: &mut Vec<Effect<'a>>) -> Parsed<()> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let start = self.at;
        let word = self.word(&mut Vec::new())?;
        let is_plain = self
            .text
            .get(start..self.at)
            .is_some_and(|written| !written.contains(['$', '`', '(', '\n', '\t']));
        let delimiter = syntax::literal(&word).filter(|_| is_plain).ok_or(SURPRISING)?.into_owned();
        let document = syntax::bare(&word).map(|_| self.documents.len());
        if let Some(document) = document {
            self.documents.push(String::new());
            effects.push(Effect::Document(document));
        }
        self.pending.push(Pending { delimiter, strips_tabs, document });
        Ok(())
    }

    pub(super) fn read_heredoc_bodies(&mut self) -> Parsed<()> {
        for heredoc in std::mem::take(&mut self.pending) {
            let mut body = String::new();
            while let Some(line) = self.body_line(&heredoc)? {
                if heredoc.document.is_some() {
                    body.extend([&*line, "\n"]);
                }
            }
            if let Some(document) = heredoc.document.and_then(|document| self.documents.get_mut(document)) {
                *document = body;
            }
        }
        Ok(())
    }

    /// The next line of a body, or nothing at its end.
    fn body_line(&mut self, heredoc: &Pending) -> Parsed<Option<Cow<'a, str>>> {
        if self.rest().is_empty() {
            return Ok(None);
        }
        let strip = |line: &'a str| if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
        let mut part = strip(self.physical_line());
        if part == heredoc.delimiter {
            return Ok(None);
        }
        let mut line = Cow::Borrowed(part);
        while heredoc.document.is_some() && (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            line.to_mut().pop();
            part = self.physical_line();
            line.to_mut().push_str(part);
            // bash ends the body at a delimiter that a continued line spells, and dash does not.
            if strip(part) == heredoc.delimiter
                || line.len() <= heredoc.delimiter.len()
                || line.starts_with('\t') && heredoc.strips_tabs
            {
                return Err(SURPRISING);
            }
        }
        // Within `$(...)`, bash also ends it at a line such as `EOF)`.
        let may_end = self.in_substitution
            && line.strip_prefix(&heredoc.delimiter).is_some_and(|rest| rest.contains(')'));
        if may_end { Err(SURPRISING) } else { Ok(Some(line)) }
    }

    fn physical_line(&mut self) -> &'a str {
        let line = self.take_while(|byte| byte != b'\n');
        self.take_character();
        line
    }
}
