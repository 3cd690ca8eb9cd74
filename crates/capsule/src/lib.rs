//! Calls tools in a supervised subprocess, behind the policy gate.
//!
//! A [`Capsule`] checks each call against the policy's tool rules and the tool's schema, then sends it to a
//! *guest*: any program that speaks the [wire protocol](wire). A [`Launcher`] starts guests as they are needed,
//! one for each narrowing of the policy. A throw, a crash or a hang is a [`CallError`], and the next call works.
//!
//! ```
//! use bailiwick_capsule::{Capsule, ErrorKind, Guest, InProcess, Kit, Tool};
//! use bailiwick_policy::{Anchors, Layer, Policy};
//! use serde_json::{Value, json};
//!
//! // A real host gives `Sandboxed` a program whose `main` serves this guest.
//! let guest = Guest::new().tool("text.shout", |input: Value, _| Ok(input["text"].as_str().map(str::to_uppercase)));
//! let shout = Tool::new("text.shout", json!({ "properties": { "text": { "type": "string" } } }));
//! let kit = Kit::new(InProcess::new(move |_| Ok(guest.clone())), [shout]);
//!
//! let policy = Policy::new(Layer::new("team", Default::default()), &Anchors::new("/srv/app"))?;
//! let capsule = Capsule::builder(policy).kit(kit).build()?;
//! assert_eq!(capsule.call("text.shout", &json!({ "text": "hey" }))?, "HEY");
//!
//! let quiet = capsule.narrow(Layer::new("request", serde_json::from_str(r#"{"tools": {"deny": "text.*"}}"#)?))?;
//! assert_eq!(quiet.call("text.shout", &json!({})).map_err(|error| error.kind()), Err(ErrorKind::Refused));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate needs no async runtime. A [`Call`] can be waited for, iterated over or awaited.

#![cfg(unix)]

mod builder;
mod call;
mod capsule;
mod error;
mod event;
mod gate;
mod guest;
pub mod javascript;
mod launcher;
mod pool;
mod process;
mod redact;
mod tool;
pub mod wire;

pub use builder::Builder;
pub use call::{Call, CallId, Canceller};
pub use capsule::Capsule;
pub use error::{BoxError, CallError, DuplicateTool, ErrorKind};
pub use event::{Event, Stream};
pub use guest::{Context, Guest};
#[cfg(feature = "sandbox")]
pub use launcher::Sandboxed;
pub use launcher::{InProcess, Launcher, Running, Started, Terms, Trace};
pub use redact::Redactor;
pub use tool::{Kit, Tool};
