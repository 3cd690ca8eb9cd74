//! An Axon project's `axon.config.ts`.

mod evaluate;
mod guard;

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8PathBuf;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) use self::evaluate::{Config, Escalation, evaluate};

pub(super) const FILE: &str = "axon.config.ts";
/// Where in its workspace a project's threads are kept.
pub const THREADS: &str = "runs/threads";

/// What `axon.config.ts` says, apart from its policy.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProjectConfig {
    /// Who the agent is: its `name`, its `description`, and whatever else the author likes.
    pub identity: Map<String, Value>,
    /// Where its model is served.
    pub engine: Option<EngineConfig>,
    /// The options of each module that it lists, by the module's name.
    pub modules: BTreeMap<String, Map<String, Value>>,
    /// The variables that pass in.
    pub env: EnvConfig,
    /// Whether `.agents/` is on its ladder.
    pub workspace: bool,
    /// Its keys that mean nothing here.
    pub unknown: Vec<String>,
    /// The file, all that it imports, and the paths that decide what those imports are. It is empty where there is no such file.
    #[serde(skip)]
    pub sources: Vec<Utf8PathBuf>,
}

/// An `engine`, such as `Ollama({ model })`.
#[derive(Clone, Deserialize)]
#[non_exhaustive]
pub struct EngineConfig {
    /// The function's name.
    pub service: String,
    /// Its argument.
    pub options: Map<String, Value>,
}

impl fmt::Debug for EngineConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EngineConfig").field("service", &self.service).finish_non_exhaustive()
    }
}

/// The `env` of a config.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvConfig {
    /// Secrets that the agent cannot work without.
    pub needs: Vec<String>,
    /// Host variables that pass in if they are set.
    pub passthrough: Vec<String>,
}
