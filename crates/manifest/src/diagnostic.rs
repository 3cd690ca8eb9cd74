//! What is wrong with a file, where, and how to fix it.

use std::fmt;

use serde::Serialize;

/// Whether a diagnostic stops the file from being used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The file cannot be used.
    Error,
    /// The file is used, but may not mean what its author meant.
    Warning,
}

/// One fault in one file. Diagnostics sort by position.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The name under which the file was read.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// Whether the file can still be used.
    pub severity: Severity,
    /// A stable name for this sort of fault, such as `unknown-key`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
}

impl Diagnostic {
    /// Whether this is an error rather than a warning.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, code, message, fix, .. } = self;
        write!(formatter, "{file}:{line}:{column}: {message} [{code}]\n  fix: {fix}")
    }
}

/// The errors that stopped a value from being read or bound.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Faults(pub Vec<Diagnostic>);

impl From<Diagnostic> for Faults {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

/// What reading a file gave.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Report<T> {
    /// Present exactly when no diagnostic is an error.
    pub value: Option<T>,
    /// Errors and warnings, in the order of the file.
    pub diagnostics: Vec<Diagnostic>,
}

impl<T> Report<T> {
    /// Drops `value` if any of `diagnostics` is an error.
    pub fn new(value: Option<T>, mut diagnostics: Vec<Diagnostic>) -> Self {
        diagnostics.sort();
        diagnostics.dedup();
        Self { value: value.filter(|_| !diagnostics.iter().any(Diagnostic::is_error)), diagnostics }
    }

    /// The value without its warnings, or the errors.
    pub fn into_result(self) -> Result<T, Faults> {
        self.value.ok_or_else(|| Faults(self.diagnostics.into_iter().filter(Diagnostic::is_error).collect()))
    }

    /// Converts the value and keeps the diagnostics.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Report<U> {
        Report { value: self.value.map(convert), diagnostics: self.diagnostics }
    }
}

/// A fault that has no position yet.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Problem {
    pub(crate) code: &'static str,
    pub(crate) message: String,
    pub(crate) fix: String,
}

impl Problem {
    pub(crate) fn new(code: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, message: message.into(), fix: fix.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new("invalid-value", message, fix)
    }

    /// From a message that may end in `; ` and its fix, which is how a fix travels through serde.
    pub(crate) fn from_sentence(text: &str) -> Self {
        let (message, fix) = text.rsplit_once("; ").unwrap_or((text, "correct the value"));
        Self::invalid(message, fix)
    }

    pub(crate) fn unreadable_pattern(error: &regex_lite::Error) -> Self {
        let fix = "write a regular expression without look-around or back-references";
        Self::invalid(format!("the pattern cannot be read: {error}"), fix)
    }

    pub(crate) fn missing_key(key: &str) -> Self {
        Self::new("missing-key", format!("`{key}` is missing"), format!("add `{key}:` with its value"))
    }

    pub(crate) fn unknown_key(key: &str, known: &[&str]) -> Self {
        Self::new("unknown-key", format!("unknown key `{key}`"), suggest(key, known))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = fold(word);
    let tolerance = word.len().div_ceil(4).min(3) + usize::from(word.len() == 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() + tolerance >= word.len())
        .map(|candidate| (fold(candidate), candidate))
        .filter(|(folded, _)| folded.len().abs_diff(word.len()) <= tolerance)
        .map(|(folded, candidate)| (strsim::osa_distance(&word, &folded), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The fix for a word that should have been one of `known`.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "remove it".to_owned(),
        None => format!("use one of `{}`", known.join("`, `")),
    }
}
