//! From what went wrong on the wire to what the loop should do about it.

use std::time::Duration;

use genai::chat::ChatResponse;
use genai::webc;
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::engine::{Error, ErrorKind};

/// How servers say that a request is too long. There is no common code for it.
const OVERFLOW: [&str; 11] = [
    "context_length_exceeded", // OpenAI, Groq
    "context length",          // OpenAI, OpenRouter, vLLM, Mistral, LM Studio, Ollama
    "context window",          // OpenAI
    "context size",            // llama.cpp
    "context limit",           // Anthropic, when the reply would not fit
    "prompt is too long",      // Anthropic
    "input is too long",       // Bedrock
    "maximum prompt length",   // xAI
    "input token count",       // Gemini
    "model token limit",       // Kimi
    "reduce the length",       // Groq, Cerebras
];

pub(super) fn classify(error: &genai::Error, origin: &str) -> Error {
    match error {
        genai::Error::HttpError { status, body, headers, .. } => {
            let said = explanation(&parsed(body));
            let advice = match status.as_u16() {
                300..=399 => " (redirects are not followed: use the final URL)",
                401 => " (check the key)",
                404 => " (check the base URL, the format and the model)",
                _ => "",
            };
            let message =
                format!("the model server at {origin} answered {}{advice}: {said}", status.as_u16());
            let error = Error::new(kind(status.as_u16().into(), body), message);
            retry_after(headers).into_iter().fold(error, Error::with_retry_after)
        }
        genai::Error::ChatResponse { body, .. } => {
            let message =
                format!("the model server at {origin} failed during its reply: {}", explanation(body));
            Error::new(kind(status_in(body).unwrap_or(500), &body.to_string()), message)
        }
        genai::Error::WebStream { error, .. } => {
            match (error.downcast_ref(), error.downcast_ref::<reqwest::Error>()) {
                (Some(inner), _) => classify(inner, origin),
                (_, Some(inner)) if inner.is_connect() => {
                    let message = format!("cannot reach the model server at {origin}: {}", root_cause(inner));
                    Error::new(ErrorKind::Unreachable, message)
                }
                _ => {
                    let message = format!("the reply from {origin} broke off: {}", root_cause(&**error));
                    Error::new(ErrorKind::Transient, message)
                }
            }
        }
        other => Error::new(
            ErrorKind::Transient,
            format!("cannot read the reply from {origin}: {}", other.to_string().replace('\n', " ")),
        ),
    }
}

/// What a server sent for a request that was not streamed, whether or not genai understood it.
pub(super) fn body_of(answer: genai::Result<ChatResponse>) -> Option<Value> {
    match answer {
        Ok(response) => response.captured_raw_body,
        Err(genai::Error::ChatResponseGeneration { response_body, .. }) => Some(*response_body),
        Err(genai::Error::WebModelCall {
            webc_error:
                webc::Error::ResponseFailedNotJson { body, .. }
                | webc::Error::ResponseFailedInvalidJson { body, .. },
            ..
        }) => Some(parsed(&body)),
        Err(_) => None,
    }
}

/// For a server that answered 200 with no event. `body` is what it sent when it was asked for no stream.
pub(super) fn of_whole_answer(body: Option<Value>, origin: &str) -> Error {
    // Only a fault that shows again is taken to last: a stream can also break off before its first event.
    let is_fault = |body: &Value| match body.as_str() {
        Some(text) => !text.is_empty() && !text.contains("\ndata:") && !text.starts_with("data:"),
        None => ["choices", "content"].iter().all(|key| body.get(key).is_none_or(Value::is_null)),
    };
    let Some(body) = body.filter(is_fault) else {
        let message = format!("the model server at {origin} sent no event: check that it can stream");
        return Error::new(ErrorKind::Transient, message);
    };
    let advice = if body.is_string() { " (check the base URL)" } else { "" };
    let message =
        format!("the model server at {origin} answered 200 with no reply{advice}: {}", explanation(&body));
    Error::new(kind(status_in(&body).unwrap_or(400), &body.to_string()), message)
}

