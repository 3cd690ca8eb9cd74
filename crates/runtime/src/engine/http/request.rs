//! Our request as genai's.

use bailiwick_capsule::Tool;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, ReasoningEffort, ToolResponse,
};
use serde_json::{Value, json};

use super::names::{WireNames, legal};
use super::response::PLAIN_REASONING;
use crate::engine::{ApiFormat, Effort, Reply, Request};
use crate::thread::Message;

pub(super) fn options(request: &Request<'_>) -> ChatOptions {
    let effort = request.effort.map(|effort| match effort {
        Effort::None => ReasoningEffort::Zero,
        Effort::Minimal => ReasoningEffort::Minimal,
        Effort::Low => ReasoningEffort::Low,
        Effort::Medium => ReasoningEffort::Medium,
        Effort::High => ReasoningEffort::High,
        Effort::XHigh => ReasoningEffort::XHigh,
        Effort::Max => ReasoningEffort::Max,
    });
    let options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_reasoning_content(true)
        .with_extra_body(json!({ "model": request.model }));
    effort.into_iter().fold(options, ChatOptions::with_reasoning_effort)
}

pub(super) fn chat(request: &Request<'_>, format: ApiFormat, names: &WireNames<'_>) -> ChatRequest {
    let writer = Writer { model: request.model, format, names };
    let system = Some(request.system).filter(|system| !system.trim().is_empty()).map(ChatMessage::system);
    // Many local models' templates refuse two messages of one role in a row.
    let turns =
        request.messages.chunk_by(|one, next| std::mem::discriminant(*one) == std::mem::discriminant(*next));
    let mut messages: Vec<_> = system.into_iter().chain(turns.map(|turn| writer.turn(turn))).collect();
    if format == ApiFormat::Anthropic {
        // Anthropic caches only what is marked, and the next turn's request starts with all of this one.
        let last = messages.pop().map(|last| last.with_options(CacheControl::Ephemeral));
        messages.extend(last);
    }
    let chat = ChatRequest::from_messages(messages);
    if request.tools.is_empty() {
        chat
    } else {
        chat.with_tools(request.tools.iter().map(|tool| writer.tool(tool)))
    }
}

struct Writer<'a> {
    model: &'a str,
    format: ApiFormat,
    names: &'a WireNames<'a>,
}

impl Writer<'_> {
    /// Messages of one role, as one.
    fn turn(&self, messages: &[&Message]) -> ChatMessage {
        let mut parts = Vec::with_capacity(messages.len());
        for message in messages {
            match message {
                Message::User { content } => parts.push(ContentPart::Text(content.clone())),
                Message::Assistant(reply) => self.reply(reply, &mut parts),
                Message::Tool(result) => {
                    let mark = if result.failed { "Error: " } else { "" };
                    let content = if result.content.is_empty() { "(no output)" } else { &result.content };
                    let response = ToolResponse::new(self.id(&result.id), [mark, content].concat());
                    parts.push(ContentPart::ToolResponse(response));
                }
            }
        }
        match messages.first() {
            Some(Message::Assistant(_)) => ChatMessage::assistant(parts),
            Some(Message::Tool(_)) => ChatMessage::tool(parts),
            _ => ChatMessage::user(parts),
        }
    }

    fn reply(&self, reply: &Reply, parts: &mut Vec<ContentPart>) {
        let thoughts = reply.thoughts.iter().filter(|_| reply.model == self.model);
        parts.extend(thoughts.map(|thought| {
            match ["type", "text"].map(|key| thought.get(key).and_then(Value::as_str)) {
                [Some(PLAIN_REASONING), Some(text)] => ContentPart::ReasoningContent(text.to_owned()),
                _ => ContentPart::from_custom(thought.clone(), None),
            }
        }));
        if !reply.content.trim().is_empty() {
            parts.push(ContentPart::Text(reply.content.clone()));
        } else if reply.calls.is_empty() {
            // Anthropic refuses an empty message.
            parts.push(ContentPart::Text("(no reply)".to_owned()));
        }
        parts.extend(reply.calls.iter().map(|call| {
            ContentPart::ToolCall(chat::ToolCall {
                call_id: self.id(&call.id),
                fn_name: self.names.to_wire(&call.name).into_owned(),
                // A server refuses a history with malformed arguments. The call's result quotes them.
                fn_arguments: if call.input.is_object() { call.input.clone() } else { json!({}) },
                thought_signatures: None,
            })
        }));
    }

    /// The id may be another provider's, from earlier in the thread.
    fn id(&self, id: &str) -> String {
        if self.format == ApiFormat::Anthropic { legal(id) } else { id.to_owned() }
    }

    fn tool(&self, tool: &Tool) -> chat::Tool {
        let mut schema = tool.input_schema().as_object().cloned().unwrap_or_default();
        schema.insert("type".to_owned(), "object".into());
        schema.entry("properties").or_insert_with(|| json!({}));
        let description = Some(tool.description()).filter(|text| !text.is_empty()).unwrap_or(tool.name());
        chat::Tool::new(self.names.to_wire(tool.name()).into_owned())
            .with_description(description)
            .with_schema(Value::Object(schema))
    }
}
