//! An agent project: `axon.config.ts`, a system prompt, prompts, scripts, modules, plugins and routes.
//!
//! All of a project's code runs in capsules, under its policy. The model is called from the host, so none of that
//! code sees its key.
//!
//! ```
//! use bailiwick_host::workspace::Surroundings;
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::project::{Arguments, Project, Settings};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! # std::fs::create_dir_all(folder.join("src/scripts"))?;
//! std::fs::write(folder.join("axon.config.ts"), "export default defineAgent({})")?;
//! std::fs::write(folder.join("src/scripts/greet.ts"), "console.log(`Hello, ${args.name}`)")?;
//!
//! let mut settings = Settings::new(Surroundings::new(folder));
//! settings.tools.variables = std::env::vars_os().collect();
//! let project = Project::open(settings)?;
//!
//! let arguments = Arguments::from_words(vec!["--name=Ada".into()]);
//! assert_eq!(project.run("greet", &arguments, &Cancel::new())?.text, "Hello, Ada\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arguments;
mod check;
mod edition;
mod engine;
mod error;
mod files;
mod guest;
mod meter;
mod prepare;
mod prompt;
mod request;
mod scope;
mod script;
mod server;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_host::tools::{self, Diagnostic, Tools};
use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_policy::Layer;
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::files::Stamps;
use bailiwick_sandbox::Sandbox;
use camino::Utf8PathBuf;
use parking_lot::Mutex;
use serde_json::{Map, Value};

pub use self::arguments::{Arguments, typed_values};
use self::edition::{Common, Edition};
pub use self::error::Error;
pub use self::prepare::{Prepared, prepare};
pub use self::request::Request;
use self::scope::Scope;
pub use self::script::{Output, Script};
use self::watch::Watch;
use crate::agent::Meter;
use crate::engine::Choice;
use crate::{Cancel, Entry, Outcome, serve};

/// Hears each entry as it happens. While it blocks, the work waits.
pub type Sink = Arc<dyn Fn(&Entry) + Send + Sync>;

