//! What the server is to say.

use serde_json::Value;

/// One answer, in either format.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Reply {
    pub(crate) reasoning: String,
    pub(crate) text: String,
    /// Each name on the wire, and its arguments as written.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) blocks: Option<Vec<Value>>,
    pub(crate) tokens: Option<(u64, u64)>,
    pub(crate) cost: Option<f64>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) ending: Ending,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    Exactly(Vec<Value>),
    Length,
    Cut,
    Unfinished,
    Stall,
    Overloaded,
    Status(u16, String),
    Overflow,
}

impl Reply {
    /// Text, streamed a few characters at a time. It reports 10 tokens in and 5 out.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A call of the tool with this dotted name.
    pub fn call(tool: &str, input: Value) -> Self {
        Self::default().and_call(tool, input)
    }

    /// An error with this status, in the format's own shape.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { ending: Ending::Status(status, message.into()), ..Self::default() }
    }

    /// A stream of just these events.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self { ending: Ending::Exactly(events.into_iter().collect()), ..Self::default() }
    }

    /// An Anthropic message of just these content blocks.
    pub fn blocks(blocks: &Value) -> Self {
        Self { blocks: blocks.as_array().cloned(), ..Self::default() }
    }

    /// The format's error for a request that is too long.
    pub fn overflow() -> Self {
        Self { ending: Ending::Overflow, ..Self::default() }
    }

    /// Adds a call.
    pub fn and_call(self, tool: &str, input: Value) -> Self {
        self.and_raw_call(tool, &input.to_string())
    }

    /// Adds a call whose arguments need not be JSON.
    pub fn and_raw_call(mut self, tool: &str, arguments: &str) -> Self {
        self.calls.push((tool.replace('.', "_"), arguments.to_owned()));
        self
    }

    /// Streams reasoning first.
    pub fn reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Reports these counts of tokens.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { tokens: Some((input, output)), ..self }
    }

    /// Reports a cost in dollars, as OpenRouter does.
    pub fn cost(self, cost: f64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Adds a response header, such as `Retry-After`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Says that it stopped at the limit on tokens.
    pub fn at_length(self) -> Self {
        Self { ending: Ending::Length, ..self }
    }

    /// Drops the connection after the text and the calls.
    pub fn cut_short(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// Ends the HTTP response properly after the text and the calls, without the stream's last events.
    pub fn unfinished(self) -> Self {
        Self { ending: Ending::Unfinished, ..self }
    }

    /// Falls silent after the text and the calls, until the client hangs up.
    pub fn stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }

    /// Sends an error event after the text and the calls.
    pub fn then_overloaded(self) -> Self {
        Self { ending: Ending::Overloaded, ..self }
    }
}
