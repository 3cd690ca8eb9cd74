//! A tool declared in Markdown: an HTTP API, a script or an MCP server.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frontmatter::{Front, Frontmatter, Manner};
use super::lines::{self, Place};
use super::{SecretText, lists};
use crate::diagnostic::{Problem, Report, suggest};
use crate::reader::Reader;
use crate::yaml::Node;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// A tool file. The tool's name on the ladder is its file's or its folder's.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Tool {
    /// A name for people.
    pub name: Option<String>,
    /// What the model is told that the tool does.
    pub description: Option<String>,
    /// How long a call may take.
    #[serde(serialize_with = "lines::serialize_duration")]
    pub timeout: Option<Duration>,
    /// How it is called.
    #[serde(flatten)]
    pub transport: Transport,
    /// The body.
    pub instructions: String,
    /// The keys as written.
    #[serde(skip)]
    pub frontmatter: Frontmatter,
}

/// How a [`Tool`] is called.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "transport", rename_all = "kebab-case")]
pub enum Transport {
    /// Requests beneath one URL.
    Http {
        /// The URL that every request starts with.
        base: SecretText,
        /// The methods allowed, in capitals.
        methods: Vec<String>,
        /// Added to every request.
        headers: BTreeMap<String, SecretText>,
        /// Added to every request.
        query: BTreeMap<String, SecretText>,
    },
    /// A program that is run for each call.
    Script {
        /// The program's text, or its file.
        code: Code,
        /// The name and the description of each argument, which is passed as `--name value`.
        #[serde(serialize_with = "serialize_as_map")]
        args: Vec<(String, String)>,
        /// What runs it: as written, or else as its extension or its fence's language implies.
        interpreter: Option<String>,
        /// The secrets that it gets as variables.
        secrets: Vec<String>,
    },
    /// An MCP server that is started, and spoken to on its standard streams.
    McpCommand {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Its variables.
        env: BTreeMap<String, SecretText>,
    },
    /// An MCP server at a URL.
    McpUrl {
        /// Where it is.
        url: SecretText,
        /// Added to every request.
        headers: BTreeMap<String, SecretText>,
    },
}

/// The program of a script tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Code {
    /// A path from the tool file's folder.
    File(String),
    /// The body's first fenced block.
    Inline(String),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Http,
    Script,
    Mcp,
}

/// The frontmatter of a tool file.
#[derive(JsonSchema)]
#[schemars(title = "Tool frontmatter")]
#[expect(dead_code, reason = "never built, only described")]
pub(crate) struct Keys {
    /// A name for people.
    name: Option<String>,
    /// What the model is told that the tool does.
    description: Option<String>,
    /// How long a call may take: seconds, or a time such as `90s`.
    #[schemars(default, schema_with = "lists::scalar_schema")]
    timeout: Option<String>,
    /// When absent: `mcp` with `command` or `url`, `script` with `run`, else `http`.
    transport: Option<Sort>,
    /// Another spelling of `transport`.
    r#type: Option<Sort>,
    /// http: the URL that every request starts with.
    base: Option<String>,
    /// http: the methods allowed. The default is GET.
    #[schemars(default, schema_with = "lists::schema")]
    methods: Option<String>,
    /// http and mcp: added to every request.
    headers: Option<BTreeMap<String, SecretText>>,
    /// http: added to every request.
    query: Option<BTreeMap<String, SecretText>>,
    /// script: the program, beside this file. The default is the body's first fenced block.
    run: Option<String>,
    /// script: each argument's description, by name. mcp: the command's arguments.
    #[schemars(extend("type" = ["object", "array", "null"]))]
    args: Option<serde_json::Value>,
    /// script: what runs the program.
    interpreter: Option<String>,
    /// script: the secrets that it gets as variables.
    #[schemars(default, schema_with = "lists::schema")]
    secrets: Option<String>,
    /// mcp: the server's program.
    command: Option<String>,
    /// mcp: the server's variables.
    env: Option<BTreeMap<String, SecretText>>,
    /// mcp: the server's URL.
    url: Option<String>,
}

impl Tool {
    /// Reads a tool file. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut front = Front::read(reader, Manner::Strict)?;
            let (name, description) = (front.take("name"), front.description());
            let timeout = front.parsed("timeout", lines::duration);
            let transport = match front.take("transport").or(front.take("type")) {
                Some(Sort::Http) => http(&mut front),
                Some(Sort::Script) => script(&mut front),
                Some(Sort::Mcp) => mcp(&mut front),
                None if front.has("command") || front.has("url") => mcp(&mut front),
                None if front.has("run") => script(&mut front),
                None => http(&mut front),
            };
            let (instructions, frontmatter) = (front.body(), front.finish());
            Some(Self { name, description, timeout, transport: transport?, instructions, frontmatter })
        })
    }

    /// The host that the tool calls, unless it calls none or a secret names it.
    pub fn host(&self) -> Option<&str> {
        match &self.transport {
            Transport::Http { base: url, .. } | Transport::McpUrl { url, .. } => url.host(),
            Transport::Script { .. } | Transport::McpCommand { .. } => None,
        }
    }

    /// The names of the secrets that a call needs.
    pub fn secrets(&self) -> Vec<&str> {
        let texts: Vec<_> = match &self.transport {
            Transport::Script { secrets, .. } => return secrets.iter().map(String::as_str).collect(),
            Transport::Http { base, headers, query, .. } => {
                headers.values().chain(query.values()).chain([base]).collect()
            }
            Transport::McpCommand { env, .. } => env.values().collect(),
            Transport::McpUrl { url, headers } => headers.values().chain([url]).collect(),
        };
        texts.into_iter().flat_map(SecretText::secrets).collect()
    }
}

