//! The Model Context Protocol, as far as tools go: a client for the servers that tool files name, and a server.

mod approver;
mod client;
mod remote;
mod serve;
mod stdio;

use std::io::{self, BufRead, Read};

use serde_json::{Value, json};

pub use self::approver::McpApprover;
pub(super) use self::client::Server;
pub(super) use self::serve::serve;

/// The revisions that are spoken, newest first. Their tool messages differ only by optional fields.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

const METHOD_NOT_FOUND: i32 = -32601;

fn identity() -> Value {
    json!({ "name": "bailiwick", "version": env!("CARGO_PKG_VERSION") })
}

fn notification(method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

fn response(id: &Value, outcome: Result<Value, (i32, String)>) -> Value {
    let (key, body) = outcome.map_or_else(
        |(code, message)| ("error", json!({ "code": code, "message": message })),
        |result| ("result", result),
    );
    [("jsonrpc", "2.0".into()), ("id", id.clone()), (key, body)].into_iter().collect()
}

/// The next line, or `None` at the end.
fn read_line(input: &mut impl BufRead, most: usize) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match input.take(most as u64 + 1).read_until(b'\n', &mut line)? {
        0 => Ok(None),
        length if length > most => {
            Err(io::Error::other(format!("a message is longer than {} MiB", most >> 20)))
        }
        _ => Ok(Some(line)),
    }
}

fn line_of(message: &Value) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
