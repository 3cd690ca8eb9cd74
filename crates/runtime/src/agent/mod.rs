//! The agent loop: ask the model, run the tools that it calls, and go on until it answers.

mod calls;
mod entry;
mod output;
mod record;
mod retry;
mod session;
mod task;
mod window;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Capsule, Tool};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::entry::Entry;
pub(crate) use self::output::Output;
use self::session::Session;
pub use self::task::{Meter, ModelCall, Task};
pub(crate) use self::window::Window;
use crate::engine::{self, Effort, Engine, Usage};
use crate::thread::{self, Thread};

/// Why a task was not finished. The thread keeps all that happened, and can be used again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model failed, and trying again did not help.
    #[error(transparent)]
    Engine(#[from] engine::Error),
    /// The thread cannot be written.
    #[error(transparent)]
    Thread(#[from] thread::Error),
    /// A rule of a narrowing cannot be compiled.
    #[error(transparent)]
    Policy(#[from] bailiwick_policy::LoadError),
    /// The prompt is empty.
    #[error("the prompt is empty")]
    EmptyPrompt,
    /// The schema for the answer is not a JSON Schema.
    #[error("the schema for the answer is not valid: {0}")]
    Schema(String),
    /// The answer does not fit its schema, though the model was told so.
    #[error("the model's answer is not the JSON that was asked for: {0}")]
    Output(String),
    /// The answer stopped at a limit on tokens. It holds what there is of it.
    #[error("the model's answer was cut off at a limit on tokens: ask for less, or raise the server's limit")]
    CutOff(String),
    /// The model or its provider declined to answer, with these words if any.
    #[error("the model or its provider declined to answer. {0}")]
    Declined(String),
    /// The model was still calling tools at its last turn.
    #[error("the agent had not finished after {0} turns, which is its limit")]
    TurnLimit(u32),
    /// The [`Meter`] said no.
    #[error(transparent)]
    Stopped(BoxError),
    /// The task ran out of time.
    #[error("the agent had not finished after {0:?}, which is its limit")]
    TimedOut(Duration),
    /// The task was cancelled.
    #[error("the request was cancelled")]
    Cancelled,
}

/// A finished task.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The model's last reply.
    pub text: String,
    /// That reply as JSON, if [`Task::output`] asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,

    /// What happened, with each reply's text in one piece.
    pub entries: Vec<Entry>,
    /// The sum over its replies, and those of the agents that it consulted.
    pub usage: Usage,
    /// How many replies the model gave.
    pub turns: u32,
}

/// A model, a system prompt and tools. It is cheap to clone, and can work on many tasks at once.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    name: Arc<str>,
    engine: Arc<dyn Engine>,
    model: Arc<str>,
    effort: Option<Effort>,
    system: Arc<str>,
    capsule: Option<Capsule>,
    colleagues: Vec<Arc<Colleague>>,
}

type Consult = dyn Fn(Task<'_>) -> Result<Outcome, BoxError> + Send + Sync;

/// Another agent, offered as a tool.
struct Colleague {
    tool: Tool,
    consult: Box<Consult>,
}

impl Agent {
    /// An agent on the engine's `default` model, with no system prompt and no tools.
    pub fn new(engine: Arc<dyn Engine>) -> Self {
        let (name, model, system) = ("agent".into(), "default".into(), "".into());
        Self { name, engine, model, effort: None, system, capsule: None, colleagues: Vec::new() }
    }

    /// Sets the name that a [`Meter`] knows it by.
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the model: `fast`, `default`, `max` or an id.
    pub fn model(self, model: impl Into<Arc<str>>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Sets how hard the model thinks.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// Sets the system prompt. It is sent with each request, and is no part of a thread.
    pub fn system(self, system: impl Into<Arc<str>>) -> Self {
        Self { system: system.into(), ..self }
    }

    /// Offers the capsule's tools to the model.
    pub fn tools(self, capsule: Capsule) -> Self {
        Self { capsule: Some(capsule), ..self }
    }

    /// Offers the tool `agents.<name>`, behind the gate of the capsule that [`tools`](Self::tools) gave. `consult`
    /// gets the question as a task that has the asking task's meter, cancellation and narrowings.
    pub fn colleague(
        mut self,
        name: &str,
        description: &str,
        consult: impl Fn(Task<'_>) -> Result<Outcome, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let question = json!({ "type": "string", "description": "All that it needs: it sees nothing else" });
        let schema =
            json!({ "type": "object", "properties": { "question": question }, "required": ["question"] });
        let description = format!("Consult the agent `{name}`, and get its answer. {description}");
        let tool = Tool::new(format!("agents.{name}"), schema).with_description(description.trim_end());
        self.colleagues.push(Arc::new(Colleague { tool, consult: Box::new(consult) }));
        self
    }

    /// Adds the task's prompt to the thread, and works until the model answers without calling a tool.
    ///
    /// A tool's failure or refusal goes to the model, and does not end the task.
    pub fn run(&self, thread: &mut Thread, task: Task<'_>) -> Result<Outcome, Error> {
        Session::run(self, thread, task)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Agent")
            .field("name", &self.name)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
