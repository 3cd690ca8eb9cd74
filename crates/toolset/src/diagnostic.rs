//! Faults in tool files.

use std::fmt;

use camino::Utf8PathBuf;
use serde::Serialize;

/// How bad a fault is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A file's tools are missing, or cannot run.
    Error,
    /// Something works less well than its author may think.
    Warning,
}

/// A fault in a tool file, or in one that it imports. `Display` gives `file:line:column: ...`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Where it is.
    pub file: Utf8PathBuf,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// How bad it is.
    pub severity: Severity,
    /// A stable name for this kind of fault.
    pub code: &'static str,
    /// What is wrong, and what to do.
    pub message: String,
}

impl Diagnostic {
    /// An error about a whole file.
    pub fn error(file: impl Into<Utf8PathBuf>, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            line: 1,
            column: 1,
            severity: Severity::Error,
            code,
            message: message.into(),
        }
    }

    /// A warning about a whole file.
    pub fn warning(file: impl Into<Utf8PathBuf>, code: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(file, code, message) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, column, severity, code, message } = self;
        let severity = if *severity == Severity::Error { "error" } else { "warning" };
        write!(formatter, "{file}:{line}:{column}: {severity}[{code}]: {message}")
    }
}
