//! What an agent is asked, and on what terms.

use std::fmt;
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_policy::Layer;
use serde_json::Value;

use super::Entry;
use crate::Cancel;
use crate::engine::{Effort, Usage};

/// Is told of each request to a model, and may stop the task: for budgets.
pub trait Meter: Send + Sync {
    /// Called before each request, and each retry. An error ends the task with [`Stopped`](super::Error::Stopped).
    fn before(&self, call: &ModelCall<'_>) -> Result<(), BoxError>;

    /// Called once for each `before` that passed, with no usage if the request failed. An error ends the task too:
    /// the reply is kept in the thread, and its tools are not called.
    fn after(&self, call: &ModelCall<'_>, usage: Option<&Usage>) -> Result<(), BoxError>;
}

/// One request to a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The agent that makes it, which may be one that was consulted.
    pub agent: &'a str,
    /// The agents that are waiting for its answer, the first to ask first.
    pub askers: &'a [String],
    /// The model's id.
    pub model: &'a str,
}

/// A prompt, and how to work on it.
#[must_use]
pub struct Task<'a> {
    pub(super) prompt: String,
    pub(super) model: Option<String>,
    pub(super) effort: Option<Effort>,
    pub(super) max_turns: u32,
    pub(super) timeout: Option<Duration>,
    pub(super) output: Option<Value>,
    pub(super) narrowings: Vec<Layer>,
    pub(super) cancel: Cancel,
    pub(super) askers: Vec<String>,
    pub(super) meter: Option<&'a dyn Meter>,
    pub(super) on_entry: Box<dyn FnMut(&Entry) + 'a>,
}

impl<'a> Task<'a> {
    /// A task with the agent's own model and effort, 50 turns, and no limit on time.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            model: None,
            effort: None,
            max_turns: 50,
            timeout: None,
            output: None,
            narrowings: Vec::new(),
            cancel: Cancel::new(),
            askers: Vec::new(),
            meter: None,
            on_entry: Box::new(|_| ()),
        }
    }

    /// Uses this model instead of the agent's: `fast`, `default`, `max` or an id.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Uses this effort instead of the agent's.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// Lets the model reply this many times. Tools that it calls in the last reply are not run.
    pub fn max_turns(self, max_turns: u32) -> Self {
        Self { max_turns, ..self }
    }

    /// Ends the task after this long, stopping the request or the tools that are running.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Asks for JSON that fits a schema; `json!({})` takes any. A wrong answer is sent back, twice at most.
    pub fn output(self, schema: Value) -> Self {
        Self { output: Some(schema), ..self }
    }

    /// Holds the task's tool calls to a further layer of policy.
    pub fn narrow(mut self, layer: Layer) -> Self {
        self.narrowings.push(layer);
        self
    }

    /// Ends the task when this signal is given.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Tells `meter` of each request to a model.
    pub fn meter(self, meter: &'a dyn Meter) -> Self {
        Self { meter: Some(meter), ..self }
    }

    /// Calls `listener` with each entry as it happens, on the thread that runs the task.
    pub fn on_entry(self, listener: impl FnMut(&Entry) + 'a) -> Self {
        Self { on_entry: Box::new(listener), ..self }
    }
}

impl fmt::Debug for Task<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Task").field("prompt", &self.prompt).finish_non_exhaustive()
    }
}
