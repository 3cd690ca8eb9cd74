//! What a host can add to a workspace's tools, and build beside them.

use std::sync::Arc;

use bailiwick_capsule::{BoxError, Context, Guest, InProcess, Kit, Tool};
use bailiwick_resolve::Snapshot;
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::{Code, Dialect, Toolset};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

use super::site::folders_of;
use super::{Error, JavaScript, Tools};
use crate::secrets::Secrets;
use crate::workspace::Workspace;

impl Tools {
    /// The workspace that they are of.
    pub fn workspace(&self) -> &Workspace {
        &self.site.workspace
    }

    /// What the project's `axon.config.ts` says, apart from its policy.
    pub fn config(&self) -> &super::ProjectConfig {
        &self.site.config
    }

    /// The project's folder, or the agent's, where tools start.
    pub fn folder(&self) -> &Utf8Path {
        &self.site.folder
    }

    /// What they are confined by, before any narrowing.
    pub fn sandbox(&self) -> &Sandbox {
        &self.site.sandbox
    }

    /// The workspace's secrets, as they were when the tools were opened.
    pub fn secrets(&self) -> &Secrets {
        &self.site.secrets
    }

    /// The ladder as it now is, with `.agents/` if the project opts in.
    pub fn ladder(&self) -> Result<Snapshot, Error> {
        self.site.ladder()
    }

    /// A kit whose tools run on threads of the host, for [`Capsule::with_kit`](super::Capsule::with_kit).
    /// `make` is called for each policy that calls are made under,
    /// with the sandbox held to it, and gives a function of the tool's name and input. That function is unconfined:
    /// it must do its work through the sandbox. Secrets are redacted from what it returns.
    pub fn host_kit<F>(&self, tools: Vec<Tool>, make: impl Fn(Sandbox) -> F + Send + Sync + 'static) -> Kit
    where
        F: Fn(&str, Value, &Context) -> Result<Value, BoxError> + Send + Sync + 'static,
    {
        host_kit(self.sandbox().clone(), self.secrets().clone(), tools, make)
    }

    /// Compiles files that hold no tools, and all that they import, under the tools' rules for imports.
    pub fn compile(&self, files: &[Utf8PathBuf], dialect: &Dialect) -> Result<Toolset, Error> {
        let folders = folders_of(files);
        Ok(Toolset::compile_all(files, dialect, &|data| self.site.may_import(data, &folders))?)
    }

    /// A launcher of the JavaScript guest on a host's own code, confined as the tools are, with their globals and
    /// `axon.tools`. Give its kit to a [companion](bailiwick_capsule::Capsule::companion) of the tools' capsule.
    /// `entries` are the files that were [compiled](Self::compile).
    pub fn javascript(&self, code: Code, entries: &[Utf8PathBuf]) -> JavaScript {
        let mut setup = self.catalogue.lock().setup();
        setup.tools.values_mut().for_each(|entry| entry.module = None);
        JavaScript::new(self.sandbox().clone(), code, setup, &self.site.options)
            .with_own_folders(folders_of(entries))
    }
}

pub(super) fn host_kit<F>(
    sandbox: Sandbox,
    secrets: Secrets,
    tools: Vec<Tool>,
    make: impl Fn(Sandbox) -> F + Send + Sync + 'static,
) -> Kit
where
    F: Fn(&str, Value, &Context) -> Result<Value, BoxError> + Send + Sync + 'static,
{
    let names: Vec<_> = tools.iter().map(|tool| tool.name().to_owned()).collect();
    let launcher = InProcess::new(move |terms| {
        let call = Arc::new(make(terms.confine(sandbox.clone())?));
        Ok(names.iter().fold(Guest::new(), |guest, name| {
            let (call, secrets, own) = (call.clone(), secrets.clone(), name.clone());
            // A server may repeat a secret, and a result goes to the model.
            guest.tool(name, move |input, context| {
                let (outcome, redactor) = (call(&own, input, context), secrets.redactor());
                outcome
                    .map(|value| redactor.value(value))
                    .map_err(|error| redactor.text(error.to_string()).into())
            })
        }))
    });
    Kit::new(launcher, tools)
}
