//! A project under one reading of its config, and so under one policy.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bailiwick_host::tools::{Capsule, Diagnostic, Holder, THREADS, Tools};
use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Tiers;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::files::{CLOCK_TICK, Stamps};
use camino::Utf8PathBuf;

use super::files::{Derived, Listing, folders, module_holders, modules};
use super::meter::Meters;
use super::prompt::Prompts;
use super::server::Slot;
use super::{Error, Script, Settings};
use crate::Threads;
use crate::engine::Engine;

/// Tools may import from anywhere in `src/`, which may also be a whole application's.
const MOST_HELPER_FOLDERS: usize = 256;

/// What outlasts a change of the config.
pub(super) struct Common {
    pub(super) settings: Settings,
    pub(super) server: Slot,
}

impl Common {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, server: Slot::default() }
    }

    pub(super) fn notice(&self, text: impl Display) {
        (self.settings.on_notice)(&text.to_string());
    }
}

pub(super) struct Edition {
    pub(super) common: Arc<Common>,
    pub(super) tools: Arc<Tools>,
    pub(super) threads: Threads,
    pub(super) engine: OnceLock<Result<Arc<dyn Engine>, Error>>,
    pub(super) meters: OnceLock<Meters>,
    pub(super) prompts: Prompts,
    pub(super) scripts: Derived<Vec<Script>>,
    pub(super) equipment: Derived<(Capsule, String)>,
    /// Of what the policy, the secrets and the list of modules came from.
    pub(super) stamps: Stamps,
    /// The tiers as they follow deploys and databases, and as they were when this was opened.
    tiers: [Tiers; 2],
}

impl Edition {
    /// A file that was saved a moment ago is read twice now. Left to the next request, that would restart the plugins.
    pub(super) fn open(common: &Arc<Common>) -> Result<Arc<Self>, Error> {
        let edition = Self::read(common)?;
        if edition.stamps.hold() {
            return Ok(edition);
        }
        std::thread::sleep(CLOCK_TICK);
        Self::read(common)
    }

    fn read(common: &Arc<Common>) -> Result<Arc<Self>, Error> {
        let (Settings { surroundings, policy, tools: options, equip, .. }, begun) =
            (&common.settings, SystemTime::now());
        let following =
            Workspace::open(surroundings).map_err(bailiwick_host::tools::Error::from)?.tiers().clone();
        let settled = following.settled()?;
        let tools = Tools::open_with(
            surroundings,
            Holder::Project { policy: policy.clone() },
            options.clone(),
            &**equip,
        )?;

        let installed = modules(&tools)?;
        if let Some(name) =
            tools.config().modules.keys().find(|name| installed.iter().all(|(other, _)| other != *name))
        {
            let message = format!("modules: `{name}` is not installed; put it in modules/{name}/");
            return Err(Error::in_file(&tools.workspace().source().join(AXON_CONFIG), message));
        }

        let layers = tools.capsule().policy().layers().map(|layer| Utf8PathBuf::from(&layer.name));
        let names = ["AGENTS.md", "policy.yaml", "policy.yml", "policy.json", "secrets.json", AXON_CONFIG];
        let ladder = tools.ladder()?;
        let inherited = ladder.folders().flat_map(|(_, folder)| names.map(|name| folder.join(name)));
        let files =
            layers.filter(|file| file.is_absolute()).chain(inherited).chain(tools.config().sources.clone());
        // A deploy moves `current`.
        let files = files.chain(module_holders(&tools)?).chain([tools.workspace().home().join("current")]);
        Ok(Arc::new(Self {
            common: common.clone(),
            stamps: Stamps::of(files, begun),
            tiers: [following, settled],
            threads: Threads::new(tools.root().join(THREADS)),
            tools: Arc::new(tools),
            engine: OnceLock::new(),
            meters: OnceLock::new(),
            prompts: Prompts::default(),
            scripts: Derived::default(),
            equipment: Derived::default(),
        }))
    }

    /// Whether a tier has a newer revision. It is an error if that cannot be told.
    pub(super) fn is_superseded(&self) -> Result<bool, Error> {
        let [following, settled] = &self.tiers;
        Ok(following.has_left(settled)?)
    }

    pub(super) fn name(&self) -> Option<&str> {
        let config = self.tools.config();
        let folder = || self.tools.root().file_name().filter(|_| !config.sources.is_empty());
        config.identity.get("name").and_then(|name| name.as_str()).or_else(folder)
    }

    /// Where the authored files are.
    pub(super) fn source(&self) -> Utf8PathBuf {
        self.tools.workspace().source()
    }

    /// Reads the tools and the server again, if they have changed.
    pub(super) fn refresh(self: &Arc<Self>) -> Result<(), Error> {
        if self.tools.refresh()? {
            self.common.notice("reloaded the tools");
            self.tools.diagnostics().iter().for_each(|fault| self.common.notice(fault));
            // Their globals are those of the old tools.
            self.prompts.forget_renderers();
            self.common.server.retire();
        }
        self.common.server.refresh(self);
        Ok(())
    }

    /// The folders in which a change may call for a refresh.
    pub(super) fn watched(&self) -> Vec<Utf8PathBuf> {
        let kinds = ["tools", "server"].map(|name| folders(&self.tools, name).unwrap_or_default());
        let mut all = Listing::of(kinds.concat()).folders;
        let helpers = folders(&self.tools, "lib").unwrap_or_default().into_iter();
        all.extend(Listing::nearest(helpers.chain([self.source().join("src")]), MOST_HELPER_FOLDERS).folders);
        let files = self.stamps.paths().cloned().chain(self.common.server.sources());
        all.extend(files.filter_map(|file| Some(file.parent()?.to_owned())));
        all.extend(module_holders(&self.tools).unwrap_or_default());
        all.sort();
        all.dedup();
        all
    }

    pub(super) fn diagnostics(&self) -> Vec<Diagnostic> {
        let unknown = self.tools.config().unknown.iter().map(|key| {
            let message = format!("`{key}` is not a key, and has no effect");
            Diagnostic::warning(self.source().join(AXON_CONFIG), "unknown-key", message)
        });
        unknown.chain(self.tools.diagnostics()).collect()
    }

    pub(super) fn config_error(&self, message: impl Display) -> Error {
        Error::in_file(&self.source().join(AXON_CONFIG), message)
    }

    /// Fails if a secret in `env.needs` has no value.
    pub(super) fn check_needs(&self) -> Result<(), Error> {
        let missing = |error| self.config_error(format_args!("env.needs: {error}"));
        self.tools
            .config()
            .env
            .needs
            .iter()
            .try_for_each(|name| self.tools.secrets().require(name).map(drop).map_err(missing))
    }
}
