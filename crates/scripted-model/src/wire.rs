//! A reply as the bytes of an HTTP response.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::reply::Ending;
use crate::{Format, Reply};

/// Characters in each piece of a stream, unless that would make over a thousand.
const PIECE: usize = 8;

pub(crate) fn response(reply: &Reply, format: Format) -> String {
    let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let failure = match (&reply.ending, format) {
        (Ending::Status(status, message), _) => Some((*status, message.as_str())),
        (Ending::Overflow, Format::OpenAi) => {
            Some((400, "This model's maximum context length is 8192 tokens."))
        }
        (Ending::Overflow, Format::Anthropic) => {
            Some((400, "prompt is too long: 9000 tokens > 8192 maximum"))
        }
        _ => None,
    };
    if let Some((status, message)) = failure {
        let body = error(status, message).to_string();
        let length = body.len();
        return format!(
            "HTTP/1.1 {status} No\r\n{headers}content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        );
    }
    let (mut events, last) = match format {
        Format::OpenAi => openai(reply),
        Format::Anthropic => anthropic(reply),
    };
    match &reply.ending {
        Ending::Exactly(own) => events.clone_from(own),
        Ending::Whole | Ending::Length => events.extend(last),
        Ending::Overloaded => events.push(error(529, "Overloaded")),
        _ => {}
    }
    let frame = |event: Value| match (format, &event) {
        (Format::Anthropic, _) => {
            format!(
                "event: {}\ndata: {event}\n\n",
                event.get("type").and_then(Value::as_str).unwrap_or_default()
            )
        }
        (Format::OpenAi, Value::String(word)) => format!("data: {word}\n\n"),
        (Format::OpenAi, _) => format!("data: {event}\n\n"),
    };
    let chunks: String =
        events.into_iter().map(frame).map(|frame| format!("{:x}\r\n{frame}\r\n", frame.len())).collect();
    let end = if matches!(reply.ending, Ending::Cut | Ending::Stall) { "" } else { "0\r\n\r\n" };
    format!(
        "HTTP/1.1 200 OK\r\n{headers}content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n{chunks}{end}"
    )
}

fn error(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message } })
}

/// The events of the content, and those that end the stream.
fn openai(reply: &Reply) -> (Vec<Value>, Vec<Value>) {
    let chunk = |delta: Value, finish: Option<&str>| json!({ "object": "chat.completion.chunk", "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
    let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
    deltas.extend(pieces(&reply.reasoning).map(|piece| json!({ "reasoning_content": piece })));
    deltas.extend(pieces(&reply.text).map(|piece| json!({ "content": piece })));
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let start = json!({ "index": index, "id": call_id(), "type": "function", "function": { "name": name, "arguments": "" } });
        let rest =
            pieces(arguments).map(|piece| json!({ "index": index, "function": { "arguments": piece } }));
        deltas.extend([start].into_iter().chain(rest).map(|call| json!({ "tool_calls": [call] })));
    }
    let (input, output) = tokens(reply);
    let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "cost": reply.cost });
    let finish = chunk(json!({}), Some(stop_reason(reply, ["stop", "tool_calls", "length"])));
    let last = vec![finish, json!({ "choices": [], "usage": usage }), "[DONE]".into()];
    (deltas.into_iter().map(|delta| chunk(delta, None)).collect(), last)
}

/// Each block as it starts, and its deltas.
fn blocks(reply: &Reply) -> Vec<(Value, Vec<Value>)> {
    if let Some(own) = &reply.blocks {
        return own.iter().cloned().map(streamed).collect();
    }
    let mut whole = Vec::new();
    if !reply.reasoning.is_empty() {
        whole.push(json!({ "type": "thinking", "thinking": reply.reasoning, "signature": "signed" }));
        whole.push(json!({ "type": "redacted_thinking", "data": "sealed" }));
    }
    if !reply.text.is_empty() {
        whole.push(json!({ "type": "text", "text": reply.text }));
    }
    for (name, arguments) in &reply.calls {
        whole.push(json!({ "type": "tool_use", "id": call_id(), "name": name, "input": arguments }));
    }
    whole.into_iter().map(streamed).collect()
}

/// Moves a block's content into deltas. An `input` that is a string is streamed as it is written.
fn streamed(mut block: Value) -> (Value, Vec<Value>) {
    let fields = [
        ("thinking", json!(""), "thinking_delta", "thinking"),
        ("signature", json!(""), "signature_delta", "signature"),
        ("text", json!(""), "text_delta", "text"),
        ("input", json!({}), "input_json_delta", "partial_json"),
    ];
    let mut deltas = Vec::new();
    for (field, empty, kind, key) in fields {
        let Some(whole) = block.get_mut(field).map(|value| std::mem::replace(value, empty)) else { continue };
        let text = whole.as_str().map_or_else(|| whole.to_string(), str::to_owned);
        deltas.extend(pieces(&text).map(|piece| json!({ "type": kind, key: piece })));
    }
    (block, deltas)
}

fn anthropic(reply: &Reply) -> (Vec<Value>, Vec<Value>) {
    let (input, output) = tokens(reply);
    let message =
        json!({ "role": "assistant", "content": [], "usage": { "input_tokens": input, "output_tokens": 0 } });
    let mut events = vec![json!({ "type": "message_start", "message": message }), json!({ "type": "ping" })];
    for (index, (start, deltas)) in blocks(reply).into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.extend(
            deltas
                .into_iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let delta = json!({ "stop_reason": stop_reason(reply, ["end_turn", "tool_use", "max_tokens"]) });
    let finish = json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": output, "cost": reply.cost } });
    (events, vec![finish, json!({ "type": "message_stop" })])
}

fn stop_reason<'a>(reply: &Reply, [done, calls, length]: [&'a str; 3]) -> &'a str {
    match reply.ending {
        Ending::Length => length,
        _ if reply.calls.is_empty() => done,
        _ => calls,
    }
}

fn tokens(reply: &Reply) -> (u64, u64) {
    reply.tokens.unwrap_or((10, 5))
}

fn call_id() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    format!("call_{}", LAST.fetch_add(1, Ordering::Relaxed))
}

fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let length = PIECE.max(text.len() / 1000);
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.char_indices().nth(length).map_or(text.len(), |(place, _)| place));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