/// What a host brings to a project.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Where the project is.
    pub surroundings: Surroundings,
    /// A policy file, which narrows the config's policy or stands in for a missing one.
    pub policy: Option<Layer>,
    /// The host's variables, approver and listener. What routes and plugins print goes to that listener.
    pub tools: tools::Options,
    /// Adds the host's own settings to each sandbox: a proxy, a resolver, accepted gaps.
    pub equip: Arc<dyn Fn(Sandbox) -> Result<Sandbox, BoxError> + Send + Sync>,
    /// The host's say over the config's `engine`.
    pub engine: Choice,
    /// Is told of each request to the model. The budgets in the project's files hold with or without it.
    pub meter: Option<Arc<dyn Meter>>,
    /// Where [`prepare`] installs Vue, and compiled prompts are kept.
    pub cache: Option<Utf8PathBuf>,
    /// Hears of reloads, and of failures that no caller is told of.
    pub on_notice: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Settings {
    /// With no variables, approver or cache.
    pub fn new(surroundings: Surroundings) -> Self {
        Self {
            surroundings,
            policy: None,
            tools: tools::Options::default(),
            equip: Arc::new(Ok),
            engine: Choice::default(),
            meter: None,
            cache: None,
            on_notice: Arc::new(|notice| tracing::warn!(notice)),
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Settings").field("surroundings", &self.surroundings).finish_non_exhaustive()
    }
}

/// An open project, for any number of threads. Dropping it ends all of its work.
///
/// Prompts and scripts are always used as they now are. The config, tools, modules, plugins and routes are read
/// again by [`refresh`](Self::refresh).
pub struct Project {
    common: Arc<Common>,
    state: Mutex<State>,
}

struct State {
    edition: Arc<Edition>,
    /// Why the config could not be read again, and what it was then.
    failure: Option<(Error, Stamps)>,
    watch: Watch,
}

impl Project {
    /// Evaluates the config and reads the tools. Modules and plugins start when they are first needed.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let common = Arc::new(Common::new(settings));
        let edition = Edition::open(&common)?;
        Ok(Self { common, state: Mutex::new(State { edition, failure: None, watch: Watch::default() }) })
    }

    /// Whether the workspace has an `axon.config.ts`.
    pub fn is_configured(workspace: &Workspace) -> bool {
        workspace.source().join(AXON_CONFIG).exists()
    }

    /// Whether the workspace may have routes or plugins to [serve](crate::serve::Server::project).
    pub fn is_servable(workspace: &Workspace) -> bool {
        Self::is_configured(workspace) || workspace.source().join("server").exists()
    }

    /// The faults in a project's scripts, prompts, modules, plugins and routes, none of which is run. Vue prompts are
    /// passed over until Vue is installed.
    pub fn check(settings: Settings) -> Result<Vec<Diagnostic>, Error> {
        Self::open(settings)
            .and_then(|project| check::faults(&project.scope(&Cancel::new())?))
            .or_else(check::located)
    }

    /// The project's tools, with its config and its policy.
    pub fn tools(&self) -> Arc<Tools> {
        self.state.lock().edition.tools.clone()
    }

    /// What is wrong with its config and its tools.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.state.lock().edition.diagnostics()
    }

    /// Its agent's name in lower case: the config's `identity`, or else the folder's. `None` if it has no config.
    pub fn name(&self) -> Option<String> {
        self.state.lock().edition.name().map(str::to_lowercase)
    }

    /// Whether that is its agent's name or its folder's, in any case.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let folder = self.tools().root().file_name().map(str::to_lowercase);
        [self.name(), folder].contains(&Some(name.to_lowercase()))
    }

    /// Its scripts, by name.
    pub fn scripts(&self) -> Result<Vec<Script>, Error> {
        Ok(script::list(&*self.edition()?)?.to_vec())
    }

    /// Renders a prompt as Markdown. `boot` is the system prompt's file.
    pub fn prompt(&self, name: &str, props: &Map<String, Value>, cancel: &Cancel) -> Result<String, Error> {
        prompt::render(&self.scope(cancel)?, name, props)
    }

    /// Runs a script, and gathers what it prints.
    pub fn run(&self, script: &str, arguments: &Arguments, cancel: &Cancel) -> Result<Output, Error> {
        script::run(&self.scope(cancel)?, script, arguments, None)
    }

    /// As [`run`](Self::run), but what it prints goes to `sink` alone, and so has no limit.
    pub fn stream(
        &self,
        script: &str,
        arguments: &Arguments,
        cancel: &Cancel,
        sink: Sink,
    ) -> Result<Output, Error> {
        script::run(&self.scope(cancel)?, script, arguments, Some(sink))
    }

    /// Gives the agent a task, as `axon.request` does.
    pub fn request(&self, request: Request, cancel: &Cancel, sink: Option<Sink>) -> Result<Outcome, Error> {
        request::run(&self.scope(cancel)?, request, sink)
    }

    /// Runs the modules' setups and the plugins unless they are running, and lists the routes, as `POST /api/a/:id`.
    pub fn start(&self, cancel: &Cancel) -> Result<Vec<String>, Error> {
        Ok(self.common.server.get(&self.edition()?, cancel)?.routes())
    }

    /// Answers an HTTP request from the routes, as their files now are.
    pub fn respond(&self, request: &serve::Request, cancel: &Cancel) -> serve::Response {
        let answer = self.refresh().and_then(|()| server::respond(&self.scope(cancel)?, request));
        answer.unwrap_or_else(|error| {
            if !cancel.is_cancelled() {
                self.common.notice(format_args!("error: {} {}: {error}", request.method, request.path));
            }
            serve::Response::error(500, server::FAILED)
        })
    }

    /// Takes in every change to the project's files. Work in flight finishes on what it began with.
    ///
    /// # Errors
    /// If the config or a policy is now broken. Nothing runs until it is mended, as the old policy may be too wide.
    pub fn refresh(&self) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        let is_superseded = state.edition.is_superseded()?;
        if state.watch.should_look(|| state.edition.watched()) || is_superseded {
            self.reopen(state, is_superseded);
            if state.failure.is_none() {
                state.edition.refresh()?;
            }
        }
        state.failure.as_ref().map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    fn reopen(&self, state: &mut State, is_superseded: bool) {
        if !is_superseded && state.failure.as_ref().map_or(&state.edition.stamps, |(_, stamps)| stamps).hold()
        {
            return;
        }
        let stamps = state.edition.stamps.renewed();
        self.common.server.retire();
        match Edition::open(&self.common) {
            Ok(edition) => {
                self.common.notice("reloaded the config");
                (state.edition, state.failure) = (edition, None);
            }
            Err(error) => state.failure = Some((error, stamps)),
        }
    }

    /// Lets the plugins finish what they have begun, for `patience` at most or until `cancel`, and stops them.
    pub fn close(&self, patience: Duration, cancel: &Cancel) {
        self.common.server.close(patience, cancel);
    }

    pub(crate) fn notice(&self, text: impl fmt::Display) {
        self.common.notice(text);
    }

    fn edition(&self) -> Result<Arc<Edition>, Error> {
        let state = self.state.lock();
        state.failure.as_ref().map_or_else(|| Ok(state.edition.clone()), |(error, _)| Err(error.clone()))
    }

    fn scope(&self, cancel: &Cancel) -> Result<Scope, Error> {
        Ok(Scope::new(self.edition()?, cancel.clone()))
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.close(Duration::ZERO, &Cancel::new());
    }
}

impl fmt::Debug for Project {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Project").field("root", &self.tools().root()).finish_non_exhaustive()
    }
}
