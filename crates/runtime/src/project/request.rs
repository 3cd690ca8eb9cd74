//! `axon.request`: one task for the project's agent.

use std::sync::Arc;

use bailiwick_capsule::Capsule;
use bailiwick_policy::Document;
use serde::Deserialize;
use serde_json::Value;

use super::edition::Edition;
use super::files::{Listing, folders};
use super::meter::Meters;
use super::scope::Scope;
use super::{Error, Sink, engine, prompt, script};
use crate::engine::Engine;
use crate::{Agent, Outcome, Task, Thread, agent, builtin};

/// A task for a project's agent. A key that is not known is an error, as it may be a misspelt `policy`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    /// What to do.
    pub prompt: String,
    /// The thread to go on with. Without one, nothing is remembered.
    pub thread: Option<String>,
    /// A further layer of policy, for the model's tool calls and all that they start.
    pub policy: Option<Document>,
    /// `fast`, `default`, `max` or an id.
    pub model: Option<String>,
    /// How hard the model thinks, such as `low` or `high`.
    pub effort: Option<String>,
    /// How many times the model may reply.
    pub max_turns: Option<u32>,
    /// A JSON Schema that the answer must fit.
    pub output: Option<Value>,
}

impl Request {
    /// With no thread, under the whole policy.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }
}

pub(super) fn run(outer: &Scope, request: Request, sink: Option<Sink>) -> Result<Outcome, Error> {
    let Request { prompt, thread, policy, model, effort, max_turns, output } = request;
    let scope = outer.for_request(policy, thread.as_deref())?;
    let edition = &scope.edition;
    edition.check_needs()?;
    edition.tools.secrets().verify().map_err(Error::refused)?;
    let engine = engine::of(edition)?;
    let effort = effort.map(|level| level.parse()).transpose().map_err(Error::refused)?;

    let mut task = Task::new(prompt).cancel(scope.cancel.clone()).meter(Meters::of(edition)?);
    task = model.into_iter().fold(task, Task::model);
    task = effort.into_iter().fold(task, Task::effort);
    task = max_turns.into_iter().fold(task, Task::max_turns);
    task = output.into_iter().fold(task, Task::output);
    task = sink.into_iter().fold(task, |task, sink| task.on_entry(move |entry| sink(entry)));

    let stored = thread.map(|name| edition.threads.open(&name, &scope.cancel)).transpose();
    let mut thread = stored.map_err(agent::Error::from)?.unwrap_or_else(Thread::in_memory);
    Ok(agent(&scope, engine)?.run(&mut thread, task)?)
}

/// The agent as its files now are, under the scope's policy.
fn agent(scope: &Scope, engine: Arc<dyn Engine>) -> Result<Agent, Error> {
    let (tools, references) = &*equipment(&scope.edition)?;
    let tools = scope.narrowings.iter().try_fold(tools.clone(), |tools, layer| tools.narrow(layer.clone()));
    let tools = script::offer(scope, &tools.map_err(Error::refused)?)?;
    let system = prompt::system(scope)? + references;
    Ok(Agent::new(engine).named(scope.edition.name().unwrap_or("agent")).system(system.trim()).tools(tools))
}

/// The project's tools with the built-in ones, and the list of its skills and knowledge.
fn equipment(edition: &Edition) -> Result<Arc<(Capsule, String)>, Error> {
    edition.equipment.get(|| {
        let tools = &edition.tools;
        let tops = ["knowledge", "memory", "skills", "tools"].map(|name| folders(tools, name));
        let Listing { files, folders } =
            Listing::of(tops.into_iter().collect::<Result<Vec<_>, _>>()?.concat());
        let described = files.into_iter().filter(|file| file.extension() == Some("md"));
        Ok((builtin::equip(tools)?, folders.into_iter().chain(described).collect()))
    })
}
