//! An Axon project's `axon.config.ts`, which is code, and so is evaluated in a capsule with no grants.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::javascript::{Entry, Setup};
use bailiwick_capsule::{BoxError, Capsule, Kit, Tool};
use bailiwick_policy::{Anchors, Decision, Document, Layer, Policy, escape_path};
use bailiwick_resolve::Inheritance;
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::{Implementation, Severity, Toolset};
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::javascript::JavaScript;
use super::{Equip, Error, Options};
use crate::secrets::Secrets;

pub(super) const FILE: &str = "axon.config.ts";
/// Where in its workspace a project's threads are kept.
pub const THREADS: &str = "runs/threads";
/// Holds those, and what has been spent and approved.
const RUNS: &str = "runs";
/// In every tier, what is run, or says what is run and with which authority.
const GUARDED: &str = "AGENTS.md agents components evals flows manifests policy.json policy.yaml policy.yml prompts scripts secrets.json";
/// The same, in the project alone.
const GUARDED_AT_ROOT: &str = "boot.md boot.vue server src/boot.md src/boot.vue .agents/components .agents/modules .agents/prompts .agents/scripts .agents/tools";
const BASE_URL: &str = "BAILIWICK_BASE_URL";
/// Local servers are given keys such as `ollama`, which are also words in other variables.
const SHORTEST_KEY: usize = 16;
const READER: &str = "config.cjs";
const TIMEOUT: Duration = Duration::from_secs(10);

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

impl ProjectConfig {
    /// Removes each variable that holds a model's key or the server's token, under any name, whatever `env` says.
    pub(super) fn withhold(&self, options: &mut Options, secrets: &Secrets, inherited: &Inheritance) {
        let services = self.engine.iter().map(|engine| engine.service.clone());
        let services = services.chain(options.variable(BASE_URL));
        let usual = services.map(|service| format!("{}_API_KEY", service.trim().to_uppercase()));
        let provider =
            inherited.nearest(|defaults| defaults.provider.as_ref()).filter(|_| self.engine.is_none());
        let written = json!([self.engine.as_ref().map(|engine| &engine.options), provider]).to_string();
        let named = written.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned()));
        let names: Vec<_> =
            usual.chain(named).chain(["BAILIWICK_API_KEY", "BAILIWICK_TOKEN"].map(str::to_owned)).collect();

        let values = names.iter().flat_map(|name| [options.variable(name), secrets.get(name).ok().flatten()]);
        let keys: Vec<_> = values.flatten().filter(|value| value.trim().len() >= SHORTEST_KEY).collect();
        options.variables.retain(|name, value| {
            let holds_key = keys.iter().any(|key| value.to_string_lossy().contains(key.trim()));
            !holds_key && name != BASE_URL && names.iter().all(|withheld| name != withheld.as_str())
        });
    }

    /// Keeps from the agent what would outlast a request, and the records under `runs/`. A file that it wrote in
    /// one of the ladder's `folders`, or made there, could later run under a wider policy or redirect the engine.
    pub(super) fn guard(
        &self,
        sandbox: Sandbox,
        folders: impl Iterator<Item = Utf8PathBuf>,
    ) -> Result<Sandbox, Error> {
        if self.sources.is_empty() {
            return Ok(sandbox);
        }
        let root = sandbox.policy().root().to_owned();
        let in_tiers = folders.flat_map(|folder| GUARDED.split(' ').map(move |name| folder.join(name)));
        let guarded = in_tiers.chain(GUARDED_AT_ROOT.split(' ').map(|name| root.join(name)));
        let sandbox = guarded.fold(sandbox, Sandbox::protect);
        if [RUNS, THREADS].iter().all(|folder| sandbox.policy().read(folder).decision() == Decision::Deny) {
            return Ok(sandbox);
        }
        let mut document = Document::default();
        document.fs.get_or_insert_default().deny.any.0.push(escape_path(root.join(RUNS).as_str()));
        Ok(sandbox.narrow(Layer::new("the project's records", document))?)
    }
}

#[derive(Default)]
pub(super) struct Config {
    pub(super) policy: Option<Layer>,
    pub(super) escalation: Option<Arc<Escalation>>,
    pub(super) settings: ProjectConfig,
}

#[derive(Deserialize)]
struct Evaluated {
    policy: Option<String>,
    escalates: bool,
    settings: ProjectConfig,
}

