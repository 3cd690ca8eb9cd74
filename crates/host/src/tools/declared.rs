//! Tools that Markdown files declare. The host runs each as a guest of its own, so that all tools share one gate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Context, Kit, Tool};
use bailiwick_manifest::{SecretText, Transport};
use bailiwick_policy::{Anchors, Block, Document, Layer, Policy};
use bailiwick_resolve::{AgentTool, Resource};
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::{Diagnostic, Toolset};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

use super::site::Site;
use super::{extend, http, mcp, script};
use crate::secrets::Secrets;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// What one file gave.
#[derive(Clone, Default)]
pub(super) struct Declared {
    pub(super) kit: Option<Kit>,
    pub(super) faults: Vec<Diagnostic>,
}

/// What every transport needs to know of its file.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) description: String,
    /// The real folder that the file is in.
    pub(super) folder: Utf8PathBuf,
    pub(super) timeout: Option<Duration>,
    pub(super) sandbox: Sandbox,
    /// The host's `PATH`.
    pub(super) search_path: std::ffi::OsString,
    secrets: Secrets,
    /// The secrets that it names and may not use.
    withheld: Vec<String>,
}

impl Declared {
    pub(super) fn read(site: &Site, path: &Utf8Path, resource: &Arc<Resource>) -> Self {
        Self::try_read(site, path, resource).unwrap_or_else(|error| Self {
            faults: vec![Diagnostic::error(path, "tool", error.to_string())],
            ..Self::default()
        })
    }

    fn try_read(site: &Site, path: &Utf8Path, resource: &Arc<Resource>) -> Result<Self, BoxError> {
        let file = AgentTool::new(resource)?;
        let tool = file.declared().ok_or("it is not a tool file")?;
        if let Some(key) = tool.frontmatter.unenforced.first() {
            return Err(format!(
                "`{}` is a restriction that is not enforced, so the tool is left out",
                key.as_str()
            )
            .into());
        }
        // A server has to be started to be listed, and is then given its secrets.
        let is_server = matches!(tool.transport, Transport::McpCommand { .. } | Transport::McpUrl { .. });
        if is_server && is_wholly_denied(site.sandbox.policy(), &file.name) {
            return Ok(Self::default());
        }
        let (lent, withheld): (Vec<_>, _) =
            tool.secrets().into_iter().map(str::to_owned).partition(|name| site.lends(resource, name));
        // Asking for a value now has it redacted from the start. A missing one is an error when the tool is called.
        lent.iter().for_each(|name| drop(site.secrets.get(name)));
        let is_inline =
            matches!(tool.transport, Transport::Script { code: bailiwick_manifest::Code::Inline(_), .. });
        let instructions = Some(tool.instructions.trim()).filter(|text| !text.is_empty() && !is_inline);
        let source = Source {
            name: file.name.clone(),
            description: tool
                .description
                .as_deref()
                .into_iter()
                .chain(instructions)
                .collect::<Vec<_>>()
                .join("\n\n"),
            folder: path.parent().unwrap_or(path).canonicalize_utf8()?,
            timeout: tool.timeout.or(site.options.timeout),
            search_path: site.options.path(),
            sandbox: site.sandbox.clone(),
            secrets: site.secrets.clone(),
            withheld,
        };
        let kit = match &tool.transport {
            Transport::Http { base, methods, headers, query } => {
                http::kit(&source, base, methods, headers, query)
            }
            Transport::Script { code, args, interpreter, secrets } => {
                script::kit(&source, code, args, interpreter.as_deref(), secrets, site)?
            }
            Transport::McpCommand { command, args, env } => {
                let server = mcp::Server::command(&source, command, args, env, site, resource);
                server.and_then(|server| server.kit(&source)).map_err(|error| source.hide(&error))?
            }
            Transport::McpUrl { url, headers } => mcp::Server::url(&source, url, headers)
                .and_then(|server| server.kit(&source))
                .map_err(|error| source.hide(&error))?,
        };
        Ok(Self { kit: Some(kit), faults: Vec::new() })
    }
}

