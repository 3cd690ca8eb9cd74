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
/// A text is not cut shorter than this to make a request fit.
const SHORTEST_TEXT: usize = 256;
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
    /// What a request succeeded within, after a longer one had overflowed.
    limit: Option<usize>,
    bytes_per_token: Option<f64>,
}

/// What to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Fit {
    start: usize,
    /// The prompt of the task that `start` is in the middle of.
    pinned: Option<usize>,
    /// How long a reply, a result or an argument may be.
    longest: usize,
    /// With the system prompt and the tools.
    pub(super) bytes: usize,
}

impl Window {
    /// How many bytes a request may have, if that is known.
    pub(super) fn budget(&mut self, model: &str, tokens: Option<u64>) -> Option<usize> {
        if self.model != model {
            *self = Self { model: model.to_owned(), ends: std::mem::take(&mut self.ends), ..Self::default() };
        }
        let rate = self.bytes_per_token.unwrap_or(BYTES_PER_TOKEN);
        tokens.map(|tokens| (tokens as f64 * SHARE * rate) as usize).into_iter().chain(self.limit).min()
    }

    /// The most of `messages` that fits in `budget` beside `fixed` bytes; or, if nothing does, the least that makes
    /// sense. `prompt` is the place of the task's.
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
        let from = |(start, pinned): (usize, Option<usize>)| {
            let pinned_bytes = pinned.map_or(0, |place| self.before(place + 1) - self.before(place));
            let bytes = fixed + pinned_bytes + self.before(messages.len()) - self.before(start);
            Fit { start, pinned, longest: usize::MAX, bytes }
        };
        let has_room_for_all = budget.is_some_and(|budget| from((0, None)).bytes <= budget);
        let first = if has_room_for_all { 0 } else { self.last_left_out(messages) };
        let mut fits = starts(messages, first, prompt).map(from);
        let most = fits.next().unwrap_or(from((prompt, None)));
        let Some(budget) = budget.filter(|budget| most.bytes > *budget) else { return most };

        let fits: Vec<_> = fits.collect();
        let least = fits.last().copied().unwrap_or(most);
        let Some(room) = budget.checked_sub(least.bytes) else { return least.abridged(messages, budget) };
        fits.into_iter().find(|fit| fit.bytes <= budget - room / 4).unwrap_or(least)
    }

    /// How many messages this model's last reply was not sent. The next request starts there too, in any process.
    pub(super) fn last_left_out(&self, messages: &[Message]) -> usize {
        let recorded = |(place, message): (usize, &Message)| match message {
            // Lines may have been removed from the file by hand.
            Message::Assistant(reply) if reply.model == self.model => Some(reply.left_out.min(place)),
            _ => None,
        };
        messages.iter().enumerate().rev().find_map(recorded).unwrap_or_default()
    }

    /// Learns from a request that succeeded.
    pub(super) fn confirm(&mut self, fit: Fit, limit: Option<usize>, input_tokens: u64) {
        self.limit = limit.or(self.limit);
        // Some servers count only what they had not cached, or what they kept.
        let rate = fit.bytes as f64 / input_tokens as f64;
        self.bytes_per_token = Some(rate.max(1.0)).filter(|rate| *rate < 6.0).or(self.bytes_per_token);
    }

    fn before(&self, place: usize) -> usize {
        place.checked_sub(1).and_then(|last| self.ends.get(last)).copied().unwrap_or_default()
    }
}

/// Each place from `first` on at which a request can start, and the prompt that must then go before it.
fn starts(messages: &[Message], first: usize, prompt: usize) -> impl Iterator<Item = (usize, Option<usize>)> {
    let is_prompt = |message: &Message| matches!(message, Message::User { .. });
    let mut task = messages.iter().take(first.min(prompt + 1)).rposition(is_prompt);
    messages.iter().enumerate().skip(first).filter_map(move |(place, message)| match message {
        Message::User { .. } if place <= prompt => {
            task = Some(place);
            Some((place, None))
        }
        Message::Assistant(_) => Some((place, Some(task?))),
        // A result or a correction means nothing without the reply before it.
        _ => None,
    })
}

