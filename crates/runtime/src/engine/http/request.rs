//! Our request as genai's, which adds what each model needs: its limit on tokens, and its way to set the effort.

use bailiwick_capsule::Tool;
use genai::chat::{self, ChatOptions, ChatRequest, ReasoningEffort};
use serde_json::{Value, json};

use super::messages::{self, object};
use super::names::WireNames;
use crate::engine::{ApiFormat, Effort, Request};

pub(super) fn write(
    request: &Request<'_>,
    format: ApiFormat,
    names: &WireNames<'_>,
) -> (ChatRequest, ChatOptions) {
    let system = Some(request.system).filter(|system| !system.trim().is_empty());
    let mut chat = ChatRequest::default();
    let messages = match format {
        ApiFormat::OpenAi => messages::openai(system, request, names),
        ApiFormat::Anthropic => {
            chat.system = system.map(str::to_owned);
            messages::anthropic(request, names)
        }
    };
    if !request.tools.is_empty() {
        chat.tools = Some(request.tools.iter().map(|own| tool(own, names)).collect());
    }
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_reasoning_content(true)
        .with_extra_body(object([("model", request.model.into()), ("messages", messages.into())]));
    options.reasoning_effort = request.effort.map(effort);
    (chat, options)
}

fn effort(effort: Effort) -> ReasoningEffort {
    match effort {
        Effort::None => ReasoningEffort::Zero,
        Effort::Minimal => ReasoningEffort::Minimal,
        Effort::Low => ReasoningEffort::Low,
        Effort::Medium => ReasoningEffort::Medium,
        Effort::High => ReasoningEffort::High,
        Effort::XHigh => ReasoningEffort::XHigh,
        Effort::Max => ReasoningEffort::Max,
    }
}

fn tool(tool: &Tool, names: &WireNames<'_>) -> chat::Tool {
    let mut schema = tool.input_schema().as_object().cloned().unwrap_or_default();
    schema.insert("type".to_owned(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    let description = Some(tool.description()).filter(|text| !text.is_empty()).unwrap_or(tool.name());
    chat::Tool::new(names.to_wire(tool.name()).into_owned())
        .with_description(description)
        .with_schema(Value::Object(schema))
}
