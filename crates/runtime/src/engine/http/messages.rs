//! A thread as each format's `messages`.
//!
//! genai is given them as JSON. From its own types it would move a reply's thinking blocks to the front, which
//! Anthropic refuses, and would build the whole thread three times.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::names::{WireNames, legal};
use super::response::PLAIN_REASONING;
use crate::engine::{Reply, Request, ToolCall};
use crate::thread::{Message, ToolResult};

/// Anthropic refuses an empty message.
const NO_REPLY: &str = "(no reply)";

/// Unlike `json!`, this moves its values.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

fn said(role: &str, content: impl Into<Value>) -> Value {
    object([("role", role.into()), ("content", content.into())])
}

/// What one side says before another speaks. Many local models' templates refuse two prompts in a row.
enum Turn<'a> {
    Prompt(String),
    Reply(&'a Reply),
    Results(Vec<&'a ToolResult>),
}

fn turns<'a>(messages: &[&'a Message]) -> Vec<Turn<'a>> {
    let mut turns = Vec::with_capacity(messages.len());
    for message in messages {
        match (message, turns.last_mut()) {
            (Message::User { content }, Some(Turn::Prompt(text))) => text.extend(["\n\n", content]),
            (Message::User { content }, _) => turns.push(Turn::Prompt(content.clone())),
            (Message::Assistant(reply), _) => turns.push(Turn::Reply(reply)),
            (Message::Tool(result), Some(Turn::Results(results))) => results.push(result),
            (Message::Tool(result), _) => turns.push(Turn::Results(vec![result])),
        }
    }
    turns
}

pub(super) fn openai(system: Option<&str>, request: &Request<'_>, names: &WireNames<'_>) -> Vec<Value> {
    let result = |result: &ToolResult| {
        object([
            ("role", "tool".into()),
            ("content", told(result)),
            ("tool_call_id", result.id.clone().into()),
        ])
    };
    let mut messages = Vec::with_capacity(request.messages.len() + 1);
    messages.extend(system.map(|system| said("system", system)));
    for turn in turns(request.messages) {
        match turn {
            Turn::Prompt(text) => messages.push(said("user", text)),
            Turn::Reply(reply) => messages.push(openai_reply(reply, request.model, names)),
            Turn::Results(results) => messages.extend(results.into_iter().map(result)),
        }
    }
    messages
}

fn openai_reply(reply: &Reply, model: &str, names: &WireNames<'_>) -> Value {
    let call = |call: &ToolCall| {
        let function = object([
            ("name", names.to_wire(&call.name).into()),
            ("arguments", input(call).to_string().into()),
        ]);
        object([("type", "function".into()), ("id", call.id.clone().into()), ("function", function)])
    };
    let mut message = said("assistant", text(reply).unwrap_or_default());
    let mut add = |key: &str, value| message.as_object_mut().map(|own| own.insert(key.to_owned(), value));
    if !reply.calls.is_empty() {
        add("tool_calls", reply.calls.iter().map(call).collect());
    }
    let mut details = Vec::new();
    for (kind, thought) in thoughts(reply, model) {
        match thought.get("text") {
            Some(text) if kind == PLAIN_REASONING => drop(add(PLAIN_REASONING, text.clone())),
            _ if kind.starts_with("reasoning.") => details.push(thought.clone()),
            _ => {}
        }
    }
    if !details.is_empty() {
        add("reasoning_details", details.into());
    }
    message
}

pub(super) fn anthropic(request: &Request<'_>, names: &WireNames<'_>) -> Vec<Value> {
    let result = |result: &ToolResult| {
        object([
            ("type", "tool_result".into()),
            // The id may be another provider's, from earlier in the thread.
            ("tool_use_id", legal(&result.id).into()),
            ("content", told(result)),
            ("is_error", result.failed.into()),
        ])
    };
    let message = |turn| match turn {
        Turn::Prompt(text) => said("user", text),
        Turn::Reply(reply) if reply.calls.is_empty() => said("assistant", text(reply)),
        Turn::Reply(reply) => said("assistant", anthropic_blocks(reply, request.model, names)),
        Turn::Results(results) => said("user", results.into_iter().map(result).collect::<Value>()),
    };
    let mut messages: Vec<_> = turns(request.messages).into_iter().map(message).collect();
    if let Some(content) = messages.last_mut().and_then(|last| last.get_mut("content")) {
        mark_for_cache(content);
    }
    messages
}

/// The blocks in the order that the model gave them. Text and calls that have no place among its thoughts come last.
fn anthropic_blocks(reply: &Reply, model: &str, names: &WireNames<'_>) -> Vec<Value> {
    let mut calls = reply.calls.iter().map(|call| {
        object([
            ("type", "tool_use".into()),
            ("id", legal(&call.id).into()),
            ("name", names.to_wire(&call.name).into()),
            ("input", input(call).into_owned()),
        ])
    });
    let (mut blocks, mut unplaced) = (Vec::new(), text(reply));
    for (kind, thought) in thoughts(reply, model) {
        match kind {
            "thinking" | "redacted_thinking" => blocks.push(thought.clone()),
            "text" => {
                unplaced = None;
                blocks.push(thought.clone());
            }
            "tool_use" => blocks.extend(calls.next()),
            _ => {}
        }
    }
    blocks.extend(unplaced.map(|text| text_block(text.into())).into_iter().chain(calls));
    blocks
}

/// Anthropic caches only what is marked, and the next turn's request starts with all of this one.
fn mark_for_cache(content: &mut Value) {
    if content.is_string() {
        *content = Value::Array(vec![text_block(content.take())]);
    }
    if let Some(Value::Object(last)) = content.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        last.insert("cache_control".to_owned(), json!({ "type": "ephemeral" }));
    }
}

fn text_block(text: Value) -> Value {
    object([("type", "text".into()), ("text", text)])
}

fn text(reply: &Reply) -> Option<&str> {
    let own = Some(reply.content.as_str()).filter(|text| !text.trim().is_empty());
    own.or(reply.calls.is_empty().then_some(NO_REPLY))
}

/// Each with its type. They go back only to the model that gave them.
fn thoughts<'a>(reply: &'a Reply, model: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let own = reply.thoughts.iter().filter(move |_| reply.model == model);
    own.filter_map(|thought| Some((thought.get("type")?.as_str()?, thought)))
}

/// A server refuses a history with malformed arguments. The call's result quotes them.
fn input(call: &ToolCall) -> Cow<'_, Value> {
    if call.input.is_object() { Cow::Borrowed(&call.input) } else { Cow::Owned(json!({})) }
}

fn told(result: &ToolResult) -> Value {
    let mark = if result.failed { "Error: " } else { "" };
    let content = if result.content.is_empty() { "(no output)" } else { &result.content };
    [mark, content].concat().into()
}