impl Source {
    pub(super) fn secret(&self, name: &str) -> Result<String, BoxError> {
        if self.withheld.iter().any(|withheld| withheld == name) {
            return Err(format!(
                "a tool from a module or `.agents/` may use the secret `{name}` only if the agent's `secrets` or the \
                 project's `env.needs` names it"
            )
            .into());
        }
        Ok(self.secrets.require(name)?)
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

    pub(super) fn hide(&self, error: &BoxError) -> BoxError {
        self.redact(error.to_string()).into()
    }

    pub(super) fn redact(&self, text: String) -> String {
        self.secrets.redactor().text(text)
    }

    pub(super) fn patience(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The `tools/` folder that the file is in, directly or in a folder of its own.
    fn tools_folder(&self) -> &Utf8Path {
        self.folder.ancestors().take(2).find(|folder| folder.ends_with("tools")).unwrap_or(&self.folder)
    }

    /// A file counts as the tool's own code only in its tier's `tools/` or `scripts/`: naming it must not open just
    /// anything.
    pub(super) fn owns(&self, program: &Utf8Path) -> bool {
        let tools = self.tools_folder();
        [tools, &tools.with_file_name("scripts")].iter().any(|folder| program.starts_with(folder))
    }

    /// The sandbox with a program of the tool's in it, and the tool's folder if it has one.
    pub(super) fn exposing(&self, sandbox: Sandbox, program: &Utf8Path) -> Sandbox {
        let (tools, is_own) = (self.tools_folder(), self.owns(program));
        let own_folder = Some(self.folder.as_path()).filter(|folder| *folder != tools);
        is_own.then_some(program).into_iter().chain(own_folder).fold(sandbox, Sandbox::expose)
    }

    /// A kit whose calls go to `call`. That is made anew for each policy, with `sandbox` held to it.
    pub(super) fn kit<F>(
        &self,
        sandbox: Sandbox,
        tools: Vec<Tool>,
        call: impl Fn(Sandbox) -> F + Send + Sync + 'static,
    ) -> Kit
    where
        F: Fn(&str, Value, &Context) -> Result<Value, BoxError> + Send + Sync + 'static,
    {
        let tools = tools.into_iter().map(|tool| self.timeout.into_iter().fold(tool, Tool::with_timeout));
        extend::host_kit(sandbox, self.secrets.clone(), tools.collect(), call)
    }
}

/// Lets a program that is written in JavaScript load itself, the files that it imports and its packages.
pub(super) fn with_imports(sandbox: Sandbox, file: &Utf8Path, site: &Site) -> Result<Sandbox, BoxError> {
    if !matches!(file.extension(), Some("js" | "mjs" | "cjs" | "ts" | "mts")) {
        return Ok(sandbox);
    }
    let (program, _) = Toolset::compile(file, &|data| site.may_import(data, &[]))?;
    // It says whether a `.js` file is a module.
    let manifest = file
        .ancestors()
        .map(|folder| folder.join("package.json"))
        .find(|manifest| manifest.is_file() && !manifest.is_symlink());
    let code = program
        .sources()
        .iter()
        .map(AsRef::as_ref)
        .chain(program.code().packages())
        .chain(manifest.as_deref());
    Ok(code.fold(sandbox, Sandbox::expose))
}

/// Whether deny rules cover every tool that a server of this name could have.
fn is_wholly_denied(policy: &Policy, server: &str) -> bool {
    let any = format!("{server}.{}", "\u{1}".repeat(128));
    let blocks = policy.layers().filter_map(|layer| layer.document.tools.as_ref());
    blocks.filter(|block| block.deny.0.iter().all(|rule| !rule.starts_with('!'))).any(|block| {
        let tools = Some(Block { deny: block.deny.clone(), ..Block::default() });
        let alone =
            Policy::new(Layer::new("", Document { tools, ..Document::default() }), &Anchors::new("/"));
        alone.is_ok_and(|alone| !alone.tool(&any).is_allowed())
    })
}
