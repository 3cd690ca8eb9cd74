//! Where tools are found, and the sandbox that they run in.

mod project;

use std::collections::BTreeSet;
use std::sync::Arc;

use bailiwick_manifest::nearest;
use bailiwick_policy::{Access, Document, Layer, Policy};
use bailiwick_resolve::{AgentTool, Kind, Pin, Resource, Snapshot, Tier};
use bailiwick_sandbox::Sandbox;
use camino::{Utf8Path, Utf8PathBuf};

use super::config::{self, Escalation, ProjectConfig};
use super::{Diagnostic, Equip, Error, Holder, Options};
use crate::confine;
use crate::image::Image;
use crate::secrets::{self, KeyFile, Secrets};
use crate::workspace::Workspace;

pub(super) struct Site {
    pub(super) workspace: Workspace,
    agent: Option<String>,
    pub(super) config: ProjectConfig,
    /// The project's folder, or the agent's.
    pub(super) folder: Utf8PathBuf,
    pub(super) sandbox: Sandbox,
    pub(super) options: Options,
    pub(super) escalation: Option<Arc<Escalation>>,
    /// The names of the secrets that the holder itself asks for.
    secret_names: Vec<String>,
    pub(super) secrets: Secrets,
}

impl Site {
    pub(super) fn open(
        workspace: &Workspace,
        holder: &Holder,
        options: Options,
        equip: Equip<'_>,
    ) -> Result<Self, Error> {
        let surroundings = workspace.surroundings();
        let mut site = match holder {
            Holder::Agent(name) => Self::of_agent(workspace.held()?, name, options)?,
            Holder::AgentInImage(name, image) => Self::in_image(workspace.held()?, name, image, options)?,
            Holder::Project { policy } => Self::of_project(surroundings, policy.as_ref(), options, equip)?,
        };
        site.secrets = site.secrets.under(site.sandbox.policy());
        if site.agent.is_some() {
            site.sandbox = site.secrets.pass_in(site.sandbox, &site.secret_names)?;
        }
        // A tool that could write a tool file, or make a folder for one, could name any secret in it.
        let ladder = site.workspace.snapshot()?.with_shared();
        let folders = ladder
            .folders()
            .map(|(_, folder)| folder)
            .chain([site.folder.clone()])
            .flat_map(|folder| [folder.join("tools"), folder.join("modules")]);
        let sandbox = folders.chain(site.script_folders()?).fold(site.sandbox, Sandbox::protect);
        let sandbox = site.options.equipped(sandbox, equip)?;

        let sandbox = site.config.guard(sandbox, ladder.folders().map(|(_, folder)| folder))?;
        site.sandbox =
            KeyFile::find(surroundings.home.as_deref(), &site.options.variables).conceal(sandbox)?;
        Ok(site)
    }

    fn of_agent(workspace: Workspace, name: &str, options: Options) -> Result<Self, Error> {
        let view = workspace.adjusted_view(name, &options.adjustments)?;
        let secrets = workspace.secrets(&options.variables)?;
        Ok(Self {
            sandbox: confine::as_agent(&view, &options.narrowings)?,
            workspace,
            agent: Some(name.to_owned()),
            config: ProjectConfig::default(),
            folder: view.folder,
            options,
            escalation: None,
            secret_names: view.secrets,
            secrets,
        })
    }

    fn in_image(workspace: Workspace, name: &str, image: &Image, options: Options) -> Result<Self, Error> {
        let site = Self::of_agent(workspace, name, options)?;
        let home = site.workspace.surroundings().home.as_deref();
        let sandbox = site.secrets.in_image(image, None, &site.options.narrowings, home)?;
        // A manifest's own policy does not say which of a file's functions the agent's `tools` name.
        let Layer { name, document: Document { tools, .. } } = site.workspace.agent(name)?.grants()?;
        let sandbox = sandbox.narrow(Layer::new(name, Document { tools, ..Document::default() }))?;

        Ok(Self { sandbox, ..site })
    }

    pub(super) fn ladder(&self) -> Result<Snapshot, Error> {
        let ladder = self.workspace.snapshot()?;
        Ok(if self.config.workspace { ladder.with_shared() } else { ladder })
    }

    /// The tool files as they now are.
    pub(super) fn files(&self) -> Result<Vec<Arc<Resource>>, Error> {
        if let Some(name) = &self.agent {
            return Ok(self
                .workspace
                .agent(name)?
                .tools
                .into_iter()
                .map(|AgentTool { resource, .. }| resource)
                .collect());
        }
        let ladder = self.ladder()?;
        let mut names: Vec<_> = ladder.resources(Kind::Tool)?.into_iter().map(|file| file.name()).collect();
        names.dedup();
        // Unlike `winners`, this fails for a name that two modules claim, rather than leaving it out.
        let winners = names.into_iter().map(|name| Ok(ladder.lookup(Kind::Tool, name)?.cloned()));
        winners.filter_map(Result::transpose).collect()
    }

