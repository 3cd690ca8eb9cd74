//! A stream's pieces as one reply.
//!
//! genai gives the text as it arrives. The rest is read from the raw frames: genai passes on no cost, loses
//! everything where a server ends without `[DONE]`, and repeats or drops a call whose `index` is not as OpenAI's.

use std::sync::Arc;

use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef, StopReason};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::names::WireNames;
use crate::engine::{ApiFormat, Delta, Error, ErrorKind, Finish, Reply, ToolCall, Usage};

/// Far more than the frames of any model's longest reply.
const MOST_BYTES: usize = 128 << 20;
const MOST_CALLS: usize = 1024;
/// The type of a thought that is a `reasoning_content`. Other thoughts are kept as the provider sent them.
pub(super) const PLAIN_REASONING: &str = "reasoning_content";

pub(super) struct Gatherer {
    content: String,
    frames: Arc<Frames>,
}

struct Frames {
    format: ApiFormat,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Of the events' data.
    bytes: usize,
    has_frames: bool,
    calls: Vec<PartialCall>,
    /// Some OpenAI-compatible servers need their `reasoning_content` back, and the others refuse the key.
    reasoning: String,
    /// Anthropic's blocks or OpenRouter's `reasoning_details`, without which a call's result is refused.
    details: Vec<Value>,
    refusal: String,
    /// The text of the last frame, if genai takes its `"error": null` for an error.
    dropped: String,
    stop_reason: Option<String>,
    usage: Usage,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl Gatherer {
    pub(super) fn new(format: ApiFormat) -> Self {
        Self { content: String::new(), frames: Arc::new(Frames { format, seen: Mutex::default() }) }
    }

    pub(super) fn frame_sink(&self) -> Arc<dyn ChatFrameSink> {
        self.frames.clone()
    }

    pub(super) fn add(&mut self, delta: Delta<'_>, on_delta: &mut dyn FnMut(Delta<'_>)) -> Result<(), Error> {
        if let Delta::Text(text) = delta {
            self.content.push_str(text);
            self.frames.seen.lock().extend_block("text", text);
        }
        on_delta(delta);
        self.check_size()
    }

    pub(super) fn add_dropped(&mut self, on_delta: &mut dyn FnMut(Delta<'_>)) -> Result<(), Error> {
        let text = std::mem::take(&mut self.frames.seen.lock().dropped);
        if text.is_empty() { self.check_size() } else { self.add(Delta::Text(&text), on_delta) }
    }

    pub(super) fn check_size(&self) -> Result<(), Error> {
        let seen = self.frames.seen.lock();
        if seen.bytes > MOST_BYTES || seen.calls.len() > MOST_CALLS {
            return Err(Error::new(ErrorKind::Rejected, "the model's reply is over 128 MiB or 1,024 calls"));
        }
        Ok(())
    }

    /// Whether the answer had a body, but no event in it.
    pub(super) fn is_no_stream(&self) -> bool {
        let seen = self.frames.seen.lock();
        seen.has_frames && seen.bytes == 0
    }

    pub(super) fn finish(self, has_ended: bool, names: &WireNames<'_>) -> Result<Reply, Error> {
        let Seen { calls, reasoning, details, refusal, stop_reason, usage, .. } =
            std::mem::take(&mut *self.frames.seen.lock());
        if (!has_ended && stop_reason.is_none())
            || matches!(stop_reason.as_deref(), Some("error" | "insufficient_system_resource"))
        {
            return Err(Error::new(ErrorKind::Transient, "the model's reply was cut short"));
        }
        let finish = match stop_reason.map(StopReason::from) {
            _ if !refusal.is_empty() => Finish::Filtered,
            Some(StopReason::MaxTokens(_)) => Finish::Length,
            Some(StopReason::ContentFilter(_)) => Finish::Filtered,
            Some(StopReason::Other(reason)) if reason == "refusal" => Finish::Filtered,
            _ => Finish::Complete,
        };
        let plain = (!reasoning.is_empty()).then(|| json!({ "type": PLAIN_REASONING, "text": reasoning }));
        let thoughts = worth_keeping(details).into_iter().chain(plain).filter(|_| !calls.is_empty());
        Ok(Reply {
            content: self.content + &refusal,
            thoughts: thoughts.collect(),
            calls: calls.into_iter().map(|call| call.finish(names, finish)).collect(),
            finish,
            usage,
            ..Reply::default()
        })
    }
}

impl ChatFrameSink for Frames {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        let mut seen = self.seen.lock();
        seen.bytes += frame.data.len();
        seen.has_frames = true;
        let Some(frame) = (!is_only_text(frame.data)).then(|| frame.json()).flatten() else { return };
        match self.format {
            ApiFormat::OpenAi => seen.read_openai(&frame),
            ApiFormat::Anthropic => seen.read_anthropic(&frame),
        }
    }
}

