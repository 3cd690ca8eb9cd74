//! One task, from its prompt to its answer.

use std::time::Instant;

use bailiwick_capsule::{Capsule, Tool};

use super::calls::{Caller, NOT_RUN, drop_idle_nulls};
use super::output::{Output, Verdict};
use super::record::Record;
use super::retry::Retries;
use super::window::Fit;
use super::{Agent, Entry, Error, ModelCall, Outcome, Task};
use crate::Cancel;
use crate::engine::{self, Delta, Effort, ErrorKind, Finish, Reply, Request};
use crate::reactor::Alarm;
use crate::thread::{Message, Thread};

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
        let _listening = outer.pass_on(&cancel);
        let alarm = timeout.map(|timeout| Alarm::set(timeout, cancel.clone())).transpose();
        let _alarm =
            alarm.map_err(|error| engine::Error::setup(format!("cannot start a thread: {error}")))?;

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
            let limit = overflow.as_ref().map(|(bytes, _)| bytes - bytes / 3);
            let fit = self.fit(limit);
            if let Some((_, error)) = overflow.take_if(|(bytes, _)| fit.bytes >= *bytes) {
                let why = "even with all else left out, the request is too long for the model";
                return Err(error.reworded(|text| format!("{why}: {text}")).into());
            }

            meter.map(|meter| meter.before(&call)).transpose().map_err(Error::Stopped)?;
            let (answer, reasoning) = self.ask(fit);
            let usage = answer.as_ref().ok().map(|reply| &reply.usage);
            let stop = meter.and_then(|meter| meter.after(&call, usage).err());
            match (answer, stop) {
                (Ok(reply), stop) => {
                    let reply = self.keep(reply, reasoning, fit, limit)?;
                    let Some(why) = stop else { return Ok(reply) };
                    self.record.close_calls(NOT_RUN)?;
                    return Err(Error::Stopped(why));
                }
                (Err(_), Some(why)) => return Err(Error::Stopped(why)),
                (Err(error), None) if error.kind() == ErrorKind::Overflow => {
                    overflow = Some((fit.bytes, error))
                }
                (Err(error), None) => {
                    self.check_cancel()?;
                    let wait = retries.after(&error)?;
                    self.record.tell(Entry::Retry { reason: error.to_string(), wait });
                    self.caller.cancel.wait(wait);
                }
            }
        }
    }

    /// What to send, in `limit` bytes if a longer request has just overflowed.
    fn fit(&mut self, limit: Option<usize>) -> Fit {
        let (messages, window) = self.record.thread.with_window();
        let known = window.budget(&self.model, self.caller.agent.engine.context_window(&self.model));
        window.fit(messages, self.prompt, self.fixed_bytes, known.into_iter().chain(limit).min())
    }

    /// Records a reply, and what its request showed of the window.
    fn keep(
        &mut self,
        reply: Reply,
        reasoning: String,
        fit: Fit,
        limit: Option<usize>,
    ) -> Result<Reply, Error> {
        let ((messages, window), left_out) = (self.record.thread.with_window(), fit.left_out());
        window.confirm(fit, limit, reply.usage.input_tokens);
        if left_out > window.last_left_out(messages) {
            self.record.tell(Entry::Trimmed { messages: left_out });
        }
        self.record.reply(Reply { model: self.model.clone(), left_out, ..reply }, reasoning)
    }

    /// Sends one request, and gives the reasoning that was streamed too.
    fn ask(&mut self, fit: Fit) -> (Result<Reply, engine::Error>, String) {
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
