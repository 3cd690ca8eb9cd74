//! Decides whether an agent may read, write, connect, run or call: allow, escalate (ask a person) or deny.
//!
//! What permits matches narrowly, what restricts matches widely, and what cannot be proved escalates.
//!
//! ```
//! use bailiwick_policy::{Anchors, Decision, Layer, Policy};
//!
//! // A `Document` comes from any serde format.
//! let team = serde_json::from_str(r#"{
//!     "fs": { "read": ".", "write": "out", "deny": ".env" },
//!     "proc": { "allow": ["git *", "head *"], "deny": "git push --force*" }
//! }"#)?;
//! let policy = Policy::new(Layer::new("team", team), &Anchors::new("/srv/app"))?;
//!
//! assert!(policy.shell("git log | head -5 > out/log.txt").is_allowed());
//! assert_eq!(policy.shell("sh -c 'git -C api push -f'").decision(), Decision::Deny);
//! assert_eq!(policy.shell("git push origin $FLAGS").decision(), Decision::Escalate);
//!
//! let verdict = policy.read("api/.env");
//! assert_eq!((verdict.layer(), verdict.rule().map(|rule| rule.text())), ("team", Some(".env")));
//!
//! // A narrowing can only restrict.
//! let untrusted = policy.narrow(Layer::new("request", serde_json::from_str(r#"{"fs": {"write": false}}"#)?))?;
//! assert!(policy.write("out/a").is_allowed() && !untrusted.write("out/a").is_allowed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Document`] is what people write. [`Policy`] compiles it once and gives each [`Verdict`] without touching
//! the disk; [`OnDisk`] also follows links. [`Approvals`] takes escalations to an [`Approver`].

#![forbid(unsafe_code)]

mod affix;
mod approval;
mod braces;
mod class;
mod commands;
mod confinement;
mod digest;
mod disk;
mod document;
#[doc(hidden)]
pub mod files;
mod finding;
mod hosts;
mod layer;
mod lint;
mod lists;
mod names;
mod paths;
mod policy;
mod request;
mod shell;
mod verdict;
mod wildcard;

pub use approval::{Answer, Approvals, Approver, NoApprover, Question, Refusal, RefusalCause};
pub use commands::escape_word;
pub use confinement::{Coverage, Region};
pub use digest::Digest;
pub use disk::OnDisk;
pub use document::{Block, Document, EnvBlock, FsBlock, FsRules, Grant, Limits, Otherwise, Rules};
pub use finding::{Finding, LoadError};
pub use layer::{Anchors, Layer};
pub use lists::{Rule, RuleKey};
pub use paths::escape_path;
pub use policy::Policy;
pub use request::{Access, Request};
pub use verdict::{Decision, Ruling, Verdict};
