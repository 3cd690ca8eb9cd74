//! Models: the [`Engine`] trait, and [`HttpEngine`] for OpenAI-compatible and Anthropic endpoints.

mod choice;
mod error;
mod http;
mod provider;
mod written;

use std::ops::AddAssign;
use std::str::FromStr;

use bailiwick_capsule::Tool;
pub use bailiwick_manifest::ApiFormat;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::choice::Choice;
pub use self::error::{Error, ErrorKind};
pub use self::http::HttpEngine;
pub use self::provider::Provider;
pub(crate) use self::provider::Service;
pub(crate) use self::written::secrets_for;
use crate::Cancel;
use crate::thread::Message;

/// Gets one reply from a model. The loop does the retrying, and fits the thread to the context window.
pub trait Engine: Send + Sync + 'static {
    /// Sends one request, and passes the reply's text to `on_delta` as it arrives.
    fn complete(&self, request: &Request<'_>, on_delta: &mut dyn FnMut(Delta<'_>)) -> Result<Reply, Error>;

    /// The id of the model that a name stands for. The name is `fast`, `default`, `max` or an id.
    fn model(&self, name: &str) -> Result<String, Error> {
        Ok(name.to_owned())
    }

    /// How many tokens the model takes, if that is known. Otherwise the loop learns it from
    /// [`ErrorKind::Overflow`].
    fn context_window(&self, _model: &str) -> Option<u64> {
        None
    }

    /// The text without the engine's key. Prompts and tools' results pass through this before they are stored.
    fn redact(&self, text: String) -> String {
        text
    }
}

/// What a model is asked.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The model's id.
    pub model: &'a str,
    /// The system prompt, which may be empty.
    pub system: &'a str,
    /// The part of the thread that fits. It starts with a user's message, and each call in it has its result.
    pub messages: &'a [&'a Message],
    /// What the model may call, under their dotted names.
    pub tools: &'a [Tool],
    /// How hard it should think.
    pub effort: Option<Effort>,
    /// Ends the request with [`ErrorKind::Cancelled`].
    pub cancel: &'a Cancel,
}

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delta<'a> {
    /// Of its text.
    Text(&'a str),
    /// Of its reasoning.
    Reasoning(&'a str),
}

/// A model's whole reply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// Its text.
    pub content: String,
    /// The tools that it calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Reasoning that the same model wants back with the calls' results, in a form that is the engine's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thoughts: Vec<Value>,
    /// Why it ended.
    pub finish: Finish,
    /// The id of the model that was asked. The loop fills it in.
    pub model: String,
    /// How many of the thread's messages the model was not sent. The loop fills it in.
    #[serde(skip_serializing_if = "is_zero")]
    pub left_out: usize,
    /// What it used.
    pub usage: Usage,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A model's call of a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs it with its result. The loop replaces one that is empty or repeated.
    pub id: String,
    /// The tool's dotted name.
    pub name: String,
    /// An object; or, where the model wrote something that is not JSON, that text.
    pub input: Value,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    #[default]
    Complete,
    /// It reached a limit on tokens, so the reply is cut off.
    Length,
    /// The model or its provider declined to go on.
    Filtered,
}

/// Tokens and money, as the provider reports them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All of the request's tokens, cached or not.
    pub input_tokens: u64,
    /// Those of them that were read from the provider's cache.
    pub cache_read_tokens: u64,
    /// Those of them that were written to it.
    pub cache_write_tokens: u64,
    /// The reply's tokens, reasoning included.
    pub output_tokens: u64,
    /// In US dollars, if the provider says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost: self.cost.into_iter().chain(other.cost).reduce(|sum, cost| sum + cost),
        };
    }
}

/// How hard a model thinks. Not every model has every level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names are the levels")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl FromStr for Effort {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        Ok(match word.trim().to_lowercase().as_str() {
            "none" => Self::None,
            "minimal" => Self::Minimal,
            "low" => Self::Low,
            "medium" => Self::Medium,
            "high" => Self::High,
            "xhigh" => Self::XHigh,
            "max" => Self::Max,
            _ => {
                let levels = "none, minimal, low, medium, high, xhigh or max";
                return Err(Error::setup(format!("`{word}` is not a level of effort: use {levels}")));
            }
        })
    }
}
