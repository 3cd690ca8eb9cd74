//! One word of a command, as far as it is known before the command runs.

use std::borrow::Cow;

use crate::wildcard::Wildcard;

/// Literal text as one word of a command rule, or of a shell line.
pub fn escape_word(text: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "-_./:,+@%^=".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Whether something matches, when part of it may be known only at run time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Argument<'a> {
    /// The word, or its known start.
    pub(crate) text: Cow<'a, str>,
    pub(crate) unknown: Option<Box<Unknown>>,
    /// The word as a file glob, if the shell would expand it as one.
    pub(crate) glob: Option<Box<str>>,
}

/// The part of a word that is known only at run time.
#[derive(Debug, Clone, Default)]
pub(crate) struct Unknown {
    /// The known end of the word.
    pub(crate) suffix: String,
    /// Whether any further words may come of it, or none at all.
    pub(crate) splits: bool,
    /// Whether it cannot be an option, as with the paths that `find` gives.
    pub(crate) is_operand: bool,
    /// The variables that its text comes from, or nothing if it may be any text.
    pub(crate) variables: Option<Vec<String>>,
}

impl<'a> Argument<'a> {
    pub(crate) fn literal(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), unknown: None, glob: None }
    }

    /// Any number of words, with any text.
    pub(crate) fn anything() -> Self {
        Self { unknown: Some(Box::new(Unknown { splits: true, ..Unknown::default() })), ..Self::default() }
    }

    /// The word as written, if nothing in it waits for run time. A file glob counts.
    pub(crate) fn written(&self) -> Option<&str> {
        self.unknown.is_none().then_some(&*self.text)
    }

    /// The very word that the program will get.
    pub(crate) fn exact(&self) -> Option<&str> {
        self.written().filter(|_| self.glob.is_none())
    }

    pub(crate) fn splits(&self) -> bool {
        self.unknown.as_ref().is_some_and(|unknown| unknown.splits)
    }

    /// Whether the program gets exactly one word for it.
    pub(crate) fn is_one_word(&self) -> bool {
        !self.splits() && self.glob.is_none()
    }

    /// Whether it is `word`, or could turn out to be.
    pub(crate) fn may_be(&self, word: &str) -> bool {
        match &self.unknown {
            None => self.text == word,
            Some(unknown) if unknown.is_operand && word.starts_with('-') => false,
            Some(unknown) => {
                unknown.splits || (word.starts_with(&*self.text) && word.ends_with(&unknown.suffix))
            }
        }
    }

    pub(super) fn outline(&self) -> Outline<'_> {
        let end = self.unknown.as_ref().map(|unknown| if unknown.splits { "" } else { &unknown.suffix });
        Outline { start: &self.text, end }
    }

    /// The word as a rule would spell it, with `*` for what is unknown.
    pub(crate) fn spell(&self) -> String {
        let part = |text: &str| if text.is_empty() { String::new() } else { escape_word(text) };
        match self.outline() {
            Outline { start, end: Some(end) } => format!("{}*{}", part(start), part(end)),
            Outline { start, end: None } => escape_word(start),
        }
    }
}

/// A word's known start, and its known end if something unknown lies between.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outline<'a> {
    pub(super) start: &'a str,
    pub(super) end: Option<&'a str>,
}

impl Outline<'_> {
    pub(super) fn fit(self, wildcard: &Wildcard) -> Fit {
        match self.end {
            None => wildcard.matches(self.start.as_bytes()).into(),
            Some(end) if !wildcard.may_match(self.start, end) => Fit::No,
            Some(end) if wildcard.must_match(self.start, end) => Fit::Yes,
            Some(_) => Fit::Maybe,
        }
    }
}
