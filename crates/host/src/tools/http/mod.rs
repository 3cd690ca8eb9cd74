//! HTTP from the host, under the policy's host rules.

mod gateway;
mod tool;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_sandbox::Sandbox;
use encoding_rs::Encoding;
use serde_json::Value;
use ureq::http::{self, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::transport::{Connector, RustlsConnector};
use ureq::{Agent, Body};
use url::Url;

use self::gateway::{Gateway, NoLookup};
pub(super) use self::tool::kit;
use super::{MOST_BYTES, text_of};

const MOST_REDIRECTS: usize = 5;

/// A request for an [`HttpClient`].
#[derive(Clone)]
pub struct HttpRequest {
    /// Such as `GET`.
    pub method: String,
    /// An `http` or `https` URL.
    pub url: String,
    /// They are not sent on to another origin.
    pub headers: Vec<(String, String)>,
    /// A string is sent as it is, and anything else as JSON.
    pub body: Option<Value>,
}

impl HttpRequest {
    /// A `GET` with no headers.
    pub fn get(url: impl Into<String>) -> Self {
        Self { method: "GET".to_owned(), url: url.into(), headers: Vec::new(), body: None }
    }
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HttpRequest").field("method", &self.method).finish_non_exhaustive()
    }
}

/// The answer at the end of any redirects, whatever its status.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HttpResponse {
    /// Such as 200.
    pub status: u16,
    /// Who answered.
    pub url: String,
    /// What it was asked with, which a redirect can turn into `GET`.
    pub method: String,
    /// The `Content-Type` without its parameters.
    pub media_type: Option<String>,
    /// 16 MiB at most.
    pub body: Vec<u8>,
    charset: Option<String>,
}

impl HttpResponse {
    /// The body in its stated character set, by default UTF-8; `None` if it is not such text.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let stated =
            self.charset.as_ref().and_then(|name| Encoding::for_label(name.trim_matches('"').as_bytes()));
        let (text, _, is_malformed) = stated.unwrap_or(encoding_rs::UTF_8).decode(&self.body);
        (!is_malformed).then_some(text)
    }
}

/// Makes each connection as a sandbox's gateway would: judged by its policy, and with its approver and proxy.
#[derive(Debug, Clone)]
pub struct HttpClient(Agent);

impl HttpClient {
    /// `timeout` is for each request, and again for each redirect.
    pub fn new(sandbox: Sandbox, timeout: Duration) -> Self {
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

    /// Follows up to five redirects. Each is judged anew, and the headers go no further than their own origin.
    pub fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let mut response = self.open(&mut request)?;
        let charset = response.body().charset().map(str::to_owned);
        let (status, media_type) =
            (response.status().as_u16(), response.body().mime_type().map(str::to_owned));
        let body = response.body_mut().with_config().limit(MOST_BYTES as u64).read_to_vec()?;
        Ok(HttpResponse { status, url: request.url, method: request.method, media_type, body, charset })
    }

    /// As [`send`](Self::send), with the body still to be read. `request` becomes the one that was answered.
    pub(super) fn open(&self, request: &mut HttpRequest) -> Result<Response<Body>, BoxError> {
        let mut url =
            Url::parse(&request.url).map_err(|error| format!("the address is not a URL: {error}"))?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_once(&url, request)?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = url.join(location.to_str()?)?;
            if next.origin() != url.origin() {
                request.headers.clear();
            }
            // As `fetch` does it.
            let (status, method) = (response.status().as_u16(), request.method.as_str());
            if matches!((status, method), (301 | 302, "POST")) || (status == 303 && method != "HEAD") {
                (request.method, request.body) = ("GET".to_owned(), None);
            }
            (request.url, url) = (next.to_string(), next);
        }
        Err(format!("the server redirected more than {MOST_REDIRECTS} times").into())
    }

    fn send_once(
        &self,
        url: &Url,
        HttpRequest { method, headers, body, .. }: &HttpRequest,
    ) -> Result<Response<Body>, BoxError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err("only `http` and `https` addresses can be reached".into());
        }
        let mut head = http::Request::builder().method(method.as_str()).uri(url.as_str());
        let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if body.as_ref().is_some_and(|body| !body.is_string()) && !has_type {
            head = head.header("content-type", "application/json");
        }
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value.trim()));
        let sent = match body {
            Some(body) => self.0.run(head.body(text_of(body))?),
            // With no length these would be sent in chunks, which some servers refuse.
            None if matches!(method.as_str(), "POST" | "PUT" | "PATCH") => self.0.run(head.body("")?),
            None => self.0.run(head.body(())?),
        };
        Ok(sent.map_err(ureq::Error::into_io)?)
    }
}
