//! HTTP tools. The host makes the request, under the policy's host rules, so that its secrets enter no capsule.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::SecretText;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{HttpClient, HttpRequest, HttpResponse};
use crate::tools::source::Source;
use crate::tools::text_of;

#[derive(Deserialize)]
struct Input {
    #[serde(default)]
    path: String,
    method: Option<String>,
    #[serde(default)]
    query: BTreeMap<String, Value>,
    body: Option<Value>,
}

pub(in crate::tools) fn kit(
    source: Source,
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
    let api = Arc::new(Api { base: base.clone(), headers: headers.clone(), query: query.clone(), usual });
    source.kit(vec![tool], move |source| {
        let (client, api) = (HttpClient::new(source.sandbox.clone(), source.patience()), api.clone());
        move |_: &str, input: Value, _: &Context| {
            let request = api.request(&source, serde_json::from_value(input)?)?;
            outcome(&request.method.clone(), &client.send(request)?)
        }
    })
}

/// What the tool's file fixes.
struct Api {
    base: SecretText,
    headers: BTreeMap<String, SecretText>,
    query: BTreeMap<String, SecretText>,
    /// The method of a call that names none.
    usual: String,
}

impl Api {
    fn request(&self, source: &Source, input: Input) -> Result<HttpRequest, BoxError> {
        let url =
            address(&source.reveal(&self.base)?, &input.path, &input.query, source.reveal_all(&self.query)?)?;
        Ok(HttpRequest {
            method: input.method.unwrap_or_else(|| self.usual.clone()),
            url: url.into(),
            headers: source.reveal_all(&self.headers)?,
            body: input.body,
        })
    }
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

fn outcome(method: &str, response: &HttpResponse) -> Result<Value, BoxError> {
    let (status, text) = (response.status, response.text());
    if !(200..300).contains(&status) {
        let status = ureq::http::StatusCode::from_u16(status)?;
        return Err(format!("the server answered {status}: {}", text.unwrap_or_default()).into());
    }
    let kind = response.media_type.as_deref().unwrap_or("data");
    let notes = [
        (response.method != method)
            .then(|| format!("the {method} was redirected, and this answers a GET of {}", response.url)),
        text.is_none()
            .then(|| format!("the body is {} bytes of {kind}, which are not text", response.body.len())),
    ];
    let note = notes.into_iter().flatten().reduce(|one, other| format!("{one}; {other}"));
    let body = text.map(|text| {
        kind.ends_with("json").then(|| exact_json(&text)).flatten().unwrap_or_else(|| text.into())
    });
    let keys =
        [("status", Some(status.into())), ("body", Some(body.into())), ("note", note.map(Value::from))];
    Ok(keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_would_be_rounded_stays_text() {
        assert_eq!(exact_json("[18446744073709551615, 0.5]"), Some(json!([u64::MAX, 0.5])));
        assert_eq!(exact_json(r#"{"ids": [12345678901234567890123]}"#), None);
    }
}
