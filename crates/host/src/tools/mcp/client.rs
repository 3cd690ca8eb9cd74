//! An MCP server's tools as a kit.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::SecretText;
use bailiwick_resolve::Resource;
use bailiwick_sandbox::Sandbox;
use camino::Utf8Path;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::remote::Remote;
use super::stdio::Subprocess;
use super::{VERSIONS, identity, notification};
use crate::confine::Installation;
use crate::tools::declared::{Source, with_imports};
use crate::tools::site::{Site, is_borrowed};
use crate::tools::{HttpClient, lock, script};

/// Fails once the answer is no longer wanted.
pub(super) type Patience<'a> = &'a dyn Fn() -> Result<(), BoxError>;

/// A way to a server.
pub(super) trait Channel: Send + Sync {
    fn notify(&self, message: &Value) -> Result<(), BoxError>;
    /// Gives the whole response.
    fn request(&self, id: u64, message: &Value, patience: Patience<'_>) -> Result<Value, BoxError>;
    fn is_open(&self) -> bool;
}

type Opener = Box<dyn Fn(&Sandbox) -> Result<Box<dyn Channel>, BoxError> + Send + Sync>;

/// How to reach a server.
pub(in crate::tools) struct Server {
    sandbox: Sandbox,
    open: Opener,
}

impl Server {
    pub(in crate::tools) fn url(
        source: &Source,
        url: &SecretText,
        headers: &BTreeMap<String, SecretText>,
    ) -> Result<Self, BoxError> {
        let (url, headers, timeout) = (source.reveal(url)?, source.reveal_all(headers)?, source.patience());
        let open = move |sandbox: &Sandbox| {
            Ok(Box::new(Remote::new(HttpClient::new(sandbox.clone(), timeout), url.clone(), headers.clone()))
                as _)
        };
        Ok(Self { sandbox: source.sandbox.clone(), open: Box::new(open) })
    }

    /// A word that names a file beside the tool file, or from the root, is the server's own code.
    pub(in crate::tools) fn command(
        source: &Source,
        program: &String,
        arguments: &[String],
        variables: &BTreeMap<String, SecretText>,
        site: &Site,
        file: &Resource,
    ) -> Result<Self, BoxError> {
        let (mut sandbox, mut words) = (source.sandbox.clone(), Vec::new());
        for word in [program].into_iter().chain(arguments) {
            let places = [&source.folder, &site.workspace.source(), source.sandbox.policy().root()]
                .map(|folder: &Utf8Path| folder.join(word));
            let own = places
                .iter()
                .filter(|place| word.contains(['/', '.']) && place.is_file())
                .find_map(|place| place.canonicalize_utf8().ok());
            if let Some(own) = &own {
                sandbox = with_imports(source.exposing(sandbox, own), own, site)?;
            }
            words.push(own.filter(|_| !word.starts_with('/')).map_or_else(|| word.clone(), String::from));
        }
        let installed = words.first().and_then(|program| {
            Installation::find(program.as_ref(), source.folder.as_ref(), &site.options.path())
        });
        if let Some(installed) = installed.filter(|_| !is_borrowed(file)) {
            sandbox = installed.expose_to(sandbox);
        }
        let (variables, path) = (source.reveal_all(variables)?, source.search_path.clone());
        let open = move |sandbox: &Sandbox| {
            let command = script::command(sandbox, &words, &path);
            let command = variables.iter().fold(command, |command, (name, value)| command.env(name, value));
            Ok(Box::new(Subprocess::start(sandbox, command)?) as _)
        };
        Ok(Self { sandbox, open: Box::new(open) })
    }

