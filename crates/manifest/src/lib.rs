//! Turns Bailiwick's authored formats into typed values, diagnostics and JSON Schema. Text goes in; nothing here
//! touches the disk.
//!
//! ```
//! use bailiwick_manifest::{EnvPart, Inputs, Manifest, Merged};
//!
//! let text = r#"
//! apiVersion: bailiwick/v1
//! kind: WorkspaceManifest
//! metadata: { slug: review, version: 1.0.0 }
//! spec:
//!   inputs:
//!     tone: { type: string, enum: [plain, strict], default: plain }
//!   env:
//!     - { name: TONE, value: "${input.tone}" }
//! "#;
//! let manifest = Manifest::read("review.yaml", text).into_result()?;
//! let inputs = Inputs::from([("tone".into(), "strict".into())]);
//! let spec = Merged::new(manifest.into(), Vec::new())?.bind(&inputs)?;
//! assert_eq!(spec.env[0].value.value, [EnvPart::Text("strict".into())]);
//!
//! // Every fault has a position, a stable code and a fix.
//! let report = Manifest::read("review.yaml", &text.replace("env:", "evn:"));
//! let fault = &report.diagnostics[0];
//! assert_eq!((fault.line, fault.column, fault.code), (8, 3, "unknown-key"));
//! assert_eq!(fault.fix, "did you mean `env`?");
//! # Ok::<(), bailiwick_manifest::Faults>(())
//! ```
//!
//! | File | Reader |
//! |---|---|
//! | A manifest | [`Manifest::read`] |
//! | `policy.yaml` | [`read_policy`] |
//! | A deliverable spec | [`DeliverableSpec::read`] |
//! | A template | [`check_template`] |
//! | `AGENTS.md` | [`Defaults::read`] |
//! | `agent.md`, `SKILL.md` | [`Agent::read`], [`Skill::read`] |
//! | A tool, flow or eval | [`Tool::read`], [`Flow::read`], [`Eval::read`] |
//!
//! Each gives a [`Report`], and [`Format::schema`] describes each to an editor.

#![forbid(unsafe_code)]

mod deliverable;
mod diagnostic;
mod manifest;
mod markdown;
mod names;
mod origin;
mod policy;
mod reader;
mod reference;
mod schema;
mod template;
mod yaml;

pub use deliverable::{ContentKind, ContractFile, DeliverableSpec, OutputContract, TargetSlot};
pub use diagnostic::{Diagnostic, Faults, Report, Severity, nearest};
pub use manifest::*;
pub use markdown::*;
pub use origin::{Located, Origin, Setting};
pub use policy::{WrittenPolicy, read_policy};
pub use reader::{MAX_FILE_SIZE, read_value};
pub use reference::{InvalidReference, Pin, Reference};
pub use schema::Format;
pub use template::check_template;
