//! Runs agents: the loop between a model and its tools, and all that is built on it.
//!
//! An [`Agent`] is an [`Engine`](engine::Engine), a system prompt and a capsule of tools. It works on a [`Task`] in
//! a [`Thread`] until the model answers without calling a tool. Every call blocks, and needs no async runtime.
//!
//! ```
//! use std::sync::Arc;
//!
//! use bailiwick_runtime::engine::{HttpEngine, Provider};
//! use bailiwick_runtime::{Agent, Task, Thread};
//!
//! # let server = scripted_model::Server::scripted([scripted_model::Reply::text("Rye.")]);
//! # let base_url = server.url();
//! // For Ollama, `base_url` is http://localhost:11434/v1.
//! let engine = HttpEngine::new(Provider::at(base_url).model("qwen3"))?;
//! let agent = Agent::new(Arc::new(engine)).system("You run a bakery.");
//!
//! let outcome = agent.run(&mut Thread::in_memory(), Task::new("What sells best?"))?;
//! assert_eq!(outcome.text, "Rye.");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg(unix)]

pub mod agent;
pub mod budget;
pub mod builtin;
mod cancel;
pub mod dispatch;
pub mod engine;
pub mod eval;
pub mod flow;
pub mod notify;
mod parallel;
pub mod project;
mod reactor;
pub mod runs;
pub mod serve;
mod text;
pub mod thread;
pub mod trigger;
pub mod workspace;

pub use agent::{Agent, Entry, Outcome, Task};
pub use cancel::{Cancel, OnCancel};
pub use thread::{Thread, Threads};
