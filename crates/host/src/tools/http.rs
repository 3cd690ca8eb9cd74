//! HTTP tools. The host makes the request, under the policy's host rules, so that its secrets enter no capsule.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::SecretText;
use bailiwick_sandbox::Sandbox;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::{self, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, RustlsConnector, Transport,
};
use ureq::{Agent, Body};
use url::Url;

use super::declared::Source;
use super::{MOST_BYTES, text_of};

const MOST_REDIRECTS: usize = 5;

#[derive(Deserialize)]
struct Input {
    #[serde(default)]
    path: String,
    method: Option<String>,
    #[serde(default)]
    query: BTreeMap<String, Value>,
    body: Option<Value>,
}

pub(super) fn kit(
    source: &Source,
    base: &SecretText,
    methods: &[String],
    headers: &BTreeMap<String, SecretText>,
    query: &BTreeMap<String, SecretText>,
) -> Kit {
    let usual =
        methods.iter().find(|method| *method == "GET").or(methods.first()).cloned().unwrap_or_default();
    let schema = json!({
        "type": "object",
        "properties": {
            "path": { "type": "string", "description": format!("What follows {}", base.as_str()) },
            "method": { "type": "string", "enum": methods, "default": usual },
            "query": { "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] } },
            "body": { "description": "A string is sent as it is, anything else as JSON" },
        },
        "additionalProperties": false,
    });
    let tool = Tool::new(&source.name, schema).with_description(&source.description);
    let api = Arc::new((source.clone(), base.clone(), headers.clone(), query.clone(), usual));
    source.kit(source.sandbox.clone(), vec![tool], move |sandbox| {
        let (client, api) = (Client::new(sandbox, api.0.patience()), api.clone());
        move |_: &str, input: Value, _: &Context| {
            let (source, base, headers, query, usual) = &*api;
            let Input { path, method, query: asked, body } = serde_json::from_value(input)?;
            let url = address(&source.reveal(base)?, &path, &asked, source.reveal_all(query)?)?;
            let request = Request {
                method: method.unwrap_or_else(|| usual.clone()),
                url,
                headers: source.reveal_all(headers)?,
                body,
            };
            outcome(client.send(request)?)
        }
    })
}

/// `path` beneath `base`, with a query in which the file's own keys cannot be overridden.
fn address(
    base: &str,
    path: &str,
    asked: &BTreeMap<String, Value>,
    fixed: Vec<(String, String)>,
) -> Result<Url, BoxError> {
    let mut url = Url::parse(base).map_err(|error| format!("the tool's base is not a URL: {error}"))?;
    let (path, inline) = path.split_once('?').unwrap_or((path, ""));
    // A server may decode a path before it resolves the dots.
    let decoded = path
        .to_lowercase()
        .replace("%2e", ".")
        .replace("%2f", "/")
        .replace("%5c", "/")
        .replace(['\t', '\n', '\r'], "");
    if path.contains("://") || decoded.split(['/', '\\', ';']).any(|segment| segment == "..") {
        return Err("`path` must stay beneath the tool's base".into());
    }
    if !path.is_empty() {
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
    }
    let taken: Vec<_> = url
        .query_pairs()
        .map(|(key, _)| key.into_owned())
        .chain(fixed.iter().map(|(key, _)| key.clone()))
        .collect();
    let asked = url::form_urlencoded::parse(inline.as_bytes())
        .into_owned()
        .chain(asked.iter().map(|(key, value)| (key.clone(), text_of(value))));
    for (key, value) in asked.filter(|(key, _)| !taken.contains(key)).chain(fixed) {
        url.query_pairs_mut().append_pair(&key, &value);
    }
    Ok(url)
}

fn outcome(mut response: Response<Body>) -> Result<Value, BoxError> {
    let (status, is_json) =
        (response.status(), response.body().mime_type().is_some_and(|kind| kind.ends_with("json")));
    let bytes = response.body_mut().with_config().limit(MOST_BYTES as u64).read_to_vec()?;
    let text = String::from_utf8_lossy(&bytes);
    if !status.is_success() {
        return Err(format!("the server answered {status}: {text}").into());
    }
    let body = is_json.then(|| exact_json(&text)).flatten().unwrap_or_else(|| text.into());
    Ok(json!({ "status": status.as_u16(), "body": body }))
}

/// Nothing where a number, such as a long id, would be rounded: the text then says it better.
fn exact_json(text: &str) -> Option<Value> {
    fn is_exact(value: &Value) -> bool {
        match value {
            Value::Number(number) => {
                !number.is_f64() || number.as_f64().is_some_and(|number| number.abs() < 2_f64.powi(53))
            }
            Value::Array(items) => items.iter().all(is_exact),
            Value::Object(members) => members.values().all(is_exact),
            _ => true,
        }
    }
    serde_json::from_str(text).ok().filter(is_exact)
}

pub(super) struct Request {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<Value>,
}

/// Makes each connection as the sandbox's gateway would.
#[derive(Clone)]
pub(super) struct Client(Agent);

impl Client {
    pub(super) fn new(sandbox: Sandbox, timeout: Duration) -> Self {
        #[expect(deprecated, reason = "the alternative, aws-lc, takes minutes to compile")]
        let cryptography = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(cryptography);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("bailiwick/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            // An approval "once" is for one request.
            .max_idle_connections(0);
        Self(Agent::with_parts(config.build(), Gateway(sandbox).chain(RustlsConnector::default()), NoLookup))
    }

    /// Follows redirects. Each is judged anew, and the headers go no further than their own origin.
    pub(super) fn send(&self, mut request: Request) -> Result<Response<Body>, BoxError> {
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_once(&request)?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = request.url.join(location.to_str()?)?;
            if next.origin() != request.url.origin() {
                request.headers.clear();
            }
            if !matches!(response.status().as_u16(), 307 | 308) && request.method != "HEAD" {
                (request.method, request.body) = ("GET".to_owned(), None);
            }
            request.url = next;
        }
        Err(format!("the server redirected more than {MOST_REDIRECTS} times").into())
    }

    fn send_once(
        &self,
        Request { method, url, headers, body }: &Request,
    ) -> Result<Response<Body>, BoxError> {
        let mut head = http::Request::builder().method(method.as_str()).uri(url.as_str());
        let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if body.as_ref().is_some_and(|body| !body.is_string()) && !has_type {
            head = head.header("content-type", "application/json");
        }
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value.trim()));
        let sent = match body {
            Some(body) => self.0.run(head.body(text_of(body))?),
            None => self.0.run(head.body(())?),
        };
        Ok(sent.map_err(ureq::Error::into_io)?)
    }
}

