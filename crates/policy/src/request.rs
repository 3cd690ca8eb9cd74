//! What an agent asks to do.

use std::fmt;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

/// The most bytes that a request may hold.
pub(crate) const MAX_REQUEST: usize = 256 * 1024;

/// What is done to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Opening for reading, or listing.
    Read,
    /// Changing, creating or removing.
    Write,
}

/// One action. In JSON it is `{"read": PATH}`, `{"shell": LINE}` and so on.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// Read a path.
    Read(Utf8PathBuf),
    /// Write a path.
    Write(Utf8PathBuf),
    /// Connect to `HOST:PORT`.
    Connect(String),
    /// Run a line of bash.
    Shell(String),
    /// Run a program with these arguments, its name first.
    Argv(Vec<String>),
    /// Call the tool with this dotted name.
    Tool(String),
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(formatter, "read {path}"),
            Self::Write(path) => write!(formatter, "write {path}"),
            Self::Connect(endpoint) => write!(formatter, "connect to {endpoint}"),
            Self::Shell(line) => write!(formatter, "run {line}"),
            Self::Argv(words) => {
                formatter.write_str("run")?;
                words.iter().try_for_each(|word| write!(formatter, " {}", crate::escape_word(word)))
            }
            Self::Tool(name) => write!(formatter, "call {name}"),
        }
    }
}
