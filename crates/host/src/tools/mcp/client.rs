//! An MCP server's tools as a kit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::SecretText;
use bailiwick_resolve::Resource;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::remote::Remote;
use super::stdio::Subprocess;
use super::{VERSIONS, identity, notification};
use crate::confine::Installation;
use crate::tools::script;
use crate::tools::site::{Site, is_borrowed};
use crate::tools::source::Source;

/// Fails once the answer is no longer wanted.
pub(super) type Patience<'a> = &'a dyn Fn() -> Result<(), BoxError>;

/// A way to a server.
pub(super) trait Channel: Send + Sync {
    fn notify(&self, message: &Value) -> Result<(), BoxError>;
    /// Gives the whole response.
    fn request(&self, id: u64, message: &Value, patience: Patience<'_>) -> Result<Value, BoxError>;
    fn is_open(&self) -> bool;
}

type Opener = Arc<dyn Fn(&Source) -> Result<Box<dyn Channel>, BoxError> + Send + Sync>;

/// How to reach a server.
pub(in crate::tools) struct Server {
    source: Source,
    open: Opener,
}

impl Server {
    pub(in crate::tools) fn url(
        source: Source,
        url: &SecretText,
        headers: &BTreeMap<String, SecretText>,
    ) -> Self {
        let (url, headers) = (url.clone(), headers.clone());
        let open = move |source: &Source| {
            Ok(Box::new(Remote::new(source, source.reveal(&url)?, source.reveal_all(&headers)?)) as _)
        };
        Self { source, open: Arc::new(open) }
    }

    /// A word that names a file beside the tool file, or from the root, is the server's own code.
    pub(in crate::tools) fn command(
        mut source: Source,
        program: &String,
        arguments: &[String],
        variables: &BTreeMap<String, SecretText>,
        site: &Site,
        file: &Resource,
    ) -> Result<Self, BoxError> {
        let places =
            [&source.folder, &site.workspace.source(), site.sandbox.policy().root()].map(Utf8Path::to_owned);
        let (mut words, script) = (Vec::new(), site.own_ladder()?.program(file));
        source = source.with_scripts(script.iter().flat_map(|script| script.searched.clone()).collect());
        for word in [program].into_iter().chain(arguments) {
            let script = script.as_ref().filter(|script| script.written == *word);
            let own = script.map(|script| script.file.clone()).or_else(|| file_named(word, &places));
            if let Some(own) = &own {
                source = source.with_program(own).with_imports(own)?;
            }
            words.push(own.filter(|_| !word.starts_with('/')).map_or_else(|| word.clone(), String::from));
        }
        let installed = words.first().filter(|_| !is_borrowed(file)).and_then(|program| {
            Installation::find(program.as_ref(), source.folder.as_ref(), &source.search_path)
        });
        if let Some(installed) = installed {
            source.sandbox = installed.expose_to(source.sandbox);
        }
        let variables = variables.clone();
        let open = move |source: &Source| {
            let mut names = variables.values().flat_map(SecretText::secrets);
            names.try_for_each(|name| source.secret_for_program(name).map(drop))?;
            let values = source.reveal_all(&variables)?.into_iter();
            let command = values
                .fold(script::command(source, &words), |command, (name, value)| command.env(name, value));
            Ok(Box::new(Subprocess::start(source, command)?) as _)
        };
        Ok(Self { source, open: Arc::new(open) })
    }

    /// Asks the server for its tools. For calls it is reached again, under each policy that they are made with.
    pub(in crate::tools) fn kit(self) -> Result<Kit, BoxError> {
        let (tools, Self { source, open }) = (self.list()?, self);
        Ok(source.kit(tools, move |source| {
            let (open, current) = (open.clone(), Mutex::new(None::<Arc<Session>>));
            move |name: &str, input: Value, call: &Context| {
                let patience = || call.check();
                let session = match &mut *current.lock() {
                    Some(session) if session.channel.is_open() => session.clone(),
                    closed => closed.insert(Arc::new(Session::start(open(&source)?, &patience)?)).clone(),
                };
                let params = json!({ "name": name.get(source.name.len() + 1..), "arguments": input });
                outcome(session.request("tools/call", &params, &patience)?)
            }
        }))
    }

    fn list(&self) -> Result<Vec<Tool>, BoxError> {
        let (source, begun) = (&self.source, Instant::now());
        let patience = || match begun.elapsed() < source.patience() {
            true => Ok(()),
            false => Err("the server did not answer in time".into()),
        };
        let listed = Session::start((self.open)(source)?, &patience)?.list(&patience)?;
        let tool = |Listed { name, description, mut input_schema }| {
            // A client may refuse a whole list for one schema that does not say so.
            input_schema.insert("type".to_owned(), "object".into());
            let description = source.redact(description.unwrap_or_else(|| source.description.clone()));
            Tool::new(format!("{}.{name}", source.name), input_schema.into())
                .with_description(description)
                .checking_itself()
        };
        Ok(listed.into_iter().map(tool).collect())
    }
}

/// The real path of the file that a word of a command line names in one of `folders`.
fn file_named(word: &str, folders: &[Utf8PathBuf]) -> Option<Utf8PathBuf> {
    let places = folders.iter().filter(|_| word.contains(['/', '.'])).map(|folder| folder.join(word));
    places.filter(|place| place.is_file()).find_map(|place| place.canonicalize_utf8().ok())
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
