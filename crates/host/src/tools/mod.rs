//! A workspace's tools, ready to call: TypeScript exports, scripts, HTTP APIs and MCP servers, behind one gate.
//!
//! ```
//! use bailiwick_host::tools::{Holder, Options, Tools};
//! use bailiwick_host::workspace::Surroundings;
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! std::fs::create_dir(folder.join("tools"))?;
//! std::fs::write(folder.join("tools/math.ts"), "export const add = (a: number, b: number): number => a + b")?;
//!
//! let options = Options { variables: std::env::vars_os().collect(), ..Options::default() };
//! let tools = Tools::open(&Surroundings::new(folder), Holder::Project { policy: None }, options)?;
//! assert_eq!(tools.capsule().call("math.add", &serde_json::json!({ "a": 2, "b": 3 }))?, 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalogue;
pub(crate) mod check;
mod config;
mod declared;
mod extend;
mod http;
mod javascript;
mod mcp;
mod scratch;
mod script;
mod site;
mod source;
mod words;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs::Permissions;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

pub use bailiwick_capsule::javascript::Runtime;
pub use bailiwick_capsule::{
    BoxError, Call, CallError, CallId, Canceller, Capsule, Context, ErrorKind, Event, Kit, Stream, Tool,
};
use bailiwick_policy::{Approvals, Layer, LoadError};
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::Toolset;
pub use bailiwick_toolset::{Diagnostic, Severity};
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde_json::Value;

use self::catalogue::Catalogue;
pub use self::config::{EngineConfig, EnvConfig, ProjectConfig, THREADS};
pub use self::http::{HttpClient, HttpRequest, HttpResponse};
pub use self::javascript::JavaScript;
pub use self::mcp::McpApprover;
use self::site::Site;
pub use self::words::BadWords;
use crate::secrets::{self, Variables};
use crate::workspace::{self, Surroundings, Workspace};

