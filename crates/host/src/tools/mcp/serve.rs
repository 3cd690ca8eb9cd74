//! Gives any MCP client the tools, under their policy.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use bailiwick_capsule::{CallError, Canceller, ErrorKind, wire};
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{METHOD_NOT_FOUND, McpApprover, VERSIONS, identity, line_of, notification, read_line, response};
use crate::tools::{Error, Severity, Tools, text_of};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const INVALID_PARAMS: i32 = -32602;
/// How often the tools' files are looked at.
const WATCH: Duration = Duration::from_millis(250);
/// Each call has a thread. Past this many, no more input is read until one ends.
const MOST_CALLS: usize = 512;

type OnReload<'a> = &'a (dyn Fn(Result<&Tools, Error>) + Sync);

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
}

struct Service<'a, W> {
    tools: &'a Tools,
    output: Mutex<W>,
    approver: &'a McpApprover,
    on_reload: OnReload<'a>,
    /// The last failure to reload, so that it is told once.
    failure: Mutex<Option<String>>,
    /// By request id. A call that is still at the gate has no canceller yet.
    calls: Mutex<HashMap<String, Option<Canceller>>>,
    room: Condvar,
    is_initialized: AtomicBool,
}

pub(in crate::tools) fn serve(
    tools: &Tools,
    input: impl BufRead,
    output: impl Write + Send,
    approver: &McpApprover,
    on_reload: OnReload<'_>,
) -> io::Result<()> {
    let (failure, calls, room, is_initialized) = Default::default();
    let service = &Service {
        tools,
        output: Mutex::new(output),
        approver,
        on_reload,
        failure,
        calls,
        room,
        is_initialized,
    };
    thread::scope(|scope| {
        let (questions, unsent) = mpsc::channel();
        thread::Builder::new().spawn_scoped(scope, move || {
            loop {
                match unsent.recv_timeout(WATCH) {
                    // If the client is gone, the input ends too.
                    Ok(question) => drop(service.send(&question)),
                    Err(RecvTimeoutError::Timeout) => service.refresh(),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        })?;
        let outcome = service.listen(input, &questions, scope);
        approver.disconnect();
        outcome
    })
}

impl<W: Write + Send> Service<'_, W> {
    fn listen<'s>(
        &'s self,
        mut input: impl BufRead,
        questions: &Sender<Value>,
        scope: &'s Scope<'s, '_>,
    ) -> io::Result<()> {
        while let Some(line) = read_line(&mut input, wire::MAX_FRAME)? {
            match wire::parse(&line) {
                _ if line.trim_ascii().is_empty() => {}
                Ok(message) => self.handle(message, questions, scope)?,
                Err(error) => {
                    let code = if error.is_data() { INVALID_REQUEST } else { PARSE_ERROR };
                    self.send(&response(&Value::Null, Err((code, error.to_string()))))?;
                }
            }
        }
        Ok(())
    }

    fn send(&self, message: &Value) -> io::Result<()> {
        let (line, mut output) = (line_of(message), self.output.lock());
        output.write_all(&line).and_then(|()| output.flush())
    }

    fn refresh(&self) {
        let outcome = self.tools.refresh();
        let failure = outcome.as_ref().err().map(Error::to_string);
        let is_news = std::mem::replace(&mut *self.failure.lock(), failure.clone()) != failure;
        match outcome {
            Ok(true) => {
                (self.on_reload)(Ok(self.tools));
                if self.is_initialized.load(Ordering::Relaxed) {
                    // If the client is gone, the input ends too.
                    let _ = self.send(&notification("notifications/tools/list_changed", &json!({})));
                }
            }
            Err(error) if is_news => (self.on_reload)(Err(error)),
            _ => {}
        }
    }

    fn handle<'s>(
        &'s self,
        Message { id, method, params, result }: Message,
        questions: &Sender<Value>,
        scope: &'s Scope<'s, '_>,
    ) -> io::Result<()> {
        let Some(method) = method else {
            self.approver.deliver(&id.unwrap_or_default(), result);
            return Ok(());
        };
        let Some(id) = id else {
            let cancelled = params.get("requestId").filter(|_| method == "notifications/cancelled");
            let canceller = cancelled.and_then(|id| self.calls.lock().remove(&id.to_string())?);
            canceller.iter().for_each(Canceller::cancel);
            return Ok(());
        };
        let outcome = match method.as_str() {
            "initialize" => {
                self.is_initialized.store(true, Ordering::Relaxed);
                self.approver.connect(params.get("capabilities").unwrap_or(&Value::Null), questions.clone());
                let asked = params
                    .get("protocolVersion")
                    .and_then(Value::as_str)
                    .filter(|asked| VERSIONS.contains(asked));
                let capabilities = json!({ "tools": { "listChanged": true } });
                Ok(
                    json!({ "protocolVersion": asked.unwrap_or(VERSIONS[0]), "capabilities": capabilities, "serverInfo": identity() }),
                )
            }
            "ping" => Ok(json!({})),
            "tools/list" => {
                self.refresh();
                Ok(json!({ "tools": self.tools.capsule().tools() }))
            }
            "tools/call" => {
                let mut calls = self.calls.lock();
                self.room.wait_while(&mut calls, |calls| calls.len() >= MOST_CALLS);
                calls.insert(id.to_string(), None);
                drop(calls);
                return thread::Builder::new().spawn_scoped(scope, move || self.call(&id, &params)).map(drop);
            }
            other => Err((METHOD_NOT_FOUND, format!("there is no method `{other}`"))),
        };
        self.send(&response(&id, outcome))
    }

    fn call(&self, id: &Value, params: &Value) {
        let (key, no_input) = (id.to_string(), json!({}));
        let name = params.get("name").and_then(Value::as_str).unwrap_or_default();
        let input = params.get("arguments").filter(|input| !input.is_null()).unwrap_or(&no_input);
        let result = self.tools.capsule().start(name, input).map(|call| {
            let is_wanted =
                self.calls.lock().get_mut(&key).map(|slot| *slot = Some(call.canceller())).is_some();
            is_wanted.then(|| call.wait())
        });
        let is_wanted = self.calls.lock().remove(&key).is_some();
        self.room.notify_one();
        // A cancelled request gets no response.
        if let Some(result) = result.unwrap_or_else(|error| Some(Err(error))).filter(|_| is_wanted) {
            let _ = self.send(&response(id, self.outcome(name, result)));
        }
    }

    fn outcome(&self, name: &str, result: Result<Value, CallError>) -> Result<Value, (i32, String)> {
        let text = |text: String| json!([{ "type": "text", "text": text }]);
        match result {
            // What another server gave as more than text is passed on as it came.
            Ok(value)
                if value.pointer("/content/0/type").is_some() && self.tools.parameters(name).is_none() =>
            {
                Ok(value)
            }
            Ok(value) if value.is_object() => {
                Ok(json!({ "content": text(value.to_string()), "structuredContent": value }))
            }
            Ok(value) => Ok(json!({ "content": text(text_of(&value)) })),
            Err(error) if error.kind() == ErrorKind::UnknownTool => {
                let is_broken =
                    self.tools.diagnostics().iter().any(|fault| fault.severity == Severity::Error);
                Err((
                    INVALID_PARAMS,
                    format!("{error}{}", if is_broken { " (some tool files have errors)" } else { "" }),
                ))
            }
            Err(error) => {
                let output = Some(error.output())
                    .filter(|output| !output.is_empty())
                    .map(|output| format!("\n\nLast output:\n{output}"));
                Ok(
                    json!({ "content": text(format!("{error}{}", output.unwrap_or_default())), "isError": true }),
                )
            }
        }
    }
}
