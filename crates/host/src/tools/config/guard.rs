//! What a project's code is kept from, whatever its config grants: the model's key, and what would outlast a request.

use bailiwick_policy::{Decision, Document, Layer, escape_path};
use bailiwick_resolve::Inheritance;
use bailiwick_sandbox::Sandbox;
use camino::Utf8PathBuf;
use serde_json::json;

use super::{ProjectConfig, THREADS};
use crate::secrets::Secrets;
use crate::tools::{Error, Options};
use crate::workspace::AUTHORITY;

/// Holds the threads, and what has been spent and approved.
const RUNS: &str = "runs";
/// In every tier, what a project runs, beyond what is kept from any agent.
const GUARDED: &str = "agents components prompts scripts";
/// The same, in the project alone.
const GUARDED_AT_ROOT: &str = "boot.md boot.vue server src/boot.md src/boot.vue .agents/components .agents/modules .agents/prompts .agents/scripts .agents/tools";
const BASE_URL: &str = "BAILIWICK_BASE_URL";
/// Local servers are given keys such as `ollama`, which are also words in other variables.
const SHORTEST_KEY: usize = 16;

impl ProjectConfig {
    /// Removes each variable that holds a model's key or the server's token, under any name, whatever `env` says.
    pub(in crate::tools) fn withhold(
        &self,
        options: &mut Options,
        secrets: &Secrets,
        inherited: &Inheritance,
    ) {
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
    pub(in crate::tools) fn guard(
        &self,
        sandbox: Sandbox,
        folders: impl Iterator<Item = Utf8PathBuf>,
    ) -> Result<Sandbox, Error> {
        if self.sources.is_empty() {
            return Ok(sandbox);
        }
        let root = sandbox.policy().root().to_owned();
        let names = || [AUTHORITY, GUARDED].into_iter().flat_map(str::split_whitespace);
        let in_tiers = folders.flat_map(|folder| names().map(move |name| folder.join(name)));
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
