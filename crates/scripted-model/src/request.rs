//! What the server was asked, the same for both formats.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};
use std::sync::OnceLock;

use serde_json::Value;

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Chat completions.
    OpenAi,
    /// Messages.
    Anthropic,
}

/// A part of a request's conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Message {
    System(String),
    User(String),
    Assistant(String),
    Call { id: String, name: String, input: Value },
    Result { id: String, content: String },
}

/// One HTTP request.
#[derive(Debug, Clone)]
pub struct Request {
    /// With its query.
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body as it was sent.
    pub raw: String,
    body: OnceLock<Value>,
}

impl Request {
    pub(crate) fn read(reader: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut lines = reader.lines();
        let Some(first) = lines.next().transpose()? else { return Ok(None) };
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers: BTreeMap<_, _> = lines.map_while(|line| header(line.ok()?)).collect();
        let mut raw =
            vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut raw)?;
        let path = first.split(' ').nth(1).unwrap_or_default().to_owned();
        Ok(Some(Self {
            path,
            headers,
            raw: String::from_utf8(raw).map_err(io::Error::other)?,
            body: OnceLock::new(),
        }))
    }

    /// The format that its path asks for.
    pub fn format(&self) -> Format {
        if self.path.contains("/messages") { Format::Anthropic } else { Format::OpenAi }
    }

    /// The body.
    pub fn body(&self) -> &Value {
        self.body.get_or_init(|| serde_json::from_str(&self.raw).unwrap_or_default())
    }

    /// The model's id.
    pub fn model(&self) -> String {
        text(&self.body()["model"])
    }

    /// The names of the tools on offer, as they are on the wire.
    pub fn tools(&self) -> Vec<String> {
        items(&self.body()["tools"]).map(|tool| text(&tool.get("function").unwrap_or(tool)["name"])).collect()
    }

    /// The system prompt.
    pub fn system(&self) -> String {
        let system = |message| if let Message::System(text) = message { Some(text) } else { None };
        self.messages().into_iter().find_map(system).unwrap_or_default()
    }

    /// What the user said last.
    pub fn prompt(&self) -> String {
        let user = |message| if let Message::User(text) = message { Some(text) } else { None };
        self.messages().into_iter().rev().find_map(user).unwrap_or_default()
    }

    /// The results that the conversation ends with, in order.
    pub fn results(&self) -> Vec<String> {
        let result =
            |message| if let Message::Result { content, .. } = message { Some(content) } else { None };
        let mut results: Vec<_> = self.messages().into_iter().rev().map_while(result).collect();
        results.reverse();
        results
    }

    /// The whole conversation.
    pub fn messages(&self) -> Vec<Message> {
        let mut all: Vec<_> = self.body().get("system").map(text).map(Message::System).into_iter().collect();
        for message in items(&self.body()["messages"]) {
            let said = Some(text(&message["content"])).filter(|said| !said.is_empty());
            all.extend(said.map(|said| match message["role"].as_str() {
                Some("system") => Message::System(said),
                Some("assistant") => Message::Assistant(said),
                Some("tool") => Message::Result { id: text(&message["tool_call_id"]), content: said },
                _ => Message::User(said),
            }));
            all.extend(
                items(&message["content"]).chain(items(&message["tool_calls"])).filter_map(call_or_result),
            );
        }
        all
    }

    /// Why a real service would refuse it.
    pub(crate) fn fault(&self) -> Option<String> {
        let is_legal = |name: &str| {
            (1..=64).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        if let Some(name) = self.tools().into_iter().find(|name| !is_legal(name)) {
            return Some(format!("the tool name `{name}` is not legal"));
        }
        let messages = self.messages();
        if !matches!(
            messages.iter().find(|message| !matches!(message, Message::System(_))),
            Some(Message::User(_))
        ) {
            return Some("the first message must be the user's".to_owned());
        }
        let mut open = BTreeSet::new();
        let is_sound = |message: &Message| match message {
            Message::Call { id, name, input } => {
                is_legal(name) && input.is_object() && open.insert(id.clone())
            }
            Message::Result { id, .. } => open.remove(id),
            _ => open.is_empty(),
        };
        let is_paired = messages.iter().all(is_sound) && open.is_empty();
        (!is_paired).then(|| "each call must be well formed, and be followed by its one result".to_owned())
    }
}

fn call_or_result(part: &Value) -> Option<Message> {
    let id = text(&part["id"]);
    match part["type"].as_str()? {
        "tool_use" => Some(Message::Call { id, name: text(&part["name"]), input: part["input"].clone() }),
        "tool_result" => {
            Some(Message::Result { id: text(&part["tool_use_id"]), content: text(&part["content"]) })
        }
        "function" => {
            let function = &part["function"];
            let input = serde_json::from_str(&text(&function["arguments"])).unwrap_or_default();
            Some(Message::Call { id, name: text(&function["name"]), input })
        }
        _ => None,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string, or the text of a list of blocks.
fn text(content: &Value) -> String {
    let blocks =
        || items(content).filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n\n");
    content.as_str().map_or_else(blocks, str::to_owned)
}