#[derive(Debug)]
struct Gateway(Sandbox);

impl Connector for Gateway {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Connection>, ureq::Error> {
        let host = details.uri.host().unwrap_or_default();
        let port = details.uri.port_u16().unwrap_or(if details.needs_tls() { 443 } else { 80 });
        // A refusal's own text names the rule, which is not for the model. The capsule adds that it was one.
        let stream = self.0.connect(host.trim_matches(['[', ']']), port).map_err(|error| {
            let why = if error.kind() == io::ErrorKind::PermissionDenied {
                "refused".to_owned()
            } else {
                error.to_string()
            };
            io::Error::other(format!("cannot connect to {host}:{port}: {why}"))
        })?;
        let buffers =
            LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Connection { stream, buffers }))
    }
}

#[derive(Debug)]
struct Connection {
    stream: TcpStream,
    buffers: LazyBuffers,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.set_write_timeout(timeout.not_zero().map(|time| *time))?;
        Ok(self.stream.write_all(self.buffers.output().get(..amount).unwrap_or_default())?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.set_read_timeout(timeout.not_zero().map(|time| *time))?;
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

/// The gateway looks a name up itself, and only once the policy has allowed it.
#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(
        &self,
        _: &Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_would_be_rounded_stays_text() {
        assert_eq!(exact_json("[18446744073709551615, 0.5]"), Some(json!([u64::MAX, 0.5])));
        assert_eq!(exact_json(r#"{"ids": [12345678901234567890123]}"#), None);
    }
}
