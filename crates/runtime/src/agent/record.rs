//! Keeping a task's thread, its listener and its outcome in step.

use std::collections::HashSet;

use super::{Entry, Error, Outcome};
use crate::engine::{Reply, ToolCall};
use crate::thread::{Message, Thread, ToolResult};

const INTERRUPTED: &str = "the agent was stopped before this call's result was recorded, so it may or may not \
    have taken effect. It has not been run again: check before you repeat it";

const UNFINISHED: &str =
    "(That request was stopped before I had finished. I will not go on with it unless I am asked again.)";

/// Where what happens is told and kept.
pub(super) struct Record<'a> {
    pub(super) thread: &'a mut Thread,
    pub(super) on_entry: Box<dyn FnMut(&Entry) + 'a>,
    pub(super) outcome: Outcome,
}

impl Record<'_> {
    pub(super) fn tell(&mut self, entry: Entry) {
        (self.on_entry)(&entry);
        self.outcome.entries.push(entry);
    }

    /// The reply is in the thread before any of its calls starts, so that a kill cannot hide a call that ran.
    pub(super) fn reply(&mut self, mut reply: Reply, reasoning: String) -> Result<Reply, Error> {
        give_ids(&mut reply.calls, self.thread.messages().len());
        self.thread.append(Message::Assistant(reply.clone()))?;
        self.outcome.usage += reply.usage;
        self.outcome.entries.extend((!reasoning.is_empty()).then_some(Entry::Reasoning(reasoning)));
        self.outcome.entries.extend((!reply.content.is_empty()).then(|| Entry::Text(reply.content.clone())));
        reply.calls.iter().for_each(|call| self.tell(Entry::ToolCall(call.clone())));
        Ok(reply)
    }

    pub(super) fn result(&mut self, result: ToolResult) -> Result<(), Error> {
        self.thread.append(Message::Tool(result.clone()))?;
        self.tell(Entry::ToolResult(result));
        Ok(())
    }

    /// Ends an earlier task that was cut short. It may have been a narrowed one, and the model would take it up again
    /// under this task's policy.
    pub(super) fn close_task(&mut self) -> Result<(), Error> {
        self.close_calls(INTERRUPTED)?;
        if matches!(self.thread.messages().last(), Some(Message::User { .. } | Message::Tool(_))) {
            self.thread
                .append(Message::Assistant(Reply { content: UNFINISHED.to_owned(), ..Reply::default() }))?;
        }
        Ok(())
    }

    /// Gives each call that has no result this one.
    pub(super) fn close_calls(&mut self, why: &str) -> Result<(), Error> {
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
