//! One HTTP request, to the guest and back.

use std::io;

use bailiwick_capsule::{BoxError, ErrorKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::routes::Found;
use crate::Cancel;
use crate::project::Error;
use crate::project::guest::Visit;
use crate::project::scope::Scope;
use crate::serve::{Body, Request, Response};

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

    fn into_bytes(self) -> Result<Vec<u8>, BoxError> {
        Ok(match self {
            Self::Text(text) => text.into_bytes(),
            Self::Base64(text) => BASE64_STANDARD.decode(text)?,
        })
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
            Ok(visit) => return receive(visit).map_err(|error| Error::in_file(&route.file, error)),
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

fn receive(mut visit: Visit) -> Result<Response, BoxError> {
    let Head { status, headers, body } =
        serde_json::from_value(visit.call.next().ok_or("it gave no response")??)?;
    let body = match body {
        Some(whole) => {
            // Leaving before its end would cancel the call, and with it what the route has left running.
            visit.call.by_ref().for_each(drop);
            Body::Whole(whole.into_bytes()?)
        }
        None => Body::Parts(Box::new(std::iter::from_fn(move || {
            let visit = &mut visit;
            let decode = |item| serde_json::from_value::<Part>(item)?.into_bytes();
            Some(visit.call.next()?.map_err(BoxError::from).and_then(decode).map_err(io::Error::other))
        }))),
    };
    Ok(Response { status, headers, body })
}
