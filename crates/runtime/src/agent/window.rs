//! Fitting a thread to a model's context window.
//!
//! The oldest messages are left out, never the task's prompt nor a result without its call. They go in large
//! steps, so that the requests between two steps share a prefix, which providers cache. Sizes are in bytes: no
//! tokenizer fits every model, so the counts that the provider reports give the rate.

use std::borrow::Cow;

use serde_json::Value;

use crate::text::abridge;
use crate::thread::Message;

/// What a message costs beyond its text.
const FRAMING: usize = 24;
/// A result is not cut shorter than this to make a request fit.
const SHORTEST_RESULT: usize = 256;
/// The share of the context window that a request may fill. The rest is for the reply.
const SHARE: f64 = 0.8;
/// The rate until a provider has reported one: low, as for code.
const BYTES_PER_TOKEN: f64 = 3.0;

/// What is known of how much of one thread its model takes.
#[derive(Debug, Default)]
pub(crate) struct Window {
    model: String,
    /// The size of the thread up to the end of each message.
    ends: Vec<usize>,
    /// Where the last request that succeeded started.
    start: usize,
    /// What a request succeeded within, after a longer one had overflowed.
    limit: Option<usize>,
    bytes_per_token: Option<f64>,
}

/// What to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Fit {
    start: usize,
    /// Where the task's prompt is.
    prompt: usize,
    /// How long a result or an argument may be.
    longest: usize,
    /// With the system prompt and the tools.
    pub(super) bytes: usize,
}

impl Window {
    /// How many bytes a request may have, if that is known.
    pub(super) fn budget(&mut self, model: &str, tokens: Option<u64>) -> Option<usize> {
        if self.model != model {
            *self = Self { model: model.to_owned(), ..Self::default() };
        }
        let rate = self.bytes_per_token.unwrap_or(BYTES_PER_TOKEN);
        tokens.map(|tokens| (tokens as f64 * SHARE * rate) as usize).into_iter().chain(self.limit).min()
    }

    /// The most of `messages` that fits in `budget` beside `fixed` bytes; or, if nothing does, the least that makes
    /// sense.
    pub(super) fn fit(
        &mut self,
        messages: &[Message],
        prompt: usize,
        fixed: usize,
        budget: Option<usize>,
    ) -> Fit {
        for message in messages.iter().skip(self.ends.len()) {
            self.ends.push(self.before(self.ends.len()) + size(message));
        }
        let from = |start: usize| {
            let pinned = if start > prompt { self.before(prompt + 1) - self.before(prompt) } else { 0 };
            let bytes = fixed + pinned + self.before(messages.len()) - self.before(start);
            Fit { start, prompt, longest: usize::MAX, bytes }
        };
        // A start within an earlier task moves up to a prompt, as a request must begin with one.
        let can_start = |(place, message): &(usize, &Message)| match message {
            Message::User { .. } => true,
            Message::Assistant(_) => *place > prompt,
            Message::Tool(_) => false,
        };
        let mut fits =
            messages.iter().enumerate().skip(self.start).filter(can_start).map(|(start, _)| from(start));
        let mut fit = fits.next().unwrap_or(from(prompt));
        let Some(budget) = budget.filter(|budget| fit.bytes > *budget) else { return fit };
        while fit.bytes > budget - budget / 4 {
            let Some(next) = fits.next() else { break };
            fit = next;
        }
        if fit.bytes > budget { fit.abridged(messages, budget) } else { fit }
    }

    /// After an overflow, starts where the model's last reply says that its request did, if that is further on. A new
    /// process so needs one try, however long the thread.
    pub(super) fn recall(&mut self, messages: &[Message]) -> bool {
        let earlier = messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) if reply.model == self.model => Some(reply.left_out),
            _ => None,
        });
        earlier.filter(|start| *start > self.start).inspect(|start| self.start = *start).is_some()
    }

    /// Remembers a request that succeeded, and says whether it left out more than the one before.
    pub(super) fn confirm(&mut self, fit: Fit, limit: Option<usize>, input_tokens: u64) -> bool {
        self.limit = limit.or(self.limit);
        // Some servers count only what they had not cached, or what they kept.
        let rate = fit.bytes as f64 / input_tokens as f64;
        self.bytes_per_token = Some(rate.max(1.0)).filter(|rate| *rate < 6.0).or(self.bytes_per_token);
        std::mem::replace(&mut self.start, fit.start) < fit.start && fit.left_out() > 0
    }

    fn before(&self, place: usize) -> usize {
        place.checked_sub(1).and_then(|last| self.ends.get(last)).copied().unwrap_or_default()
    }
}