impl Fit {
    /// Shares what room there is among the long texts.
    fn abridged(self, messages: &[Message], budget: usize) -> Self {
        let mut kept: Vec<_> = messages.iter().skip(self.start).cloned().collect();
        let lengths = kept.iter_mut().flat_map(texts).map(|text| text.len());
        let lengths: Vec<_> = lengths.filter(|length| *length > SHORTEST_TEXT).collect();
        let rest = self.bytes - lengths.iter().sum::<usize>();
        let longest = (budget.saturating_sub(rest) / lengths.len().max(1)).max(SHORTEST_TEXT);
        let bytes = rest + lengths.into_iter().map(|length| length.min(longest)).sum::<usize>();
        Self { longest, bytes, ..self }
    }

    pub(super) fn left_out(self) -> usize {
        self.start - usize::from(self.pinned.is_some())
    }

    /// Calls `send` with the messages.
    pub(super) fn with_messages<T>(self, messages: &[Message], send: impl FnOnce(&[&Message]) -> T) -> T {
        let count = self.left_out();
        let note =
            (count > 0).then(|| Message::user(format!("[{count} earlier messages are left out, to fit.]")));
        let pinned = self.pinned.and_then(|place| messages.get(place));
        let mut kept = Cow::from(messages.get(self.start..).unwrap_or_default());
        if self.longest < usize::MAX {
            for text in kept.to_mut().iter_mut().flat_map(texts) {
                *text = abridge(std::mem::take(text), self.longest);
            }
        }
        let mut all: Vec<_> = pinned.into_iter().chain(&note).chain(kept.iter()).collect();
        all.chunk_by_mut(|_, next| matches!(next, Message::Tool(_))).for_each(order_results);
        send(&all)
    }
}

/// Puts a reply's results in the order of its calls, whichever came first.
fn order_results(turn: &mut [&Message]) {
    let [Message::Assistant(reply), results @ ..] = turn else { return };
    results.sort_by_key(|message| match message {
        Message::Tool(result) => reply.calls.iter().position(|call| call.id == result.id),
        _ => None,
    });
}

/// The texts of a message that may be shortened: all but a prompt.
fn texts(message: &mut Message) -> Vec<&mut String> {
    match message {
        Message::User { .. } => Vec::new(),
        Message::Tool(result) => vec![&mut result.content],
        Message::Assistant(reply) => {
            let arguments = reply.calls.iter_mut().flat_map(|call| strings(&mut call.input));
            arguments.chain([&mut reply.content]).collect()
        }
    }
}

fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::engine::{Reply, ToolCall};
    use crate::thread::ToolResult;

    const FIXED: usize = 500;

    /// Checks the request for `messages`, and gives a reply to it of this length.
    fn ask(window: &mut Window, messages: &[Message], prompt: usize, budget: usize, length: usize) -> Reply {
        let fit = window.fit(messages, prompt, FIXED, Some(budget));
        fit.with_messages(messages, |sent| {
            assert!(matches!(sent[0], Message::User { .. }) && sent.contains(&&messages[prompt]));
            let bytes = FIXED + sent.iter().map(|message| size(message)).sum::<usize>();
            assert!(bytes <= budget + 100, "{bytes} with the note");
            for pair in sent.windows(2) {
                let has_call = matches!(pair[0], Message::Assistant(reply) if !reply.calls.is_empty());
                assert_eq!(has_call, matches!(pair[1], Message::Tool(_)));
            }
            assert_eq!(sent.len() - usize::from(fit.left_out() > 0), messages.len() - fit.left_out());
        });
        Reply { content: "r".repeat(length), left_out: fit.left_out(), ..Reply::default() }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_request_fits_and_has_its_prompt_and_whole_calls(
            tasks in prop::collection::vec(prop::collection::vec(0..6000_usize, 0..8), 1..10),
            budget in 2000..20_000_usize,
        ) {
            let (mut window, mut messages) = (Window::default(), Vec::new());
            for (number, results) in tasks.into_iter().enumerate() {
                let prompt = messages.len();
                messages.push(Message::user(format!("Task {number}")));
                for length in results {
                    let call = ToolCall { id: "c".into(), name: "t".into(), input: json!({ "a": ["x".repeat(length / 3)] }) };
                    let reply = ask(&mut window, &messages, prompt, budget, length / 2);
                    let result = ToolResult::of(&call, Ok("y".repeat(length)));
                    messages.extend([Message::Assistant(Reply { calls: vec![call], ..reply }), Message::Tool(result)]);
                }
                messages.push(Message::Assistant(ask(&mut window, &messages, prompt, budget, 100)));
            }
        }
    }
}
