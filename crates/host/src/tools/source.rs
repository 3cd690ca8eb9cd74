//! What every kind of Markdown tool knows of its file, and what of the disk and the secrets its program gets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::{Code, SecretText, Transport};
use bailiwick_policy::Access;
use bailiwick_resolve::{AgentTool, Kind};
use bailiwick_sandbox::{Child, Command, Sandbox};
use bailiwick_toolset::Toolset;
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

use super::extend::host_kit;
use super::site::{Site, may_import};
use crate::secrets::Secrets;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const OTHER_CODE: [&str; 5] = ["py", "sh", "bash", "rb", "pl"];
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];

#[derive(Clone)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) description: String,
    /// The real folder that the file is in.
    pub(super) folder: Utf8PathBuf,
    pub(super) sandbox: Sandbox,
    /// The host's `PATH`.
    pub(super) search_path: OsString,
    timeout: Option<Duration>,
    /// The JSON that its program imports. That is data, so each policy decides whether it comes in.
    imported_data: Vec<Utf8PathBuf>,
    /// Whether it has a program, and a folder of its own.
    needs_folder: bool,
    /// The `scripts/` folders that its program may come from, besides its own tier's.
    scripts: Vec<Utf8PathBuf>,
    secrets: Secrets,
    /// The secrets that it names and may not use.
    withheld: Vec<String>,
}

impl Source {
    pub(super) fn new(
        site: &Site,
        path: &Utf8Path,
        file: &AgentTool,
        tool: &bailiwick_manifest::Tool,
    ) -> Result<Self, BoxError> {
        let (lent, withheld): (Vec<_>, _) =
            tool.secrets().into_iter().map(str::to_owned).partition(|name| site.lends(&file.resource, name));
        // Asking for a value now has it redacted from the start. A missing one is an error when the tool is called.
        lent.iter().for_each(|name| drop(site.secrets.get(name)));
        let is_inline = matches!(tool.transport, Transport::Script { code: Code::Inline(_), .. });
        let instructions = Some(tool.instructions.trim()).filter(|text| !text.is_empty() && !is_inline);
        let paragraphs: Vec<_> = tool.description.as_deref().into_iter().chain(instructions).collect();
        Ok(Self {
            name: file.name.clone(),
            description: paragraphs.join("\n\n"),
            folder: path.parent().unwrap_or(path).canonicalize_utf8()?,
            sandbox: site.sandbox.clone(),
            search_path: site.options.path(),
            timeout: tool.timeout.or(site.options.timeout),
            imported_data: Vec::new(),
            needs_folder: false,
            scripts: Vec::new(),
            secrets: site.secrets.clone(),
            withheld,
        })
    }

    /// The source as it is for the calls that are made under the policy of `sandbox`, which narrows its own.
    fn held_by(&self, sandbox: Sandbox) -> Self {
        Self { secrets: self.secrets.under(sandbox.policy()), sandbox, ..self.clone() }
    }

    /// Starts the tool's program, with the data of its own that the policy now leaves it.
    pub(super) fn spawn(&self, command: Command) -> Result<Child, BoxError> {
        let imported = self.imported_data.iter().filter(|file| self.may_import(file)).cloned();
        let mut paths: Vec<_> = imported.collect();
        if self.needs_folder {
            self.gather(&self.folder, &mut paths);
        }
        Ok(paths.into_iter().fold(self.sandbox.clone(), Sandbox::expose).spawn(command)?)
    }

