//! The engine for OpenAI-compatible and Anthropic endpoints, on genai.

mod endpoint;
mod failure;
mod messages;
mod names;
mod request;
mod response;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bailiwick_capsule::Redactor;
use futures_util::StreamExt;
use genai::chat::ChatStreamEvent;
use serde_json::Value;
use tokio::runtime::Handle;
use tracing::Dispatch;

use self::endpoint::Endpoint;
use self::names::WireNames;
use self::response::Gatherer;
use super::provider::TIERS;
use super::{Delta, Engine, Error, ErrorKind, Provider, Reply, Request};
use crate::text::abridge;
use crate::{Cancel, reactor};

const LONGEST_MESSAGE: usize = 1500;

/// Streams replies from a [`Provider`]. It follows no redirect, so the key goes to the provider's URL alone.
pub struct HttpEngine {
    endpoint: Endpoint,
    reactor: &'static Handle,
    redactor: Redactor,
    models: BTreeMap<String, String>,
    only: Option<String>,
    context_window: Option<u64>,
    patience: Duration,
}

impl HttpEngine {
    /// Checks the provider's settings. Nothing is sent.
    pub fn new(provider: Provider) -> Result<Self, Error> {
        let redactor = endpoint::redactor(&provider);
        Ok(Self {
            endpoint: Endpoint::new(&provider).map_err(|error| error.reworded(|text| redactor.text(text)))?,
            reactor: reactor::handle()
                .map_err(|error| Error::setup(format!("cannot start a thread: {error}")))?,
            redactor,
            models: provider.models,
            only: None,
            context_window: provider.context_window,
            patience: provider.patience,
        })
    }

    /// Makes every name stand for this one.
    pub(super) fn only(self, only: Option<String>) -> Self {
        Self { only, ..self }
    }

    fn stream(&self, request: &Request<'_>, on_delta: &mut dyn FnMut(Delta<'_>)) -> Result<Reply, Error> {
        let (format, names) = (self.endpoint.format, WireNames::new(request.tools));
        let mut gatherer = Gatherer::new(format);
        let (chat, options) = request::write(request, format, &names);
        let options = options
            .with_stream_header_timeout(self.patience)
            .with_stream_read_timeout(self.patience)
            .with_raw_frame_sink_arc(gatherer.frame_sink());
        let opening =
            self.endpoint.client.exec_chat_stream(self.endpoint.target(request.model), chat, Some(&options));
        let failed = |error| failure::classify(&error, &self.endpoint.origin);

        let mut stream = self.wait(request.cancel, opening)?.map_err(failed)?.stream;
        let has_ended = loop {
            match self.wait(request.cancel, stream.next())?.transpose() {
                Ok(Some(ChatStreamEvent::Chunk(chunk))) => {
                    gatherer.add(Delta::Text(&chunk.content), on_delta)?
                }
                Ok(Some(ChatStreamEvent::ReasoningChunk(chunk))) => {
                    gatherer.add(Delta::Reasoning(&chunk.content), on_delta)?;
                }
                Ok(Some(ChatStreamEvent::End(_))) => break true,
                Ok(Some(_)) => gatherer.check_size()?,
                Ok(None) => break false,
                Err(genai::Error::ChatResponse { body, .. }) if body.is_null() => {
                    gatherer.add_dropped(on_delta)?
                }
                Err(error) => return Err(failed(error)),
            }
        };
        if gatherer.is_no_stream() {
            return Err(failure::of_whole_answer(self.probe(request, &names)?, &self.endpoint.origin));
        }
        gatherer.finish(has_ended, &names)
    }

    /// genai discards a body that is no stream, such as an error that a gateway sends with status 200. This asks
    /// again, for one token and no stream, and gives the body.
    fn probe(&self, request: &Request<'_>, names: &WireNames<'_>) -> Result<Option<Value>, Error> {
        let (chat, options) =
            request::write(&Request { effort: None, ..*request }, self.endpoint.format, names);
        let options = options.with_max_tokens(1).with_capture_raw_body(true);
        let asking =
            self.endpoint.client.exec_chat(self.endpoint.target(request.model), chat, Some(&options));
        let answer =
            self.wait(request.cancel, async { tokio::time::timeout(self.patience, asking).await })?;
        Ok(answer.ok().and_then(failure::body_of))
    }

    fn wait<T>(&self, cancel: &Cancel, future: impl Future<Output = T>) -> Result<T, Error> {
        // genai logs the bodies of errors, in which a provider may repeat the key.
        let unlogged = || reactor::block_on(self.reactor, cancel, future);
        tracing::dispatcher::with_default(&Dispatch::none(), unlogged)
            .ok_or_else(|| Error::new(ErrorKind::Cancelled, "the request was cancelled"))
    }
}

impl Engine for HttpEngine {
    fn complete(&self, request: &Request<'_>, on_delta: &mut dyn FnMut(Delta<'_>)) -> Result<Reply, Error> {
        let tidy = |message| abridge(self.redact(message), LONGEST_MESSAGE);
        self.stream(request, on_delta).map_err(|error| error.reworded(tidy))
    }

    fn model(&self, name: &str) -> Result<String, Error> {
        let name = self.only.as_deref().unwrap_or(name);
        match self.models.get(name) {
            Some(id) => Ok(id.clone()),
            None if !TIERS.contains(&name) => Ok(name.to_owned()),
            None => self.models.get("default").cloned().ok_or_else(|| {
                Error::setup(format!(
                    "no model is named for `{name}`: set BAILIWICK_MODEL, or give the provider \
                     `models: {{ default: MODEL }}`"
                ))
            }),
        }
    }

    fn context_window(&self, _model: &str) -> Option<u64> {
        self.context_window
    }

    fn redact(&self, text: String) -> String {
        self.redactor.text(text)
    }
}

impl fmt::Debug for HttpEngine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HttpEngine").field("models", &self.models).finish_non_exhaustive()
    }
}