fn url(front: &mut Front<'_>, key: &'static str, hint: &str) -> Option<SecretText> {
    let Some(node) = front.node(key) else {
        let problem = Problem { fix: hint.to_owned(), ..Problem::missing_key(key) };
        return front.reader.accept(0, Err(problem));
    };
    let url: SecretText = front.reader.decode(&node)?;
    let has_scheme = ["https://", "http://"].iter().any(|scheme| url.as_str().starts_with(scheme));
    if url.host().is_none() && url.secrets().next().is_some() {
        let message = "a secret names this tool's host, so the host is not granted with the tool";
        front.reader.warning(
            node.at,
            Problem::new("secret-host", message, "write the host out, or list it under `network`"),
        );
    } else if url.host().is_none() || !has_scheme {
        front.reader.error(node.at, node.mismatch("a URL that starts with `https://` or `http://`"));
    }
    Some(url)
}

fn http(front: &mut Front<'_>) -> Option<Transport> {
    let base = url(
        front,
        "base",
        "add `base:` for an API, `run:` for a script, or `command:` or `url:` for an MCP server",
    );
    let methods = front.with("methods", |reader, node| {
        let mut methods = Vec::new();
        for name in lists::names(reader, node) {
            let method = name.to_uppercase();
            if !METHODS.contains(&method.as_str()) {
                reader.error(
                    name.origin.offset(),
                    Problem::invalid(format!("`{method}` is not an HTTP method"), suggest(&method, &METHODS)),
                );
            }
            methods.push(method);
        }
        Some(methods)
    });
    let (headers, query) =
        (front.take("headers").unwrap_or_default(), front.take("query").unwrap_or_default());
    Some(Transport::Http {
        base: base?,
        methods: methods.unwrap_or_else(|| vec!["GET".to_owned()]),
        headers,
        query,
    })
}

fn script(front: &mut Front<'_>) -> Option<Transport> {
    let program = match front.take::<String>("run") {
        Some(path) => {
            Some((path.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned(), Code::File(path)))
        }
        None => first_block(front.reader.start.text(), front.body_at),
    };
    let args = front.with("args", script_args).unwrap_or_default();
    let interpreter = front.take("interpreter");
    let secrets = front.node("secrets").map(|node| lists::names(front.reader, &node)).unwrap_or_default();
    let absent = || Problem {
        fix: "name the program with `run:`, or put it in a fenced block".into(),
        ..Problem::missing_key("run")
    };
    let (language, code) = front.reader.accept(0, program.ok_or_else(absent))?;
    let interpreter = interpreter.or_else(|| interpreter_of(&language).map(str::to_owned));
    Some(Transport::Script {
        code,
        args,
        interpreter,
        secrets: secrets.into_iter().map(|name| name.value).collect(),
    })
}

/// An argument's description is its value, or that value's `description`.
fn script_args(reader: &mut Reader, node: &Node) -> Option<Vec<(String, String)>> {
    let describe =
        |node: &Node| node.get("description").unwrap_or(node).as_str().unwrap_or_default().to_owned();
    Some(reader.entries(node).iter().map(|entry| (entry.key.clone(), describe(&entry.node))).collect())
}

fn serialize_as_map<S: serde::Serializer>(
    pairs: &[(String, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

/// The language and the text of the first fenced block.
fn first_block(text: &str, from: usize) -> Option<(String, Code)> {
    let mut lines = lines::body(text, from).skip_while(|line| line.place != Place::Fence);
    let language =
        lines.next()?.text.trim_start_matches(['`', '~']).split_whitespace().next().unwrap_or_default();
    let code =
        lines.take_while(|line| line.place == Place::Code).flat_map(|line| [line.whole, "\n"]).collect();
    Some((language.to_owned(), Code::Inline(code)))
}

fn interpreter_of(language: &str) -> Option<&'static str> {
    match language {
        "py" | "python" | "python3" => Some("python3"),
        "js" | "mjs" | "cjs" | "javascript" | "node" => Some("node"),
        "ts" | "typescript" => Some("bun"),
        "sh" | "bash" | "shell" => Some("bash"),
        "rb" | "ruby" => Some("ruby"),
        _ => None,
    }
}

fn mcp(front: &mut Front<'_>) -> Option<Transport> {
    if front.has("command") {
        let (args, env) = (front.take("args").unwrap_or_default(), front.take("env").unwrap_or_default());
        return Some(Transport::McpCommand { command: front.take("command")?, args, env });
    }
    let headers = front.take("headers").unwrap_or_default();
    Some(Transport::McpUrl {
        url: url(front, "url", "add the server's `url:`, or the `command:` that starts it")?,
        headers,
    })
}