/// Most frames hold a word of text and need no second parse. In doubt this says no.
fn is_only_text(frame: &str) -> bool {
    (frame.contains(r#""finish_reason":null"#) || frame.contains(r#""type":"text_delta""#))
        && !["tool_calls", "reasoning_", "_tokens", "cost", "error", r#""refusal":""#]
            .iter()
            .any(|key| frame.contains(key))
}

impl Seen {
    fn read_openai(&mut self, frame: &Value) {
        if let Some(usage) = frame.get("usage").filter(|usage| usage.is_object()) {
            self.usage = Usage {
                input_tokens: count(usage, "/prompt_tokens"),
                cache_read_tokens: count(usage, "/prompt_tokens_details/cached_tokens"),
                cache_write_tokens: count(usage, "/prompt_tokens_details/cache_write_tokens"),
                output_tokens: count(usage, "/completion_tokens"),
                cost: cost(usage),
            };
        }
        let Some(choice) = frame.get("choices").and_then(|choices| choices.get(0)) else { return };
        self.stop(text(choice, "finish_reason"));
        let Some(delta) = choice.get("delta") else { return };
        self.reasoning.push_str(text(delta, "reasoning_content"));
        self.refusal.push_str(text(delta, "refusal"));
        if frame.get("error").is_some() {
            text(delta, "content").clone_into(&mut self.dropped);
        }
        items(delta, "reasoning_details").for_each(|piece| self.add_detail(piece));
        for piece in items(delta, "tool_calls") {
            let function = piece.get("function").unwrap_or(piece);
            let call = self.call(piece.get("index"), text(piece, "id"), text(function, "name"));
            match function.get("arguments").zip(call) {
                Some((Value::String(piece), call)) => call.arguments.push_str(piece),
                Some((whole @ Value::Object(_), call)) => call.arguments = whole.to_string(),
                _ => {}
            }
        }
    }

    fn read_anthropic(&mut self, frame: &Value) {
        // `message_start` counts the input, and `message_delta` brings any of the counts up to date.
        if let Some(usage) = frame.get("message").unwrap_or(frame).get("usage") {
            let own = &mut self.usage;
            own.cache_read_tokens = count(usage, "/cache_read_input_tokens").max(own.cache_read_tokens);
            own.cache_write_tokens = count(usage, "/cache_creation_input_tokens").max(own.cache_write_tokens);
            let cached = own.cache_read_tokens.saturating_add(own.cache_write_tokens);
            own.input_tokens = count(usage, "/input_tokens").saturating_add(cached).max(own.input_tokens);
            own.output_tokens = count(usage, "/output_tokens").max(own.output_tokens);
            own.cost = cost(usage).or(own.cost);
        }
        match frame.get("content_block").map(|block| (text(block, "type"), block)) {
            Some(("tool_use", block)) => {
                self.call(frame.get("index"), text(block, "id"), text(block, "name"));
                self.details.push(json!({ "type": "tool_use" }));
            }
            Some(("text", _)) => self.details.push(json!({ "type": "text", "text": "" })),
            Some(("thinking" | "redacted_thinking", block)) => self.details.push(block.clone()),
            _ => {}
        }
        let Some(delta) = frame.get("delta") else { return };
        self.stop(text(delta, "stop_reason"));
        if let Some(key @ ("thinking" | "signature")) = text(delta, "type").strip_suffix("_delta") {
            self.extend_block(key, text(delta, key));
        }
        if text(delta, "type") == "input_json_delta"
            && let Some(call) = self.call(frame.get("index"), "", "")
        {
            call.arguments.push_str(text(delta, "partial_json"));
        }
    }

    /// Adds to a field of the block that Anthropic is streaming.
    fn extend_block(&mut self, key: &str, more: &str) {
        let kind = if key == "signature" { "thinking" } else { key };
        if let Some(Value::Object(block)) = self.details.last_mut().filter(|last| text(last, "type") == kind)
            && let Value::String(own) = block.entry(key).or_insert_with(|| "".into())
        {
            own.push_str(more);
        }
    }

    /// A block of reasoning comes in pieces of its text, and then its signature.
    fn add_detail(&mut self, piece: &Value) {
        let is_continued = |last: &&mut Value| {
            piece.get("data").is_none() && ["type", "index"].iter().all(|key| last.get(key) == piece.get(key))
        };
        let Some((Value::Object(last), Value::Object(piece))) =
            self.details.last_mut().filter(is_continued).zip(Some(piece))
        else {
            return self.details.push(piece.clone());
        };
        for (key, value) in piece {
            match (last.get_mut(key), value.as_str()) {
                (Some(Value::String(own)), Some(more)) if key == "text" || key == "summary" => {
                    own.push_str(more)
                }
                (Some(_), Some("")) => {}
                _ if value.is_null() => {}
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }

    fn stop(&mut self, reason: &str) {
        if !reason.is_empty() {
            self.stop_reason = Some(reason.to_owned());
        }
    }

    /// The call that a piece continues, or starts. Servers number calls from 0, from 1, all as 0, or not at all.
    fn call(&mut self, index: Option<&Value>, id: &str, name: &str) -> Option<&mut PartialCall> {
        let index = index.and_then(Value::as_u64);
        let continues = |call: &PartialCall| {
            let is_same = if id.is_empty() { index.is_some() } else { call.id == id };
            call.index == index && (name.is_empty() || call.name.is_empty() || is_same)
        };
        let place = self.calls.iter().rposition(continues).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, id: id.to_owned(), ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = self.calls.get_mut(place)?;
        if call.name.is_empty() {
            name.clone_into(&mut call.name);
        }
        Some(call)
    }
}

impl PartialCall {
    fn finish(self, names: &WireNames<'_>, finish: Finish) -> ToolCall {
        let input = match self.arguments.trim() {
            "" | "null" if finish == Finish::Complete => json!({}),
            written => serde_json::from_str(written).unwrap_or_else(|_| written.into()),
        };
        ToolCall { id: self.id, name: names.to_dotted(self.name), input }
    }
}

/// Anthropic wants its blocks back in their order. Text and calls need a place among the thoughts only if the model
/// went on thinking after one.
fn worth_keeping(mut details: Vec<Value>) -> Vec<Value> {
    let is_thought = |detail: &Value| !matches!(text(detail, "type"), "text" | "tool_use");
    if details.iter().skip_while(|detail| is_thought(detail)).any(is_thought) {
        details.retain(|detail| text(detail, "type") != "text" || !text(detail, "text").trim().is_empty());
    } else {
        details.retain(is_thought);
    }
    details
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn items<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    object.get(key).and_then(Value::as_array).into_iter().flatten()
}

fn count(usage: &Value, pointer: &str) -> u64 {
    usage.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}

/// OpenRouter and the gateways that follow it say what a reply cost.
fn cost(usage: &Value) -> Option<f64> {
    usage.get("cost")?.as_f64().filter(|cost| *cost >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(pieces: Value) -> Vec<(String, String)> {
        let mut seen = Seen::default();
        for piece in pieces.as_array().unwrap() {
            seen.read_openai(&json!({ "choices": [{ "delta": { "tool_calls": [piece] } }] }));
        }
        seen.calls.into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn pieces_of_reasoning_are_joined_and_keep_their_signature() {
        let mut seen = Seen::default();
        let pieces = [
            json!({ "type": "reasoning.text", "index": 0, "text": "Rye ", "signature": "" }),
            json!({ "type": "reasoning.text", "index": 0, "text": "sells." }),
            json!({ "type": "reasoning.text", "index": 0, "text": null, "signature": "abc" }),
            json!({ "type": "reasoning.encrypted", "index": 0, "data": "xyz" }),
        ];
        pieces.iter().for_each(|piece| {
            seen.read_openai(&json!({ "choices": [{ "delta": { "reasoning_details": [piece] } }] }))
        });
        let joined =
            json!({ "type": "reasoning.text", "index": 0, "text": "Rye sells.", "signature": "abc" });
        assert_eq!(seen.details, [joined, pieces[3].clone()]);
    }

    #[test]
    fn each_call_is_gathered_once_however_a_server_numbers_them() {
        let expected = [("a".to_owned(), r#"{"x":1}"#.to_owned()), ("b".to_owned(), "{}".to_owned())];
        let start = |index: Value, name: &str, arguments: &str| json!({ "index": index, "id": name, "function": { "name": name, "arguments": arguments } });
        let more = |index: Value| json!({ "index": index, "function": { "arguments": ":1}" } });
        for (first, second) in [
            (json!(0), json!(1)),
            (json!(1), json!(u32::MAX)),
            (json!(0), json!(0)),
            (json!(null), json!(null)),
        ] {
            let pieces = json!([start(first.clone(), "a", r#"{"x""#), more(first), start(second, "b", "{}")]);
            assert_eq!(calls(pieces), expected);
        }
        let interleaved =
            json!([start(json!(0), "a", r#"{"x""#), start(json!(1), "b", "{}"), more(json!(0))]);
        assert_eq!(calls(interleaved), expected);
    }
}
