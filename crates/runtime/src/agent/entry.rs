//! What a host sees of a task as it goes.

use serde::{Serialize, Serializer};

use crate::engine::ToolCall;
use crate::thread::ToolResult;

/// Something that happened in a task. It serialises as `{"type", "content"}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", content = "content", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Entry {
    /// Some of a reply's text.
    Text(String),
    /// Some of the model's reasoning.
    Reasoning(String),
    /// The model called a tool.
    ToolCall(ToolCall),
    /// A call ended.
    ToolResult(ToolResult),
    /// A request failed and will be sent again. The text that was streamed for it is void.
    Retry {
        /// What went wrong.
        reason: String,
        /// How long the loop waits first. It serialises as seconds.
        #[serde(serialize_with = "seconds")]
        wait: std::time::Duration,
    },
    /// From here on, the model is not sent some of the thread, as it would not fit.
    Trimmed {
        /// How many messages are left out.
        messages: usize,
    },
}

fn seconds<S: Serializer>(time: &std::time::Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
