//! One task, from its prompt to its answer.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bailiwick_capsule::{Capsule, Tool};

use super::calls::{Caller, NOT_RUN, drop_idle_nulls};
use super::output::{Output, Verdict};
use super::retry::Retries;
use super::{Agent, Entry, Error, ModelCall, Outcome, Task};
use crate::engine::{self, Delta, Effort, ErrorKind, Finish, Reply, Request, ToolCall};
use crate::thread::{Message, Thread, ToolResult};
use crate::{Cancel, reactor};

const INTERRUPTED: &str = "the agent was stopped before this call's result was recorded, so it may or may not \
    have taken effect. It has not been run again: check before you repeat it";

const UNFINISHED: &str =
    "(That request was stopped before I had finished. I will not go on with it unless I am asked again.)";

pub(super) struct Session<'a> {
    caller: Caller<'a>,
    record: Record<'a>,
    model: String,
    effort: Option<Effort>,
    tools: Vec<Tool>,
    /// The size of the system prompt and the tools.
    fixed_bytes: usize,
    /// Where the task's prompt is in the thread.
    prompt: usize,
}

/// Where what happens is told and kept.
struct Record<'a> {
    thread: &'a mut Thread,
    on_entry: Box<dyn FnMut(&Entry) + 'a>,
    outcome: Outcome,
}

impl<'a> Session<'a> {
    pub(super) fn run(agent: &'a Agent, thread: &'a mut Thread, task: Task<'a>) -> Result<Outcome, Error> {
        let Task {
            mut prompt,
            model,
            effort,
            max_turns,
            timeout,
            output,
            narrowings,
            cancel: outer,
            askers,
            meter,
            on_entry,
        } = task;
        if prompt.trim().is_empty() {
            return Err(Error::EmptyPrompt);
        }
        let output = output.as_ref().map(Output::new).transpose()?;
        prompt.extend(output.as_ref().map(|output| output.instruction.as_str()));
        let narrowed = |capsule: &Capsule| {
            narrowings.iter().try_fold(capsule.clone(), |capsule, layer| capsule.narrow(layer.clone()))
        };
        let capsule = agent.capsule.as_ref().map(narrowed).transpose()?;

        // The host's signal may be shared with other tasks, which this one's end must leave alone.
        let (cancel, begun) = (Cancel::new(), Instant::now());
        let inner = cancel.clone();
        let _listening = outer.on_cancel(move || inner.cancel());
        let _alarm = timeout.map(|timeout| Alarm::set(timeout, cancel.clone())).transpose()?;

        let caller = Caller { agent, capsule, narrowings, cancel, askers, meter };
        let tools = caller.offered();
        let session = Self {
            model: agent.engine.model(model.as_deref().unwrap_or(&agent.model))?,
            effort: effort.or(agent.effort),
            fixed_bytes: agent.system.len() + serde_json::to_vec(&tools).map_or(0, |json| json.len()),
            tools,
            caller,
            record: Record { thread, on_entry, outcome: Outcome::default() },
            prompt: 0,
        };
        match (session.converse(prompt, max_turns, output), timeout) {
            (Err(Error::Cancelled), Some(limit)) if begun.elapsed() >= limit => Err(Error::TimedOut(limit)),
            (result, _) => result,
        }
    }

    fn converse(
        mut self,
        prompt: String,
        max_turns: u32,
        mut output: Option<Output>,
    ) -> Result<Outcome, Error> {
        self.check_cancel()?;
        self.record.close_task()?;
        self.prompt = self.record.thread.messages().len();
        self.record.thread.append(Message::user(self.caller.agent.engine.redact(prompt)))?;
        for turn in 1..=max_turns {
            let Reply { content, mut calls, finish, .. } = self.take_turn()?;
            if !calls.is_empty() {
                if turn < max_turns {
                    calls.iter_mut().for_each(|call| drop_idle_nulls(call, &self.tools));
                    self.caller.run_all(&calls, |result, usage| {
                        self.record.outcome.usage += usage;
                        self.record.result(result)
                    })?;
                }
                continue;
            }
            match finish {
                Finish::Complete => {}
                Finish::Length => return Err(Error::CutOff(content)),
                Finish::Filtered => return Err(Error::Declined(content)),
            }
            let value =
                match output.as_mut().map(|output| output.judge(&content, turn < max_turns)).transpose()? {
                    Some(Verdict::Correct(correction)) => {
                        self.record.thread.append(Message::user(correction))?;
                        continue;
                    }
                    Some(Verdict::Fits(value)) => Some(value),
                    None => None,
                };
            return Ok(Outcome { text: content, value, turns: turn, ..self.record.outcome });
        }
        self.record.close_calls(NOT_RUN)?;
        Err(Error::TurnLimit(max_turns))
    }