    /// Asks the server for its tools. For calls it is reached again, under each policy that they are made with.
    pub(in crate::tools) fn kit(self, source: &Source) -> Result<Kit, BoxError> {
        let (begun, limit) = (Instant::now(), source.patience());
        let patience =
            || if begun.elapsed() < limit { Ok(()) } else { Err("the server did not answer in time".into()) };
        let listed = Session::start((self.open)(&self.sandbox)?, &patience)?.list(&patience)?;
        let tool = |Listed { name, description, mut input_schema }| {
            // A client may refuse a whole list for one schema that does not say so.
            input_schema.insert("type".to_owned(), "object".into());
            let description = source.redact(description.unwrap_or_else(|| source.description.clone()));
            Tool::new(format!("{}.{name}", source.name), input_schema.into())
                .with_description(description)
                .checking_itself()
        };
        let (open, prefix) = (Arc::new(self.open), source.name.len() + 1);
        Ok(source.kit(self.sandbox, listed.into_iter().map(tool).collect(), move |sandbox| {
            let (open, current) = (open.clone(), Mutex::new(None::<Arc<Session>>));
            move |name: &str, input: Value, call: &Context| {
                let patience = || call.check();
                let session = match &mut *lock(&current) {
                    Some(session) if session.channel.is_open() => session.clone(),
                    closed => closed.insert(Arc::new(Session::start(open(&sandbox)?, &patience)?)).clone(),
                };
                outcome(session.request(
                    "tools/call",
                    &json!({ "name": name.get(prefix..), "arguments": input }),
                    &patience,
                )?)
            }
        }))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    description: Option<String>,
    #[serde(default)]
    input_schema: Map<String, Value>,
}

struct Session {
    channel: Box<dyn Channel>,
    last_id: AtomicU64,
}

impl Session {
    fn start(channel: Box<dyn Channel>, patience: Patience<'_>) -> Result<Self, BoxError> {
        let session = Self { channel, last_id: AtomicU64::new(0) };
        let hello = json!({ "protocolVersion": VERSIONS[0], "capabilities": {}, "clientInfo": identity() });
        let answer = session.request("initialize", &hello, patience)?;
        let version = answer.get("protocolVersion").and_then(Value::as_str).unwrap_or_default();
        if !VERSIONS.contains(&version) {
            return Err(
                format!("the server speaks MCP `{version}`, and not one of {}", VERSIONS.join(", ")).into()
            );
        }
        session.channel.notify(&notification("notifications/initialized", &json!({})))?;
        Ok(session)
    }

    fn list(&self, patience: Patience<'_>) -> Result<Vec<Listed>, BoxError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<Listed>,
            next_cursor: Option<String>,
        }
        let (mut tools, mut params) = (Vec::new(), json!({}));
        loop {
            patience()?;
            let page: Page = serde_json::from_value(self.request("tools/list", &params, patience)?)?;
            tools.extend(page.tools);
            let Some(cursor) = page.next_cursor else { return Ok(tools) };
            params = json!({ "cursor": cursor });
        }
    }

    fn request(&self, method: &str, params: &Value, patience: Patience<'_>) -> Result<Value, BoxError> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let message = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let mut response = self.channel.request(id, &message, patience).inspect_err(|_| {
            if patience().is_err() {
                let _ = self
                    .channel
                    .notify(&notification("notifications/cancelled", &json!({ "requestId": id })));
            }
        })?;
        let result = response.get_mut("result").map(Value::take);
        Ok(result.ok_or_else(|| {
            response
                .pointer("/error/message")
                .and_then(Value::as_str)
                .unwrap_or("the server gave no result")
                .to_owned()
        })?)
    }
}

/// A result's structured content; else its text; else, where it has more than text, `{"content": [...]}`.
fn outcome(mut result: Value) -> Result<Value, BoxError> {
    let mut take = |key: &str| result.get_mut(key).map(Value::take).unwrap_or_default();
    let (content, structured, is_error) =
        (take("content"), take("structuredContent"), take("isError") == true);
    let texts: Option<Vec<_>> =
        content.as_array().into_iter().flatten().map(|block| block.get("text")?.as_str()).collect();
    match texts.map(|texts| texts.join("\n")) {
        text if is_error => Err(text.unwrap_or_else(|| content.to_string()).into()),
        _ if !structured.is_null() => Ok(structured),
        Some(text) => Ok(text.into()),
        None => Ok(json!({ "content": content })),
    }
}
