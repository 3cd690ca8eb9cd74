//! One HTTP request, to the guest and back.

use std::io;
use std::sync::Arc;

use bailiwick_capsule::ErrorKind;
use base64::prelude::{BASE64_STANDARD, Engine};
use camino::Utf8PathBuf;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::plan::Plan;
use super::routes::Found;
use crate::Cancel;
use crate::project::Error;
use crate::project::edition::Common;
use crate::project::guest::Visit;
use crate::project::scope::Scope;
use crate::serve::{Body, Request, Response};

/// All that a client is told of a fault, which may name files and rules.
pub(in crate::project) const FAILED: &str = "the route failed; the server's log says why";

/// Bytes, as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Text(String),
    Base64(String),
}

impl Part {
    fn of(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Base64(BASE64_STANDARD.encode(bytes)), |text| Self::Text(text.to_owned()))
    }
}

/// The first item of a route's call. Without a `body`, the further items are its parts.
#[derive(Deserialize)]
struct Head {
    status: u16,
    headers: Vec<(String, String)>,
    body: Option<Part>,
}

pub(in crate::project) fn respond(scope: &Scope, request: &Request) -> Result<Response, Error> {
    let words = request.path.split('/').filter(|word| !word.is_empty());
    let path: Result<Vec<_>, _> =
        words.map(|word| percent_decode_str(word).decode_utf8().map(String::from)).collect();
    // A route or a middleware must see the path that was matched, and a parameter may end up in a file's name.
    let has_dots = |word: &String| word.split(['/', '\\']).any(|part| part == "." || part == "..");
    let Some(path) = path.ok().filter(|path| !path.iter().any(has_dots)) else {
        return Ok(Response::error(400, "the path is not UTF-8, or has a `.` or `..` segment"));
    };
    let mut may_retry = true;
    loop {
        // A start serves every request, so no one client may cancel it.
        let server = scope.edition.common.server.get(&scope.edition, &Cancel::new())?;
        let (route, params, guest) = match (server.plan.routes.find(&request.method, &path), &server.guest) {
            (Found::Route(route, params), Some(guest)) => (route, params, guest),
            (Found::OtherMethods(methods), _) => {
                return Ok(Response::error(405, "this path takes another method")
                    .with_header("allow", methods.join(", ")));
            }
            _ => return Ok(Response::not_found()),
        };
        let program = &server.plan.program;
        let modules = server.plan.middleware.iter().chain([&route.file]).map(|file| program.module(file));
        let input = json!({ "modules": modules.collect::<Result<Vec<_>, _>>()?, "request": {
            "method": request.method, "url": address(request, &path), "headers": request.headers, "params": params,
            "peer": request.peer.ip(), "body": Part::of(&request.body),
        }});
        match guest.start(scope, "route", input) {
            Ok(visit) => {
                let (plan, file) = (server.plan.clone(), route.file.clone());
                return Reply { visit, plan, file, common: scope.edition.common.clone() }.into_response();
            }
            // The guest had ended before this call, so nothing has run.
            Err(error) if error.kind() == ErrorKind::Unavailable && std::mem::take(&mut may_retry) => {}
            Err(error) => return Err(program.failure(&route.file, &error)),
        }
    }
}

/// The request's URL, with one spelling of its path, so that a middleware's test of it cannot be dodged.
fn address(request: &Request, path: &[String]) -> String {
    let origin = request.header("host").and_then(|host| url::Url::parse(&format!("http://{host}")).ok());
    let Some(mut url) = origin.or_else(|| url::Url::parse("http://localhost").ok()) else {
        return String::new();
    };
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.clear().extend(path);
    }
    url.set_query(Some(request.query.as_str()).filter(|query| !query.is_empty()));
    url.into()
}

/// A route's call, as it answers.
struct Reply {
    visit: Visit,
    plan: Arc<Plan>,
    file: Utf8PathBuf,
    common: Arc<Common>,
}

impl Reply {
    fn into_response(mut self) -> Result<Response, Error> {
        let Head { status, headers, body } = self.item().unwrap_or(Err(Error::Cancelled))?;
        let is_events = headers
            .iter()
            .any(|(name, value)| name == "content-type" && value.starts_with("text/event-stream"));
        let body = match body {
            Some(whole) => {
                // Leaving before its end would cancel the call, and with it what the route has left running.
                self.visit.call.by_ref().for_each(drop);
                Body::Whole(self.bytes(whole)?)
            }
            None => Body::Parts(Box::new(std::iter::from_fn(move || self.part(is_events)))),
        };
        Ok(Response { status, headers, body })
    }

    fn item<T: DeserializeOwned>(&mut self) -> Option<Result<T, Error>> {
        let item = self.visit.call.next()?.map_err(|error| self.plan.program.failure(&self.file, &error));
        Some(
            item.and_then(|item| {
                serde_json::from_value(item).map_err(|error| Error::in_file(&self.file, error))
            }),
        )
    }

    fn bytes(&self, part: Part) -> Result<Vec<u8>, Error> {
        match part {
            Part::Text(text) => Ok(text.into_bytes()),
            Part::Base64(text) => {
                BASE64_STANDARD.decode(text).map_err(|error| Error::in_file(&self.file, error))
            }
        }
    }

    /// The status has been sent, so a failure can only be an event, or a broken connection.
    fn part(&mut self, is_events: bool) -> Option<io::Result<Vec<u8>>> {
        Some(match self.item()?.and_then(|part| self.bytes(part)) {
            Ok(bytes) => Ok(bytes),
            Err(error @ Error::Cancelled) => Err(io::Error::other(error)),
            Err(error) => {
                self.common.notice(format_args!("error: {error}"));
                let event = format!("data: {}\n\n", json!({ "type": "error", "content": FAILED }));
                if is_events { Ok(event.into_bytes()) } else { Err(io::Error::other(error)) }
            }
        })
    }
}