    /// Gets a reply into the thread, trying again where that can help.
    fn take_turn(&mut self) -> Result<Reply, Error> {
        let (mut retries, mut overflow) = (Retries::default(), None::<(usize, engine::Error)>);
        let Caller { agent, meter, .. } = self.caller;
        let (model, askers) = (self.model.clone(), self.caller.askers.clone());
        let call = ModelCall { agent: &agent.name, askers: &askers, model: &model };
        loop {
            self.check_cancel()?;
            let (messages, window) = self.record.thread.with_window();
            let limit = overflow.as_ref().map(|(bytes, _)| bytes - bytes / 3);
            let budget =
                window.budget(&model, agent.engine.context_window(&model)).into_iter().chain(limit).min();
            let fit = window.fit(messages, self.prompt, self.fixed_bytes, budget);
            if let Some((_, error)) = overflow.take_if(|(bytes, _)| fit.bytes >= *bytes) {
                let why = "even with all else left out, the request is too long for the model";
                return Err(error.reworded(|text| format!("{why}: {text}")).into());
            }

            meter.map(|meter| meter.before(&call)).transpose().map_err(Error::Stopped)?;
            let (answer, reasoning) = self.ask(fit);
            let metered =
                meter.map(|meter| meter.after(&call, answer.as_ref().ok().map(|reply| &reply.usage)));
            match (answer, metered) {
                (Ok(reply), metered) => {
                    if self.record.thread.with_window().1.confirm(fit, limit, reply.usage.input_tokens) {
                        self.record.tell(Entry::Trimmed { messages: fit.left_out() });
                    }
                    let reply =
                        self.record.reply(Reply { model, left_out: fit.left_out(), ..reply }, reasoning)?;
                    let Some(Err(why)) = metered else { return Ok(reply) };
                    self.record.close_calls(NOT_RUN)?;
                    return Err(Error::Stopped(why));
                }
                (Err(_), Some(Err(why))) => return Err(Error::Stopped(why)),
                (Err(error), _) if error.kind() == ErrorKind::Overflow => {
                    let (messages, window) = self.record.thread.with_window();
                    overflow = (!window.recall(messages)).then_some((fit.bytes, error));
                }
                (Err(error), _) => {
                    self.check_cancel()?;
                    let wait = retries.after(&error)?;
                    self.record.tell(Entry::Retry { reason: error.to_string(), wait });
                    self.caller.cancel.wait(wait);
                }
            }
        }
    }

    /// Sends one request, and gives the reasoning that was streamed too.
    fn ask(&mut self, fit: super::window::Fit) -> (Result<Reply, engine::Error>, String) {
        let Self {
            caller: Caller { agent, cancel, .. },
            record: Record { thread, on_entry, .. },
            model,
            effort,
            tools,
            ..
        } = self;
        let (mut reasoning, mut has_text) = (String::new(), false);
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Text(text) => {
                has_text = true;
                on_entry(&Entry::Text(text.to_owned()));
            }
            Delta::Reasoning(text) => {
                reasoning.push_str(text);
                on_entry(&Entry::Reasoning(text.to_owned()));
            }
        };
        let answer = fit.with_messages(thread.messages(), |messages| {
            let request = Request { model, system: &agent.system, messages, tools, effort: *effort, cancel };
            agent.engine.complete(&request, &mut on_delta)
        });
        // An engine need not stream.
        if let Some(reply) = answer.as_ref().ok().filter(|reply| !has_text && !reply.content.is_empty()) {
            on_entry(&Entry::Text(reply.content.clone()));
        }
        (answer, reasoning)
    }

    fn check_cancel(&self) -> Result<(), Error> {
        if self.caller.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

impl Record<'_> {
    fn tell(&mut self, entry: Entry) {
        (self.on_entry)(&entry);
        self.outcome.entries.push(entry);
    }

    /// The reply is in the thread before any of its calls starts, so that a kill cannot hide a call that ran.
    fn reply(&mut self, mut reply: Reply, reasoning: String) -> Result<Reply, Error> {
        give_ids(&mut reply.calls, self.thread.messages().len());
        self.thread.append(Message::Assistant(reply.clone()))?;
        self.outcome.usage += reply.usage;
        self.outcome.entries.extend((!reasoning.is_empty()).then_some(Entry::Reasoning(reasoning)));
        self.outcome.entries.extend((!reply.content.is_empty()).then(|| Entry::Text(reply.content.clone())));
        reply.calls.iter().for_each(|call| self.tell(Entry::ToolCall(call.clone())));
        Ok(reply)
    }

    fn result(&mut self, result: ToolResult) -> Result<(), Error> {
        self.thread.append(Message::Tool(result.clone()))?;
        self.tell(Entry::ToolResult(result));
        Ok(())
    }

    /// Ends an earlier task that was cut short. It may have been a narrowed one, and the model would take it up again
    /// under this task's policy.
    fn close_task(&mut self) -> Result<(), Error> {
        self.close_calls(INTERRUPTED)?;
        if matches!(self.thread.messages().last(), Some(Message::User { .. } | Message::Tool(_))) {
            self.thread
                .append(Message::Assistant(Reply { content: UNFINISHED.to_owned(), ..Reply::default() }))?;
        }
        Ok(())
    }

    /// Gives each call that has no result this one.
    fn close_calls(&mut self, why: &str) -> Result<(), Error> {
        self.thread
            .unanswered()
            .iter()
            .try_for_each(|call| self.result(ToolResult::of(call, Err(why.to_owned()))))
    }
}

/// Some servers give calls no id, or all the same one. `place` is the reply's in its thread.
fn give_ids(calls: &mut [ToolCall], place: usize) {
    let mut seen = HashSet::new();
    for (number, call) in calls.iter_mut().enumerate() {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = format!("call_{place}_{number}");
        }
    }
}

/// Gives a signal after a time, unless it is dropped first.
struct Alarm(tokio::task::JoinHandle<()>);

impl Alarm {
    fn set(time: Duration, cancel: Cancel) -> Result<Self, engine::Error> {
        let reactor = reactor::handle().map_err(|error| engine::Error::setup(error.to_string()))?;
        Ok(Self(reactor.spawn(async move {
            tokio::time::sleep(time).await;
            cancel.cancel();
        })))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.0.abort();
    }
}
