//! The model on loopback. It reads a file and then answers, so its answer shows that a tool really ran.

use scripted_model::{Reply, Request};
use serde_json::json;

pub(crate) const STOCK: &str = "12 rye\n";
pub(crate) const ANSWER: &str = "Twelve loaves are left.";

pub(crate) fn reply(request: &Request) -> Reply {
    let reply = match request.raw.contains(STOCK.trim()) {
        true => Reply::text(ANSWER),
        false => Reply::call("read.file", json!({ "path": "workspace/state/stock.md" })),
    };
    reply.cost(0.001)
}
