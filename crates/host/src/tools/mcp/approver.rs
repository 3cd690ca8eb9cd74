//! Puts escalations to the person behind an MCP client, by elicitation.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_policy::{Answer, Approvals, NoApprover, Question};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::notification;

const PATIENCE: Duration = Duration::from_secs(30);

/// Asks through the client of [`Tools::serve_mcp`](crate::tools::Tools::serve_mcp). Until a client that can show a
/// form has connected, there is no one to ask.
#[derive(Debug, Clone, Default)]
pub struct McpApprover(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    client: Option<Sender<Value>>,
    last_id: u64,
    waiting: HashMap<u64, Sender<Value>>,
}

impl McpApprover {
    /// For [`Options::approvals`](crate::tools::Options::approvals).
    pub fn approvals(&self) -> Approvals {
        let approver = self.clone();
        Approvals::new(move |question: &Question| approver.ask(question)).with_timeout(PATIENCE)
    }

    pub(super) fn connect(&self, capabilities: &Value, client: Sender<Value>) {
        // A capability that names no mode means forms.
        let modes = capabilities.get("elicitation").and_then(Value::as_object);
        let has_forms = modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"));
        self.0.lock().client = has_forms.then_some(client);
    }

    pub(super) fn disconnect(&self) {
        let mut state = self.0.lock();
        state.client = None;
        state.waiting.clear();
    }

    /// Takes the client's response to a request. An error has no `result`, which is a no.
    pub(super) fn deliver(&self, id: &Value, result: Value) {
        let _ = id.as_u64().and_then(|id| self.0.lock().waiting.remove(&id)).map(|asker| asker.send(result));
    }

    fn ask(&self, question: &Question) -> Result<Answer, BoxError> {
        let (asker, response) = mpsc::channel();
        let mut state = self.0.lock();
        let id = state.last_id + 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": form(question) });
        state.client.as_ref().ok_or(NoApprover)?.send(request)?;
        state.last_id = id;
        state.waiting.insert(id, asker);
        drop(state);

        // Just after the gate has given up, so that silence is reported as silence.
        let result = response.recv_timeout(PATIENCE + Duration::from_millis(100)).inspect_err(|_| {
            let mut state = self.0.lock();
            state.waiting.remove(&id);
            let withdrawal = notification("notifications/cancelled", &json!({ "requestId": id }));
            let _ = state.client.as_ref().map(|client| client.send(withdrawal));
        })?;
        let text = |pointer| result.pointer(pointer).and_then(Value::as_str);
        Ok(match (text("/action"), text("/content/allow")) {
            (Some("accept"), Some("once")) => Answer::Once,
            (Some("accept"), Some("always")) => Answer::Session,
            _ => Answer::No,
        })
    }
}

/// The answer is required and has no default, so that a client which accepts forms by itself allows nothing.
fn form(Question { request, ruling, detail }: &Question) -> Value {
    let lines = [Some(format!("The agent asks to {request}")), detail.clone(), Some(ruling.reason.clone())];
    let lines: Vec<_> = lines.iter().flatten().map(|line| line.replace(char::is_control, " ")).collect();
    let allow = json!({
        "type": "string",
        "title": "Allow it?",
        "description": "`always` lasts until this server stops",
        "enum": ["no", "once", "always"],
    });
    let schema = json!({ "type": "object", "properties": { "allow": allow }, "required": ["allow"] });
    json!({ "message": lines.join("\n"), "requestedSchema": schema })
}
