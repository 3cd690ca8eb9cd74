//! Resolves an agent's resources on a ladder of scopes.
//!
//! A resource has a [`Kind`] and a name and lives in a [`Tier`]. The nearest tier wins, prose accumulates, and
//! authority only narrows. One lookup serves every kind.
//!
//! ```
//! use bailiwick_resolve::{Inputs, Memory, Snapshot, Tier, Tiers};
//!
//! let manifest = |role: &str| format!("
//! apiVersion: bailiwick/v1
//! kind: WorkspaceManifest
//! extends: primary-agent-base@1.0.0
//! metadata: {{ slug: review, version: 1.0.0 }}
//! spec: {{ agent: {{ slug: reviewer, role: {role} }} }}");
//!
//! // A tier is usually a folder: see `Tiers::discover` and `Tiers::with`.
//! let tiers = Tiers::new()
//!     .with_source(Tier::Org, Memory::new("acme").with("manifests/review.yaml", manifest("auditor")))
//!     .with_source(Tier::Biome, Memory::new("kit").with("manifests/review.yaml", manifest("engineer")));
//!
//! let bound = Snapshot::open(&tiers)?.compose("review@^1")?.bind(&Inputs::new())?;
//! assert_eq!(bound.lineage[0].tier, Tier::Org);
//! assert_eq!(bound.agent.and_then(|agent| agent.role).as_deref(), Some("auditor"));
//! # Ok::<(), bailiwick_resolve::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Say where the tiers are | [`Tiers`], and [`Source`] for one that is not a folder |
//! | Look a name up | [`Snapshot::find`], [`Snapshot::explain`], [`Snapshot::resources`] |
//! | Get what an image is built from | [`Snapshot::compose`], then [`Composition::bind`] |
//! | Get a workspace's agent and its policy | [`Snapshot::agent`] |
//! | Serve many threads for a long time | [`Resolver`] |

#![forbid(unsafe_code)]

mod agent;
mod bound;
mod compose;
pub mod deployed;
mod error;
#[doc(hidden)]
pub mod files;
mod inherit;
mod kind;
mod ladder;
mod resolver;
mod source;
mod system;
mod tiers;
mod watch;

pub use agent::{Agent, AgentTool, Program, ToolDefinition};
pub use bailiwick_manifest::{EnvVar, Inputs, Pin, Reference};
pub use bound::{Ancestor, Bound, Bundle, BundlePart, Content, Deliverable, Seed};
pub use compose::Composition;
pub use error::Error;
pub use inherit::{Ceiling, Inheritance, Prose, refuse_unenforced};
pub use kind::{Definition, Kind};
pub use ladder::{Resolution, Resource, Snapshot};
pub use resolver::Resolver;
pub use source::{Entry, Folder, Memory, Source, Stamp};
pub use tiers::{Tier, Tiers};
