//! Running the tools that one reply calls.

use std::sync::mpsc;

use bailiwick_capsule::{CallError, Capsule, ErrorKind, Tool};
use bailiwick_host::tools::text_of;
use bailiwick_policy::{Decision, Layer};
use serde_json::Value;

use super::{Agent, Colleague, Meter, Task};
use crate::Cancel;
use crate::engine::{ToolCall, Usage};
use crate::text::abridge;
use crate::thread::ToolResult;

const LONGEST_RESULT: usize = 64 << 10;
const MOST_AT_ONCE: usize = 16;
pub(super) const NOT_RUN: &str = "this call was not run, as the request had ended";

/// What every call of one task needs.
pub(super) struct Caller<'a> {
    pub(super) agent: &'a Agent,
    /// Narrowed for the task.
    pub(super) capsule: Option<Capsule>,
    pub(super) narrowings: Vec<Layer>,
    pub(super) cancel: Cancel,
    pub(super) askers: Vec<String>,
    pub(super) meter: Option<&'a dyn Meter>,
}

impl Caller<'_> {
    /// The tools that the policy does not deny.
    pub(super) fn offered(&self) -> Vec<Tool> {
        let Some(capsule) = &self.capsule else { return Vec::new() };
        let mut tools = capsule.tools();
        tools.retain(|tool| self.colleague(tool.name()).is_none());
        let colleagues = self.agent.colleagues.iter().map(|colleague| &colleague.tool);
        tools.extend(
            colleagues
                .filter(|tool| capsule.policy().tool(tool.name()).decision() != Decision::Deny)
                .cloned(),
        );
        tools
    }

    /// Runs the calls side by side, and passes each result to `done` as it comes. A built-in tool that may change
    /// files runs alone, in its place: models write a file and run it in one reply.
    pub(super) fn run_all<E>(
        &self,
        calls: &[ToolCall],
        mut done: impl FnMut(ToolResult, Usage) -> Result<(), E>,
    ) -> Result<(), E> {
        let runs_alone = |call: &ToolCall| call.name.starts_with("write.") || call.name.starts_with("code.");
        let groups = calls.chunk_by(|one, next| !runs_alone(one) && !runs_alone(next));
        groups.flat_map(|group| group.chunks(MOST_AT_ONCE)).try_for_each(|group| match group {
            [call] => {
                let (result, usage) = self.run(call);
                done(result, usage)
            }
            _ => std::thread::scope(|scope| {
                let (sender, results) = mpsc::channel();
                for call in group {
                    let own = sender.clone();
                    let started = std::thread::Builder::new()
                        .spawn_scoped(scope, move || drop(own.send(self.run(call))));
                    if started.is_err() {
                        let _ = sender.send(self.run(call));
                    }
                }
                drop(sender);
                results
                    .iter()
                    .try_for_each(|(result, usage)| done(result, usage))
                    .inspect_err(|_| self.cancel.cancel())
            }),
        })
    }

    fn run(&self, call: &ToolCall) -> (ToolResult, Usage) {
        let mut usage = Usage::default();
        let outcome = self.perform(call, &mut usage);
        let mut result = ToolResult::of(call, outcome);
        result.content = abridge(self.agent.engine.redact(result.content), LONGEST_RESULT);
        (result, usage)
    }

    /// `usage` is that of a consulted agent.
    fn perform(&self, ToolCall { name, input, .. }: &ToolCall, usage: &mut Usage) -> Result<String, String> {
        if self.cancel.is_cancelled() {
            return Err(NOT_RUN.to_owned());
        }
        let colleague = self.colleague(name);
        let capsule = self.capsule.as_ref().filter(|capsule| colleague.is_some() || capsule.has(name));
        let capsule = capsule.ok_or_else(|| format!("there is no tool named `{name}`"))?;
        if !input.is_object() {
            let given = abridge(text_of(input), 1000);
            return Err(format!(
                "the arguments must be one JSON object, so nothing was run. They were: {given}"
            ));
        }
        match colleague {
            Some(colleague) => self.consult(capsule, colleague, input, usage),
            None => self
                .cancel
                .call(capsule, name, input)
                .map(|value| text_of(&value))
                .map_err(|error| explain(&error)),
        }
    }

    fn colleague(&self, name: &str) -> Option<&Colleague> {
        self.agent
            .colleagues
            .iter()
            .map(|colleague| &**colleague)
            .find(|colleague| colleague.tool.name() == name)
    }

    fn consult(
        &self,
        capsule: &Capsule,
        colleague: &Colleague,
        input: &Value,
        usage: &mut Usage,
    ) -> Result<String, String> {
        capsule.permit(&colleague.tool, input).map_err(|error| explain(&error))?;
        let task =
            Task::new(input.get("question").map(text_of).unwrap_or_default()).cancel(self.cancel.clone());
        let askers = self.askers.iter().cloned().chain([self.agent.name.to_string()]).collect();
        let task = Task { askers, narrowings: self.narrowings.clone(), meter: self.meter, ..task };
        let outcome = (colleague.consult)(task).map_err(|error| error.to_string())?;
        *usage = outcome.usage;
        Ok(outcome.text)
    }
}

/// Models often write `null` for an optional argument that they mean to leave out.
pub(super) fn drop_idle_nulls(call: &mut ToolCall, tools: &[Tool]) {
    let schema = tools.iter().find(|tool| tool.name() == call.name).map(Tool::input_schema);
    let (Some(schema), Value::Object(arguments)) = (schema, &mut call.input) else { return };
    let kind = |name: &str| schema.get("properties")?.get(name)?.get("type")?.as_str();
    arguments.retain(|name, value| !value.is_null() || kind(name).is_none_or(|kind| kind == "null"));
}

fn explain(error: &CallError) -> String {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::Cancelled | ErrorKind::Crashed | ErrorKind::Protocol => {
            format!("{error}. It may have done some or all of its work.\n{}", error.output())
                .trim_end()
                .to_owned()
        }
        _ => error.to_string(),
    }
}
