//! A server at a URL, over MCP's streamable HTTP transport.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bailiwick_capsule::{BoxError, wire};
use bailiwick_policy::Approvals;
use bailiwick_sandbox::Sandbox;
use parking_lot::Mutex;
use serde_json::Value;
use ureq::Body;

use super::client::{Channel, Patience};

use crate::tools::MOST_BYTES;
use crate::tools::http::{HttpClient, HttpRequest};
use crate::tools::source::Source;

const SESSION: &str = "mcp-session-id";

/// How long the end of a session may hold up the host.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Remote {
    client: HttpClient,
    sandbox: Sandbox,
    url: String,
    /// The file's own, then those that the handshake settles.
    headers: Mutex<Vec<(String, String)>>,
    has_expired: AtomicBool,
}

impl Remote {
    pub(super) fn new(source: &Source, url: String, mut headers: Vec<(String, String)>) -> Self {
        headers.push(("accept".to_owned(), "application/json, text/event-stream".to_owned()));
        let (client, sandbox) =
            (HttpClient::new(source.sandbox.clone(), source.patience()), source.sandbox.clone());
        Self { client, sandbox, url, headers: Mutex::new(headers), has_expired: AtomicBool::new(false) }
    }

    fn post(&self, message: &Value) -> Result<Body, BoxError> {
        let headers = self.headers.lock().clone();
        let response = self.client.open(&mut HttpRequest {
            method: "POST".to_owned(),
            url: self.url.clone(),
            headers,
            body: Some(message.clone()),
        })?;
        if !response.status().is_success() {
            // A server that has forgotten the session answers 404, or often 400. The next call starts another.
            self.has_expired.store(true, Ordering::Relaxed);
            return Err(format!("the server answered {}", response.status()).into());
        }
        self.keep(SESSION, response.headers().get(SESSION).and_then(|value| value.to_str().ok()));
        Ok(response.into_body())
    }

    fn keep(&self, name: &str, value: Option<&str>) {
        let mut headers = self.headers.lock();
        let is_new = headers.iter().all(|(own, _)| own != name);
        headers.extend(value.filter(|_| is_new).map(|value| (name.to_owned(), value.to_owned())));
    }
}

/// Ends the session, which the server would otherwise keep. That is not worth a question to a person.
impl Drop for Remote {
    fn drop(&mut self) {
        let headers = std::mem::take(self.headers.get_mut());
        if headers.iter().any(|(name, _)| name == SESSION) {
            let unattended = self.sandbox.clone().approvals(Approvals::none()).on_refusal(|_| {});
            let request = HttpRequest { method: "DELETE".to_owned(), headers, ..HttpRequest::get(&self.url) };
            let _ = HttpClient::new(unattended, FAREWELL).send(request);
        }
    }
}

impl Channel for Remote {
    fn notify(&self, message: &Value) -> Result<(), BoxError> {
        self.post(message).map(drop)
    }

    fn request(&self, id: u64, message: &Value, patience: Patience<'_>) -> Result<Value, BoxError> {
        let body = self.post(message)?;
        let is_stream = body.mime_type() == Some("text/event-stream");
        let reader = BufReader::new(body.into_with_config().limit(MOST_BYTES as u64).reader());
        let response = if is_stream {
            await_event(reader, id, patience)?
        } else {
            wire::parse(std::io::read_to_string(reader)?.as_bytes())?
        };
        self.keep(
            "mcp-protocol-version",
            response.pointer("/result/protocolVersion").and_then(Value::as_str),
        );
        Ok(response)
    }

    fn is_open(&self) -> bool {
        !self.has_expired.load(Ordering::Relaxed)
    }
}

/// Reads server-sent events until one is the response.
fn await_event(events: impl BufRead, id: u64, patience: Patience<'_>) -> Result<Value, BoxError> {
    let mut data = String::new();
    for line in events.lines() {
        let line = line?;
        patience()?;
        data.extend(line.strip_prefix("data:"));
        if line.is_empty() {
            let message: Value = wire::parse(std::mem::take(&mut data).as_bytes()).unwrap_or_default();
            if message.get("id").is_some_and(|own| own == id) && message.get("method").is_none() {
                return Ok(message);
            }
        }
    }
    Err("the server ended its stream without an answer".into())
}