fn parsed(body: &str) -> Value {
    serde_json::from_str(body).unwrap_or_else(|_| body.trim().into())
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

fn kind(status: u64, body: &str) -> ErrorKind {
    let body = body.to_lowercase();
    match status {
        // OpenAI's 429 for an account that is out of credit.
        429 if body.contains("insufficient_quota") => ErrorKind::Rejected,
        // OpenAI's for one request that is over the limit for a minute, and so can never pass.
        429 if body.contains("request too large") => ErrorKind::Overflow,
        // Groq's for a call that the model wrote badly.
        400 if body.contains("tool_use_failed") => ErrorKind::Transient,
        408 | 409 | 429 => ErrorKind::Transient,
        413 => ErrorKind::Overflow,
        400 | 422 | 500 if OVERFLOW.iter().any(|phrase| body.contains(phrase)) => ErrorKind::Overflow,
        500 | 502.. => ErrorKind::Transient,
        _ => ErrorKind::Rejected,
    }
}

/// The status that an error in a 200's body would have had: OpenRouter and llama.cpp give it, the others a type.
fn status_in(body: &Value) -> Option<u64> {
    let error = body.get("error").unwrap_or(body);
    let by_type = || match error.get("type")?.as_str()? {
        "invalid_request_error" | "not_found_error" => Some(400),
        "authentication_error" | "permission_error" | "billing_error" | "insufficient_quota" => Some(403),
        "api_error" | "overloaded_error" | "rate_limit_error" | "server_error" => Some(500),
        _ => None,
    };
    error.get("code").and_then(Value::as_u64).filter(|code| (400..600).contains(code)).or_else(by_type)
}

fn explanation(body: &Value) -> String {
    // OpenRouter's own message is "Provider returned error".
    let places =
        ["/error/metadata/raw", "/error/message", "/0/error/message", "/message", "/error", "/detail", ""];
    places
        .into_iter()
        .find_map(|place| body.pointer(place)?.as_str())
        .map_or_else(|| body.to_string(), str::to_owned)
}

/// `retry-after-ms`, else `Retry-After` as seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let date = || {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        Some(then.duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds =
        number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after")).or_else(date)?;
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let read = |name: &'static str, value: &str| {
            retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(read("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(read("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(read("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(read("retry-after", "Fri, 31 Dec 9000 23:59:59 GMT").is_none(), "the weekday is wrong");
        assert!(read("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(1 << 20)));
        assert_eq!(read("retry-after", "1e99"), Some(Duration::MAX));
        assert_eq!(read("retry-after", "soon"), None);
    }

    #[test]
    fn a_200_without_events_is_judged_by_its_body() {
        let cases = [
            (r#"{"error": "unknown endpoint"}"#, ErrorKind::Rejected),
            (r#"{"code": 1008, "msg": "no balance", "choices": null}"#, ErrorKind::Rejected),
            ("<html>Sign in</html>", ErrorKind::Rejected),
            (r#"{"error": {"message": "over the context length"}}"#, ErrorKind::Overflow),
            (r#"{"error": {"code": 429}}"#, ErrorKind::Transient),
            (r#"{"error": {"type": "overloaded_error"}}"#, ErrorKind::Transient),
            (r#"{"choices": []}"#, ErrorKind::Transient),
            ("event: ping\ndata: {}", ErrorKind::Transient),
        ];
        for (body, kind) in cases {
            assert_eq!(of_whole_answer(Some(parsed(body)), "http://h").kind(), kind, "{body}");
        }
    }

    #[test]
    fn a_rate_limit_that_speaks_of_length_is_no_overflow() {
        assert_eq!(kind(429, "Please reduce the length of your prompt"), ErrorKind::Transient);
        assert_eq!(kind(400, "Please reduce the length of your prompt"), ErrorKind::Overflow);
        assert_eq!(kind(429, r#"{"error": {"code": "insufficient_quota"}}"#), ErrorKind::Rejected);
        assert_eq!(kind(529, "Overloaded"), ErrorKind::Transient);
    }
}
