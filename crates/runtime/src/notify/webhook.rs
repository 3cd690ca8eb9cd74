//! Posting a notice as JSON.

use std::time::Duration;

use bailiwick_host::tools::{HttpClient, HttpRequest};
use bailiwick_sandbox::Sandbox;
use serde_json::json;
use url::Url;

use super::{Failure, Notice};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Connects only as `sandbox` allows, redirects included.
pub(super) fn post(sandbox: Sandbox, url: &Url, notice: &Notice, id: &str) -> Result<(), Failure> {
    let mut body = serde_json::to_value(notice).map_err(Failure::lasting)?;
    if let Some(members) = body.as_object_mut() {
        // `text` is what chat services show. They read markup and mentions in it, so it is the headline alone.
        members.extend(
            [("version", json!(1)), ("text", json!(notice.headline()))]
                .map(|(key, value)| (key.to_owned(), value)),
        );
    }
    let headers = [("idempotency-key", id), ("x-bailiwick-event", notice.event.as_str())];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let request = HttpRequest { method: "POST".to_owned(), url: url.to_string(), headers, body: Some(body) };
    let response = HttpClient::new(sandbox, TIMEOUT).send(request).map_err(Failure::passing)?;
    match response.status {
        // Most redirects turn a POST into a GET, and a page that loads is no delivery.
        200..300 if response.url != url.as_str() => {
            Err(Failure::lasting("the server redirected it; give the final URL"))
        }
        200..300 => Ok(()),
        status @ (408 | 425 | 429 | 500..) => Err(Failure::passing(format!("the server answered {status}"))),
        status => Err(Failure::lasting(format!("the server answered {status}"))),
    }
}