    /// Adds the fewest paths that cover a folder of the tool's, less what a rule keeps from it, such as a `.env`. Says
    /// whether that is the whole folder. Code and packages always come in.
    fn gather(&self, folder: &Utf8Path, paths: &mut Vec<Utf8PathBuf>) -> bool {
        let (before, mut is_whole) = (paths.len(), true);
        for entry in folder.read_dir_utf8().into_iter().flatten().flatten() {
            let path = entry.path();
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && !PACKAGE_FOLDERS.contains(&entry.file_name()) => {
                    is_whole &= self.gather(path, paths);
                }
                // By itself, a link would bring in its target.
                Ok(kind) if kind.is_symlink() => {}
                Ok(kind)
                    if kind.is_dir()
                        || has_extension(path, &Kind::CODE_EXTENSIONS)
                        || has_extension(path, &OTHER_CODE)
                        || !self.is_restricted(path) =>
                {
                    paths.push(path.to_owned())
                }
                _ => is_whole = false,
            }
        }
        if is_whole {
            paths.splice(before.., [folder.to_owned()]);
        }
        is_whole
    }

    fn is_restricted(&self, file: &Utf8Path) -> bool {
        let seen = Utf8PathBuf::try_from(self.sandbox.as_seen(file));
        seen.ok().is_none_or(|seen| self.sandbox.policy().restriction(Access::Read, &seen).is_some())
    }

    /// A kit whose calls go to what `make` gives for each policy.
    pub(super) fn kit<F>(self, tools: Vec<Tool>, make: impl Fn(Self) -> F + Send + Sync + 'static) -> Kit
    where
        F: Fn(&str, Value, &Context) -> Result<Value, BoxError> + Send + Sync + 'static,
    {
        let limited = |tool| self.timeout.into_iter().fold(tool, Tool::with_timeout);
        let tools = tools.into_iter().map(limited).collect();
        host_kit(self.sandbox.clone(), self.secrets.clone(), tools, move |sandbox| {
            make(self.held_by(sandbox))
        })
    }

    pub(super) fn patience(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn secret(&self, name: &str) -> Result<String, BoxError> {
        if self.withheld.iter().any(|withheld| withheld == name) {
            return Err(format!(
                "a tool from a module or `.agents/` may use the secret `{name}` only if the agent's `secrets` or the \
                 project's `env.needs` names it"
            )
            .into());
        }
        Ok(self.secrets.require(name)?)
    }

    /// A secret for its program's environment, which the policy bounds as it does not a request of the host's.
    pub(super) fn secret_for_program(&self, name: &str) -> Result<String, BoxError> {
        self.secret(name)?;
        Ok(self.secrets.require_under(self.sandbox.policy(), name)?)
    }

    pub(super) fn reveal(&self, text: &SecretText) -> Result<String, BoxError> {
        text.secrets().try_for_each(|name| self.secret(name).map(drop))?;
        Ok(self.secrets.reveal(text)?)
    }

    pub(super) fn reveal_all(
        &self,
        texts: &BTreeMap<String, SecretText>,
    ) -> Result<Vec<(String, String)>, BoxError> {
        texts.iter().map(|(name, text)| Ok((name.clone(), self.reveal(text)?))).collect()
    }

    pub(super) fn redact(&self, text: String) -> String {
        self.secrets.redactor().text(text)
    }

    /// The `tools/` folder that the file is in, directly or in a folder of its own.
    fn tools_folder(&self) -> &Utf8Path {
        self.folder.ancestors().take(2).find(|folder| folder.ends_with("tools")).unwrap_or(&self.folder)
    }

    /// A file counts as the tool's own code only in its tier's `tools/` or a `scripts/`: naming it must not open just
    /// anything.
    pub(super) fn owns(&self, program: &Utf8Path) -> bool {
        let tools = self.tools_folder();
        let own = [tools.to_owned(), tools.with_file_name("scripts")];
        own.iter().chain(&self.scripts).any(|folder| program.starts_with(folder))
    }

    pub(super) fn with_scripts(self, scripts: Vec<Utf8PathBuf>) -> Self {
        Self { scripts, ..self }
    }

    pub(super) fn exposing(self, paths: impl IntoIterator<Item = impl AsRef<std::path::Path>>) -> Self {
        Self { sandbox: paths.into_iter().fold(self.sandbox, Sandbox::expose), ..self }
    }

    /// Brings in a program if it is the tool's own, and the tool's folder if it has one.
    pub(super) fn with_program(self, program: &Utf8Path) -> Self {
        let (needs_folder, own) = (self.folder != self.tools_folder(), self.owns(program).then_some(program));
        Self { needs_folder, ..self.exposing(own) }
    }

    /// Lets a program that is written in JavaScript load itself, the files that it imports and its packages.
    pub(super) fn with_imports(mut self, file: &Utf8Path) -> Result<Self, BoxError> {
        if !has_extension(file, &Kind::CODE_EXTENSIONS) {
            return Ok(self);
        }
        let (program, _) = Toolset::compile(file, &|data| self.may_import(data))?;
        let (data, code): (Vec<_>, Vec<_>) = program
            .sources()
            .iter()
            .map(Utf8PathBuf::as_path)
            .partition(|file| file.extension() == Some("json"));
        self.imported_data.extend(data.into_iter().map(Utf8Path::to_owned));
        // It says whether a `.js` file is a module.
        let manifest = file
            .ancestors()
            .map(|folder| folder.join("package.json"))
            .find(|manifest| manifest.is_file() && !manifest.is_symlink());
        Ok(self.exposing(code.into_iter().chain(program.code().packages()).chain(manifest.as_deref())))
    }

    fn may_import(&self, data: &Utf8Path) -> bool {
        may_import(&self.sandbox, self.sandbox.policy(), data, &[self.tools_folder().to_owned()])
    }
}

fn has_extension(file: &Utf8Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|extension| extensions.contains(&extension))
}
