//! The config is code, and so is run in a capsule with no grants.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::javascript::{Entry, Setup};
use bailiwick_capsule::{BoxError, Capsule, Kit, Tool};
use bailiwick_policy::{Anchors, Document, Layer, Policy};
use bailiwick_resolve::Kind;
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::{Implementation, Severity, Toolset};
use camino::Utf8Path;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILE, ProjectConfig};
use crate::tools::{Equip, Error, JavaScript, Options};

const READER: &str = "config.cjs";
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(in crate::tools) struct Config {
    pub(in crate::tools) policy: Option<Layer>,
    pub(in crate::tools) escalation: Option<Arc<Escalation>>,
    pub(in crate::tools) settings: ProjectConfig,
}

#[derive(Deserialize)]
struct Evaluated {
    policy: Option<String>,
    escalates: bool,
    settings: ProjectConfig,
}

/// The config's `policy.escalate(call)`.
pub(in crate::tools) struct Escalation {
    capsule: Capsule,
    module: String,
    /// How each TypeScript tool takes its arguments.
    pub(in crate::tools) implementations: Mutex<BTreeMap<String, Implementation>>,
}

impl Escalation {
    /// A function that throws or hangs has not said no.
    pub(in crate::tools) fn applies(&self, tool: &str, input: &Value) -> bool {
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

pub(in crate::tools) fn evaluate(
    root: &Utf8Path,
    options: &Options,
    equip: Equip<'_>,
) -> Result<Config, Error> {
    let file = root.join(FILE);
    if file.symlink_metadata().is_err() {
        // Passing over it would leave the agent with no policy, and no word of why.
        let mut others = Kind::CODE_EXTENSIONS.iter().map(|extension| file.with_extension(extension));
        let misnamed =
            |file| Err(Error::Config { file, message: format!("it is not read; rename it to {FILE}") });
        return others.find(|other| other.exists()).map_or_else(|| Ok(Config::default()), misnamed);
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
        launcher.with_file(READER, include_str!("reader.cjs")),
        ["read", "escalate"].map(|name| Tool::new(name, json!({}))),
    );
    Ok(Capsule::builder(policy).kit(kit).timeout(TIMEOUT).build()?)
}
