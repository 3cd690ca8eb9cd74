//! A workspace's agent, as its `agent.md` and the tiers above it declare it.
//!
//! ```no_run
//! use bailiwick_host::workspace::Surroundings;
//! use bailiwick_runtime::workspace::{Options, WorkspaceAgent};
//! use bailiwick_runtime::{Task, Thread};
//!
//! let mut options = Options::default();
//! options.tools.variables = std::env::vars_os().collect();
//! let writer = WorkspaceAgent::open(&Surroundings::new("/srv/acme/workspaces/newsletter"), "writer", &options)?;
//! let outcome = writer.run(&mut Thread::in_memory(), Task::new("Draft this week's letter."))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod image;
mod keys;
mod prompt;

use std::fmt;
use std::sync::Arc;

use bailiwick_capsule::BoxError;
use bailiwick_host::image::{Image, Mounter};
use bailiwick_host::tools::{self, Holder, Severity, Tools};
use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_manifest::PermissionMode;
use bailiwick_policy::{Document, FsBlock, Grant, Layer};
use bailiwick_resolve::{Kind, Pin};
use bailiwick_sandbox::Sandbox;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

pub use self::image::ImageOptions;
use crate::builtin::{self, References};
use crate::engine::{self, Choice, Engine};
use crate::{Agent, Outcome, Task, Thread, agent};

/// How many agents may be waiting for each other's answers.
const LONGEST_CHAIN: usize = 3;

/// Why an agent could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The workspace cannot be opened, or the agent is missing or broken.
    #[error(transparent)]
    Workspace(#[from] bailiwick_host::workspace::Error),
    /// Its tools cannot be opened.
    #[error(transparent)]
    Tools(#[from] tools::Error),
    /// Some of its tools' files have errors.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    BrokenTools(Vec<tools::Diagnostic>),
    /// Its image cannot be built.
    #[error(transparent)]
    Image(#[from] bailiwick_host::image::Error),
    /// A secret that it needs is missing, or cannot be read.
    #[error(transparent)]
    Secrets(#[from] bailiwick_host::secrets::Error),
    /// It has no engine, or a broken one.
    #[error(transparent)]
    Engine(#[from] engine::Error),
    /// Its files would hand the model's key to a program.
    #[error(
        "the secret `{0}` holds a model's key, which no program of an agent's may have: give it a key of its own"
    )]
    KeyAsSecret(String),
}

impl From<bailiwick_resolve::Error> for Error {
    fn from(error: bailiwick_resolve::Error) -> Self {
        Self::Workspace(error.into())
    }
}

/// Adds a host's own settings to each sandbox: a proxy, a resolver, accepted gaps.
pub type Equip = Arc<dyn Fn(Sandbox) -> Result<Sandbox, BoxError> + Send + Sync>;

/// What a host brings. An agent that is consulted gets the same, but for [`image`](Self::image).
#[derive(Clone, Default)]
pub struct Options {
    /// The host's variables, approver, listener and narrowings.
    pub tools: tools::Options,
    /// The host's say over the engine.
    pub engine: Choice,
    /// Applied to every sandbox.
    pub equip: Option<Equip>,
    /// Builds images. The default keeps its cache in the workspace's `runs/images/.cache`.
    pub mounter: Option<Mounter>,
    /// For an agent that names a manifest.
    pub image: ImageOptions,
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Options").field("engine", &self.engine).finish_non_exhaustive()
    }
}

/// The engine that the agent of this name gets, with none of its tools opened.
pub(crate) fn engine(
    workspace: &Workspace,
    agent: &str,
    options: &Options,
) -> Result<Arc<dyn Engine>, Error> {
    keys::engine(workspace, &workspace.agent(agent)?, options)
}

/// A workspace's agent, with its prompt, engine and tools as they were when it was opened.
pub struct WorkspaceAgent {
    agent: Agent,
    system: String,
    zone: Option<TimeZone>,
    tools: Tools,
    image: Option<Image>,
}

/// The agents that are waiting for an answer, the first to ask first.
type Chain = Vec<String>;

impl WorkspaceAgent {
    /// Reads the agent, builds its image if it names a manifest, and opens its tools. No model is asked.
    pub fn open(surroundings: &Surroundings, name: &str, options: &Options) -> Result<Self, Error> {
        Self::open_in(&Workspace::open(surroundings)?, name, options)
    }

    /// As [`open`](Self::open), from the snapshot that the workspace [holds](Workspace::held), if any.
    pub(crate) fn open_in(workspace: &Workspace, name: &str, options: &Options) -> Result<Self, Error> {
        Self::open_for(Chain::new(), &workspace.held()?, name, options)
    }

    fn open_for(
        mut chain: Chain,
        workspace: &Workspace,
        name: &str,
        options: &Options,
    ) -> Result<Self, Error> {
        let declared = workspace.agent(name)?;
        let engine = keys::engine(workspace, &declared, options)?;
        chain.push(declared.name().to_owned());
        let image = image::build(workspace, &declared, options)?;

        let tools = open_tools(&*engine, workspace, &declared, image.as_ref(), options)?;
        let references = match &image {
            Some(image) => References::of_image(image, &tools),
            None => References::of_agent(&declared, &tools)?,
        };
        let system = prompt::system(&declared, image.as_ref(), &tools)? + &references.to_string();
        let capsule = builtin::for_agent(&tools, &declared.groups, references)?;
        let mut agent = Agent::new(engine).named(name).tools(capsule);
        let model = declared.definition.model.as_deref().or_else(|| image::default_model(image.as_ref()?));
        agent = model.into_iter().fold(agent, Agent::model);
        agent = declared
            .definition
            .effort
            .as_deref()
            .map(str::parse)
            .transpose()?
            .into_iter()
            .fold(agent, Agent::effort);
        let agent = with_colleagues(agent, &chain, workspace, &declared, options)?;
        Ok(Self { agent, system, zone: prompt::zone(&declared), tools, image })
    }

    /// See [`Agent::run`].
    pub fn run(&self, thread: &mut Thread, task: Task<'_>) -> Result<Outcome, agent::Error> {
        let today = self.zone.as_ref().map(prompt::today).unwrap_or_default();
        self.agent.clone().system(format!("{}\n\n{today}", self.system).trim()).run(thread, task)
    }

    /// Its own tools, and the sandbox that they run in.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// The image that it works in, to harvest.
    pub fn image(&self) -> Option<&Image> {
        self.image.as_ref()
    }
}

impl fmt::Debug for WorkspaceAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("WorkspaceAgent").field(&self.agent).finish()
    }
}