/// The config's `policy.escalate(call)`.
pub(super) struct Escalation {
    capsule: Capsule,
    module: String,
    /// How each TypeScript tool takes its arguments.
    pub(super) implementations: Mutex<BTreeMap<String, Implementation>>,
}

impl Escalation {
    /// A function that throws or hangs has not said no.
    pub(super) fn applies(&self, tool: &str, input: &Value) -> bool {
        let (module, function) = tool.rsplit_once('.').unwrap_or(("", tool));
        let call = json!({ "tool": tool, "module": module, "fn": function, "args": self.arguments(tool, input), "input": input });
        self.capsule.call("escalate", &json!({ "file": self.module, "input": call }))
            != Ok(Value::Bool(false))
    }

    fn arguments(&self, tool: &str, input: &Value) -> Vec<Value> {
        let implementations = self.implementations.lock();
        let Some(own) = implementations.get(tool) else { return vec![input.clone()] };
        let mut arguments: Vec<_> =
            own.parameters.iter().map(|name| input.get(name).cloned().unwrap_or_default()).collect();
        if let Some(Value::Array(rest)) = arguments.pop_if(|_| own.variadic) {
            arguments.extend(rest);
        }
        arguments
    }
}

pub(super) fn evaluate(root: &Utf8Path, options: &Options, equip: Equip<'_>) -> Result<Config, Error> {
    let file = root.join(FILE);
    if file.symlink_metadata().is_err() {
        return Ok(Config::default());
    }
    read(root, &file, options, equip).map_err(|error| Error::Config { file, message: error.to_string() })
}

fn read(root: &Utf8Path, file: &Utf8Path, options: &Options, equip: Equip<'_>) -> Result<Config, BoxError> {
    let (compiled, module) = Toolset::compile(file, &|data| data.starts_with(root))?;
    let errors = compiled.diagnostics().iter().filter(|fault| fault.severity == Severity::Error);
    let errors: String = errors.map(|fault| format!("\n  {fault}")).collect();
    let module = module
        .filter(|_| errors.is_empty())
        .map(|name| format!("./{name}"))
        .ok_or(format!("it has errors:{errors}"))?;

    let capsule = capsule(root, &compiled, options, equip)?;
    let configs = compiled.code().origins().filter(|(source, _)| source.file_stem() == Some("module.config"));
    let imported: BTreeMap<_, _> =
        configs.filter_map(|(source, module)| Some((source.parent()?.file_name()?, module))).collect();
    let Evaluated { policy, escalates, settings } =
        serde_json::from_value(capsule.call("read", &json!({ "file": module, "input": imported }))?)?;
    if let Some(key) =
        settings.unknown.iter().find(|key| strsim::damerau_levenshtein(&key.to_lowercase(), "policy") <= 3)
    {
        return Err(format!("`{key}` is not a key; did you mean `policy`?").into());
    }
    let document = |text: String| serde_json::from_value::<Document>(serde_json::from_str(&text)?);
    let policy = policy.map(document).transpose().map_err(|error| format!("policy: {error}"))?;
    let packages = compiled.code().packages().map(Utf8Path::to_owned);
    let sources = compiled.sources().iter().chain(compiled.consulted()).cloned().chain(packages).collect();
    Ok(Config {
        policy: policy.map(|document| Layer::new(file.as_str(), document)),

        escalation: escalates
            .then(|| Arc::new(Escalation { capsule, module, implementations: Mutex::default() })),
        settings: ProjectConfig { sources, ..settings },
    })
}

fn capsule(
    root: &Utf8Path,
    compiled: &Toolset,
    options: &Options,
    equip: Equip<'_>,
) -> Result<Capsule, BoxError> {
    let policy =
        Policy::new(Layer::new("the evaluation of a config", Document::default()), &Anchors::new(root))?;
    let entry = |name: &str| {
        let parameters = Some(vec!["file".to_owned(), "input".to_owned()]);
        (
            name.to_owned(),
            Entry { module: Some(READER.into()), export: vec![name.to_owned()], parameters, variadic: false },
        )
    };
    let setup = Setup { tools: ["read", "escalate"].map(entry).into(), ..Setup::default() };
    let launcher = JavaScript::new(
        options.equipped(Sandbox::new(policy.clone()), equip)?,
        compiled.code().clone(),
        setup,
        options,
    );
    let kit = Kit::new(
        launcher.with_file(READER, include_str!("config.cjs")),
        ["read", "escalate"].map(|name| Tool::new(name, json!({}))),
    );
    Ok(Capsule::builder(policy).kit(kit).timeout(TIMEOUT).build()?)
}