/// Why tools could not be opened. A fault in one tool's file is a [`Diagnostic`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The workspace, the agent or a policy file is missing or broken.
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    /// Something on the ladder is broken.
    #[error(transparent)]
    Resolve(#[from] bailiwick_resolve::Error),
    /// The sandbox cannot be described.
    #[error(transparent)]
    Confine(#[from] crate::confine::Error),
    /// The stored secrets cannot be read.
    #[error(transparent)]
    Secrets(#[from] secrets::Error),
    /// A rule cannot be compiled.
    #[error(transparent)]
    Policy(#[from] LoadError),
    /// `axon.config.ts` cannot be evaluated, or says something that is not understood.
    #[error("{file}: {message}")]
    Config {
        /// The file.
        file: Utf8PathBuf,
        /// What is wrong.
        message: String,
    },
    /// The host's [`Equip`] failed.
    #[error(transparent)]
    Equip(BoxError),
    /// Two tools have one name.
    #[error(transparent)]
    Duplicate(#[from] bailiwick_capsule::DuplicateTool),
    /// A file or a thread could not be made.
    #[error("cannot prepare the tools: {0}")]
    Io(#[from] io::Error),
}

/// Whose tools they are, and so which policy holds them.
#[derive(Debug, Clone)]
#[expect(clippy::large_enum_variant, reason = "there is one for each opening of the tools")]
pub enum Holder {
    /// An Axon project, or any folder with a `tools/`.
    Project {
        /// The base, unless `axon.config.ts` has a policy, which it then narrows. With neither,
        /// nothing is granted.
        policy: Option<Layer>,
    },
    /// The workspace's agent of this name.
    Agent(String),
    /// That agent, working in an image that was built for it, under the image's policy.
    AgentInImage(String, Box<crate::image::Image>),
}

/// Hears a capsule's events.
pub type Listener = Arc<dyn Fn(&Event) + Send + Sync>;
/// Answers a tool's `axon.ask`. It gets untrusted input, and the capsule as the asking call has it.
pub type Method = Arc<dyn Fn(Value, &Capsule) -> Result<Value, BoxError> + Send + Sync>;
/// Adds a host's own settings to a sandbox: a proxy, a resolver, accepted gaps.
pub type Equip<'a> = &'a dyn Fn(Sandbox) -> Result<Sandbox, BoxError>;

/// What a host brings.
#[derive(Clone, Default)]
pub struct Options {
    /// The host's environment: its `PATH`, what `env.allow` may pass in, and what may stand in for a secret.
    pub variables: Variables,
    /// What narrows the holder's policy, such as files from [`read_policy`](workspace::read_policy).
    pub narrowings: Vec<Layer>,
    /// What runs JavaScript. The default is Bun if it is on `PATH`, else Node.
    pub runtime: Option<Runtime>,
    /// Who is asked when a rule escalates.
    pub approvals: Approvals,
    /// How long a call may take, unless its tool's file says. The default is 60 seconds.
    pub timeout: Option<Duration>,
    /// Hears every event.
    pub on_event: Option<Listener>,
    /// For an agent that does one step of a run.
    pub adjustments: workspace::Adjustments,
    /// What tools can ask of the host, by name.
    pub methods: BTreeMap<String, Method>,
}

impl Options {
    fn variable(&self, name: &str) -> Option<String> {
        secrets::variable(&self.variables, name).map(str::to_owned)
    }

    fn path(&self) -> OsString {
        self.variable("PATH").unwrap_or_default().into()
    }

    fn equipped(&self, sandbox: Sandbox, equip: Equip<'_>) -> Result<Sandbox, Error> {
        let sandbox = equip(sandbox.approvals(self.approvals.clone())).map_err(Error::Equip)?;
        Ok(sandbox.host_environment(&self.variables))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Options").field("runtime", &self.runtime).finish_non_exhaustive()
    }
}

/// The tools of a project or an agent. The policy is read once; the tools can be [refreshed](Self::refresh).
pub struct Tools {
    site: Site,
    capsule: Capsule,
    catalogue: Mutex<Catalogue>,
}

impl Tools {
    /// Reads the tools. No TypeScript tool runs for that, but `axon.config.ts` and each MCP server do, confined.
    pub fn open(surroundings: &Surroundings, holder: Holder, options: Options) -> Result<Self, Error> {
        Self::open_with(surroundings, holder, options, &Ok)
    }

    /// As [`open`](Self::open), with `equip` applied to every sandbox.
    pub fn open_with(
        surroundings: &Surroundings,
        holder: Holder,
        options: Options,
        equip: Equip<'_>,
    ) -> Result<Self, Error> {
        Self::open_in(&Workspace::open(surroundings)?, holder, options, equip)
    }

    /// As [`open_with`](Self::open_with), in a workspace that is open. An agent is read from the ladder that it
    /// [holds](Workspace::held), if any.
    pub fn open_in(
        workspace: &Workspace,
        holder: Holder,
        options: Options,
        equip: Equip<'_>,
    ) -> Result<Self, Error> {
        let mut site = Site::open(workspace, &holder, options, equip)?;
        let catalogue = Catalogue::read(&site, &site.files()?, None)?;
        site.workspace.release();
        let mut builder = Capsule::builder(site.sandbox.policy().clone()).secrets(&site.secrets.redactor());
        for (name, method) in site.options.methods.clone() {
            builder = builder.method(name, move |input, capsule| method(input, capsule));
        }
        builder = site.options.timeout.into_iter().fold(builder, bailiwick_capsule::Builder::timeout);
        if let Some(listener) = site.options.on_event.clone() {
            builder = builder.on_event(move |event| listener(event));
        }
        if let Some(escalation) = site.escalation.clone() {
            builder =
                builder.escalate_if("policy.escalate", move |tool, input| escalation.applies(tool, input));
        }
        let capsule = builder.approvals(site.options.approvals.clone()).build()?;
        capsule.reload(catalogue.kits())?;
        catalogue.share_parameters(&site);
        Ok(Self { site, capsule, catalogue: Mutex::new(catalogue) })
    }

    /// Lists, calls and narrows them.
    pub fn capsule(&self) -> &Capsule {
        &self.capsule
    }

    /// Where the policy's relative rules start.
    pub fn root(&self) -> &Utf8Path {
        self.capsule.policy().root()
    }

    /// What is wrong with their files. The tools of a file with an error are missing, or fail when called.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let (catalogue, source) = (self.catalogue.lock(), self.workspace().source());
        let mut faults: Vec<_> = self.site.secret_faults().chain(catalogue.diagnostics()).collect();
        if !self.config().sources.is_empty() {
            faults.extend(check::blind_git(&source.join(config::FILE), self.capsule.policy()));
            faults.extend(check::unread_indexes(&source, catalogue.toolset.sources()));
        }
        faults
    }

    /// The names of a tool's parameters in order, and whether the last takes all further arguments. `None` for a
    /// tool that takes one object.
    pub fn parameters(&self, tool: &str) -> Option<(Vec<String>, bool)> {
        let catalogue = self.catalogue.lock();
        let own = catalogue.toolset.tools().iter().find(|own| own.name == tool)?.implementation.as_ref()?;
        Some((own.parameters.clone(), own.variadic))
    }

    /// Writes the TypeScript declarations, and gives their path.
    pub fn prepare(&self) -> Result<Utf8PathBuf, Error> {
        let declarations = self.catalogue.lock().toolset.declarations();
        self.write_generated(".gitignore", "*\n")?;
        self.write_generated(
            Utf8Path::new(Toolset::DECLARATIONS).file_name().unwrap_or_default(),
            &declarations,
        )
    }

    /// Writes a file of this name beside the declarations, and gives its path.
    pub fn write_generated(&self, name: &str, text: &str) -> Result<Utf8PathBuf, Error> {
        let file = self.site.folder.join(Toolset::DECLARATIONS).with_file_name(name);
        let folder = file.parent().unwrap_or(&file);
        // A tool may be able to write here, and must not steer this write elsewhere with a link.
        if folder.is_symlink() {
            return Err(io::Error::other(format!("{folder} is a link")).into());
        }
        std::fs::create_dir_all(folder)?;
        let mut draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(&file).map_err(|failure| failure.error)?;
        Ok(file)
    }

    /// Reads the tools again if a file, or one that it imports, has changed, and says whether they are different.
    /// Calls in flight finish on the old ones.
    pub fn refresh(&self) -> Result<bool, Error> {
        let (mut current, files) = (self.catalogue.lock(), self.site.files()?);
        if current.is_fresh(&files) {
            return Ok(false);
        }
        let next = Catalogue::read(&self.site, &files, Some(&current))?;
        self.capsule.reload(next.kits())?;
        next.share_parameters(&self.site);
        Ok(!std::mem::replace(&mut *current, next).is_same_as(&current))
    }

    /// Serves the tools over MCP, one JSON message a line, until `input` ends. If the tools were opened with
    /// `approver`'s approvals, escalations go to the client. `on_reload` hears of each change to the tools, and of
    /// each failure to read them again.
    pub fn serve_mcp(
        &self,
        input: impl BufRead,
        output: impl Write + Send,
        approver: &McpApprover,
        on_reload: impl Fn(Result<&Self, Error>) + Sync,
    ) -> io::Result<()> {
        mcp::serve(self, input, output, approver, &on_reload)
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tools").field("root", &self.root()).finish_non_exhaustive()
    }
}

/// The most that a script may print, or a server send in one message.
const MOST_BYTES: usize = 16 << 20;
/// How often a tool that is waiting for something else looks whether its call is cancelled.
const PULSE: Duration = Duration::from_millis(20);

/// An argument or a result as a program or a model is given it: a string as it is, and any other value as JSON.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