fn open_tools(
    engine: &dyn Engine,
    workspace: &Workspace,
    declared: &bailiwick_resolve::Agent,
    image: Option<&Image>,
    options: &Options,
) -> Result<Tools, Error> {
    let mut variables = keys::without_keys(workspace, declared, image, engine, &options.tools.variables)?;
    variables.extend(
        prompt::zone(declared).as_ref().and_then(TimeZone::iana_name).map(|name| ("TZ".into(), name.into())),
    );
    let holder = match image {
        Some(image) => Holder::AgentInImage(declared.name().to_owned(), Box::new(image.clone())),
        None => Holder::Agent(declared.name().to_owned()),
    };
    let equip = options.equip.as_deref().map_or::<tools::Equip<'_>, _>(&Ok, |equip| equip);
    let options = tools::Options { variables, ..options.tools.clone() };
    let tools = Tools::open_in(workspace, holder, options, equip)?;
    let mut faults = tools.diagnostics();
    faults.retain(|fault| fault.severity == Severity::Error);
    if faults.is_empty() { Ok(tools) } else { Err(Error::BrokenTools(faults)) }
}

/// Each agent in `agents:` is opened when it is first consulted. One that is waiting for this one is not offered.
fn with_colleagues(
    mut agent: Agent,
    chain: &Chain,
    workspace: &Workspace,
    declared: &bailiwick_resolve::Agent,
    options: &Options,
) -> Result<Agent, Error> {
    let is_read_only = declared.definition.permission_mode == Some(PermissionMode::Plan);
    let fs = Some(FsBlock { write: Some(Grant::from_iter([""; 0])), ..FsBlock::default() });
    let read_only =
        is_read_only.then(|| Layer::new(declared.resource.file(), Document { fs, ..Document::default() }));
    let (ladder, options) =
        (workspace.snapshot()?, Options { image: ImageOptions::default(), ..options.clone() });
    for name in declared.definition.agents.iter().map(|name| name.value.clone()) {
        let file = ladder.find(Kind::Agent, &name, &Pin::Any)?;
        if chain.len() >= LONGEST_CHAIN || chain.contains(&name) {
            continue;
        }
        let description = file.get::<bailiwick_manifest::Agent>()?.description.clone().unwrap_or_default();
        let (chain, workspace, options, read_only) =
            (chain.clone(), workspace.clone(), options.clone(), read_only.clone());
        let opened = Mutex::new(None::<Arc<WorkspaceAgent>>);
        agent = agent.colleague(&name.clone(), &description, move |task| {
            let colleague = match &mut *opened.lock() {
                Some(colleague) => colleague.clone(),
                unopened => {
                    let workspace = workspace.renewed(&workspace.snapshot()?)?;
                    unopened
                        .insert(WorkspaceAgent::open_for(chain.clone(), &workspace, &name, &options)?.into())
                        .clone()
                }
            };
            Ok(colleague.run(&mut Thread::in_memory(), read_only.iter().cloned().fold(task, Task::narrow))?)
        });
    }
    Ok(agent)
}