    /// The ladder that its tools' programs are on.
    pub(super) fn own_ladder(&self) -> Result<Snapshot, Error> {
        let ladder = self.ladder()?;
        let Some(name) = &self.agent else { return Ok(ladder) };
        Ok(ladder.ladder_of(ladder.find(Kind::Agent, name, &Pin::Any)?)?)
    }

    /// The `scripts/` folders in which a file would be run as one of its tools, with that tool's secrets.
    fn script_folders(&self) -> Result<BTreeSet<Utf8PathBuf>, Error> {
        let (ladder, files) = (self.own_ladder()?, self.files()?);
        Ok(files
            .iter()
            .filter_map(|tool| ladder.program(tool))
            .flat_map(|program| program.searched)
            .collect())
    }

    /// Warnings of each secret that the holder asks for and does not get, and of values that cannot be redacted.
    pub(super) fn secret_faults(&self) -> impl Iterator<Item = Diagnostic> {
        let fault = |name: &String| self.secrets.require_under(self.sandbox.policy(), name).err();
        let missing = self.secret_names.iter().filter_map(fault);
        let unredactable = self.secrets.verify().err().map(|error| {
            Diagnostic::warning(self.workspace.home().join(secrets::FILE), "secret", error.to_string())
        });
        missing.map(|error| self.warning("secret", error.to_string())).chain(unredactable)
    }

    /// Warnings of each entry of the agent's `tools` that names a function which its file does not have.
    pub(super) fn unmet_grants(&self, tools: Vec<&str>) -> Vec<Diagnostic> {
        let Some(agent) = self.agent.as_ref().and_then(|name| self.workspace.agent(name).ok()) else {
            return Vec::new();
        };
        let is_beneath =
            |name: &str, outer: &str| name.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'));
        let is_unmet = |name: &&str| {
            agent.tools.iter().any(|file| is_beneath(name, &file.name))
                && !tools.iter().any(|tool| tool == name || is_beneath(tool, name))
        };
        let names = agent.definition.tools.iter().flatten().map(|grant| grant.name.as_str());
        let warn = |name: &str| {
            let meant =
                nearest(name, tools.iter().copied()).map(|meant| format!("; did you mean `{meant}`?"));
            self.warning(
                "unknown-tool",
                format!("there is no tool named `{name}`{}", meant.unwrap_or_default()),
            )
        };
        names.filter(|name| !name.contains('*')).filter(is_unmet).map(warn).collect()
    }

    /// A warning about the holder's own file.
    fn warning(&self, code: &'static str, message: String) -> Diagnostic {
        let file = self.folder.join(if self.agent.is_some() { "agent.md" } else { config::FILE });
        Diagnostic::warning(file, code, message)
    }

    /// Whether a tool file may use a secret. A module or `.agents/` gets only those that its holder names.
    pub(super) fn lends(&self, file: &Resource, secret: &str) -> bool {
        !is_borrowed(file)
            || self.secret_names.iter().any(|own| own == secret)
            || self.sandbox.policy().passes_env(secret)
    }

    /// Whether a tool may import this JSON: as part of its own code, or as something that it could read anyway.
    pub(super) fn may_import(&self, file: &Utf8Path, tool_folders: &[Utf8PathBuf]) -> bool {
        may_import(&self.sandbox, self.sandbox.policy(), file, tool_folders)
    }
}

/// As [`Site::may_import`], under a narrowing of the sandbox's policy.
pub(super) fn may_import(
    sandbox: &Sandbox,
    policy: &Policy,
    file: &Utf8Path,
    tool_folders: &[Utf8PathBuf],
) -> bool {
    let is_in_tool_folder = tool_folders.iter().any(|folder| file.starts_with(folder));
    let Ok(file) = &Utf8PathBuf::try_from(sandbox.as_seen(file)) else { return false };
    let is_own = file.file_name() == Some("package.json")
        && policy.root().starts_with(file.parent().unwrap_or(file))
        || file.iter().any(|part| part == "node_modules")
        || is_in_tool_folder
        || ["src", "lib"].iter().any(|code| file.starts_with(policy.root().join(code)));
    policy.read(file).is_allowed() || (is_own && policy.restriction(Access::Read, file).is_none())
}

/// The real folders that the files are in.
pub(super) fn folders_of<'a>(files: impl IntoIterator<Item = &'a Utf8PathBuf>) -> Vec<Utf8PathBuf> {
    let folders: BTreeSet<_> = files.into_iter().filter_map(|file| file.parent()).collect();
    folders.into_iter().filter_map(|folder| folder.canonicalize_utf8().ok()).collect()
}

/// Whether the file is someone else's work, which gains no authority by being here.
pub(super) fn is_borrowed(file: &Resource) -> bool {
    file.tier() == Tier::Shared || file.module().is_some()
}
