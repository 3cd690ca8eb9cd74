//! Threads: what was said and done, in memory or in append-only logs.
//!
//! ```
//! use bailiwick_runtime::thread::Message;
//! use bailiwick_runtime::{Cancel, Threads};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! let threads = Threads::new(folder);
//! threads.open("pr/42", &Cancel::new())?.append(Message::user("Review it."))?;
//! assert_eq!(threads.open("pr/42", &Cancel::new())?.messages(), [Message::user("Review it.")]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod log;
mod store;

use std::io;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use self::log::Log;
use self::store::Shelf;
pub use self::store::Threads;
use crate::agent::Window;
use crate::engine::{Reply, ToolCall};

/// Why a thread cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its file cannot be read or written.
    #[error("cannot use the thread in {file}: {cause}")]
    Io {
        /// The file.
        file: Utf8PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A whole line of its file cannot be understood.
    #[error("{file}:{line}: {cause}; mend the line, or remove the file to start the thread again")]
    Damaged {
        /// The file.
        file: Utf8PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote it.
    #[error("{file} is a thread of version {version}, and this release reads version {}", log::VERSION)]
    Newer {
        /// The file.
        file: Utf8PathBuf,
        /// Its version.
        version: u64,
    },
    /// The wait for another request on it was cancelled.
    #[error("cancelled while waiting for the thread")]
    Cancelled,
}

/// One line of a thread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    /// A prompt.
    User {
        /// Its text.
        content: String,
    },
    /// A model's reply.
    Assistant(Reply),
    /// The result of a call in the last reply.
    Tool(ToolResult),
}

impl Message {
    /// A prompt.
    pub fn user(content: impl Into<String>) -> Self {
        Self::User { content: content.into() }
    }
}

/// What a call gave, as the model is told it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The tool's dotted name.
    pub name: String,
    /// A string as it is, any other value as JSON, or what went wrong.
    pub content: String,
    /// Whether the call failed or was refused.
    #[serde(default)]
    pub failed: bool,
}

impl ToolResult {
    pub(crate) fn of(call: &ToolCall, outcome: Result<String, String>) -> Self {
        let (failed, content) = (outcome.is_err(), outcome.unwrap_or_else(|why| why));
        Self { id: call.id.clone(), name: call.name.clone(), content, failed }
    }
}

/// A conversation. One from [`Threads`] is held by this value alone, in any process, until it is dropped.
#[derive(Debug, Default)]
pub struct Thread {
    history: History,
    stored: Option<(Log, Shelf)>,
}

/// What is kept in memory from one request to the next.
#[derive(Debug, Default)]
struct History {
    messages: Vec<Message>,
    window: Window,
}

impl Thread {
    /// An empty thread that is not stored.
    pub fn in_memory() -> Self {
        Self::default()
    }

    /// All of its messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.history.messages
    }

    /// Adds a message. In a stored thread, it has reached the system when this returns.
    pub fn append(&mut self, message: Message) -> Result<(), Error> {
        if let Some((log, _)) = &mut self.stored {
            log.append(&message)?;
        }
        self.history.messages.push(message);
        Ok(())
    }

    /// The calls in the last reply that have no result. Each may or may not have run.
    pub fn unanswered(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for message in self.messages().iter().rev() {
            match message {
                Message::Tool(result) => answered.push(&result.id),
                Message::Assistant(reply) => {
                    return reply
                        .calls
                        .iter()
                        .filter(|call| !answered.contains(&&call.id))
                        .cloned()
                        .collect();
                }
                Message::User { .. } => break,
            }
        }
        Vec::new()
    }

    pub(crate) fn with_window(&mut self) -> (&[Message], &mut Window) {
        (&self.history.messages, &mut self.history.window)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // The lock is let go last, so that the next request finds the history on the shelf.
        if let Some((log, shelf)) = self.stored.take() {
            shelf.put(log.file(), log.position().clone(), std::mem::take(&mut self.history));
        }
    }
}