impl Fit {
    /// Shares what room there is among the results and the calls' arguments.
    fn abridged(self, messages: &[Message], budget: usize) -> Self {
        let lengths = messages.iter().skip(self.start).flat_map(lengths);
        let lengths = lengths.filter(|length| *length > SHORTEST_RESULT);
        let (count, total) = (lengths.clone().count(), lengths.clone().sum::<usize>());
        let rest = self.bytes - total;
        let longest = (budget.saturating_sub(rest) / count.max(1)).max(SHORTEST_RESULT);
        Self { longest, bytes: rest + lengths.map(|length| length.min(longest)).sum::<usize>(), ..self }
    }

    pub(super) fn left_out(self) -> usize {
        self.start - usize::from(self.start > self.prompt)
    }

    /// Calls `send` with the messages. Results are in the order of their calls, whichever came first.
    pub(super) fn with_messages<T>(self, messages: &[Message], send: impl FnOnce(&[&Message]) -> T) -> T {
        let count = self.left_out();
        let note =
            (count > 0).then(|| Message::user(format!("[{count} earlier messages are left out, to fit.]")));
        let pinned = messages.get(self.prompt).filter(|_| self.start > self.prompt);
        let kept = messages.get(self.start..).unwrap_or_default();
        let is_long = |message: &Message| {
            self.longest < usize::MAX && lengths(message).iter().any(|length| *length > self.longest)
        };
        let kept: Cow<'_, [Message]> = if kept.iter().any(is_long) {
            kept.iter().map(|message| self.abridge(message)).collect()
        } else {
            kept.into()
        };

        let mut all: Vec<_> = pinned.into_iter().chain(&note).chain(kept.iter()).collect();
        for turn in all.chunk_by_mut(|_, next| matches!(next, Message::Tool(_))) {
            if let [Message::Assistant(reply), results @ ..] = turn {
                results.sort_by_key(|message| {
                    reply
                        .calls
                        .iter()
                        .position(|call| matches!(message, Message::Tool(result) if result.id == call.id))
                });
            }
        }
        send(&all)
    }

    fn abridge(self, message: &Message) -> Message {
        let mut message = message.clone();
        let shorten = |text: &mut String| *text = abridge(std::mem::take(text), self.longest);
        match &mut message {
            Message::Tool(result) => shorten(&mut result.content),
            Message::Assistant(reply) => {
                let inputs = reply.calls.iter_mut().filter_map(|call| call.input.as_object_mut());
                for argument in inputs.flat_map(|input| input.values_mut()) {
                    if let Value::String(text) = argument {
                        shorten(text);
                    }
                }
            }
            Message::User { .. } => {}
        }
        message
    }
}

/// Those of the texts in a message that may be shortened: a result, or the arguments of calls that are over.
fn lengths(message: &Message) -> Vec<usize> {
    match message {
        Message::Tool(result) => vec![result.content.len()],
        Message::Assistant(reply) => {
            let arguments =
                reply.calls.iter().filter_map(|call| call.input.as_object()).flat_map(|input| input.values());
            arguments.filter_map(Value::as_str).map(str::len).collect()
        }
        Message::User { .. } => Vec::new(),
    }
}

fn size(message: &Message) -> usize {
    FRAMING
        + match message {
            Message::User { content } => content.len(),
            Message::Tool(result) => result.content.len(),
            Message::Assistant(reply) => {
                let calls =
                    reply.calls.iter().map(|call| FRAMING + call.name.len() + call.input.to_string().len());
                let thoughts = reply.thoughts.iter().map(|thought| thought.to_string().len());
                reply.content.len() + calls.chain(thoughts).sum::<usize>()
            }
        }
}
