//! Agent projects through `prompt`, `run` and `serve`, on Bun and on Node, against a scripted model.

#![cfg(test)]

mod example;
mod fixture;
#[path = "../confine/fixture.rs"]
#[expect(dead_code, reason = "another test's fixture")]
mod place;
mod policy;
mod prompts;
mod routes;
mod scripts;
mod server;
mod starting;
