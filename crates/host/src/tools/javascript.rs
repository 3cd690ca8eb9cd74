//! Starts the JavaScript guest on compiled code.

use std::borrow::Cow;
use std::fmt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use bailiwick_capsule::javascript::{Entry, GUEST, Runtime, Setup};
use bailiwick_capsule::{BoxError, Launcher, Sandboxed, Started, Terms};
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::Code;

use super::scratch::Scratch;
use super::{Options, lock};

const GUEST_FILE: &str = "guest.cjs";

/// Launches the JavaScript guest on compiled code, from [`Tools::javascript`](super::Tools::javascript). The code is
/// written to a private folder when it is first needed.
#[must_use]
pub struct JavaScript {
    sandbox: Sandbox,
    runtime: Option<Runtime>,
    code: Arc<Code>,
    files: Vec<(String, Cow<'static, str>)>,
    /// Its modules are named from the folder.
    setup: Setup,
    prepared: Mutex<Option<(Scratch, Sandboxed)>>,
}

impl JavaScript {
    pub(super) fn new(sandbox: Sandbox, code: Code, setup: Setup, options: &Options) -> Self {
        let runtime = options.runtime.clone().or_else(|| Runtime::find(&options.path()));
        Self {
            sandbox,
            runtime,
            code: Arc::new(code),
            files: vec![(GUEST_FILE.into(), GUEST.into())],
            setup,
            prepared: Mutex::default(),
        }
    }

    /// Adds a file beside the compiled modules, which it imports as `./NAME`.
    pub fn with_file(mut self, name: &str, text: impl Into<Cow<'static, str>>) -> Self {
        self.files.push((name.to_owned(), text.into()));
        self
    }

    /// Makes a call of the tool `name` run a function that a file or module exports, with the input as its argument.
    pub fn with_entry(mut self, name: &str, file: &str, export: &str) -> Self {
        let entry = Entry { module: Some(file.into()), export: vec![export.to_owned()], ..Entry::default() };
        self.setup.entries.insert(name.to_owned(), entry);
        self
    }

    /// Changes the sandbox: to expose a folder of packages, say.
    pub fn with_sandbox(self, change: impl FnOnce(Sandbox) -> Sandbox) -> Self {
        Self { sandbox: change(self.sandbox), ..self }
    }

    fn prepare(&self) -> Result<(Scratch, Sandboxed), BoxError> {
        let runtime =
            self.runtime.as_ref().ok_or("it needs Bun, or Node 20 or later, and neither is on PATH")?;
        let scratch = Scratch::new()?;
        let folder = scratch.path();
        self.code.write_to(folder)?;
        self.files.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), &**text))?;

        let mut setup = self.setup.clone();
        for module in setup
            .tools
            .values_mut()
            .chain(setup.entries.values_mut())
            .filter_map(|entry| entry.module.as_mut())
        {
            *module = folder.as_std_path().join(&module);
        }
        let sandbox = self.code.packages().fold(self.sandbox.clone().expose(folder), Sandbox::expose);
        let launcher = Sandboxed::new(sandbox, runtime.program())
            .args(runtime.arguments(folder.join(GUEST_FILE).as_ref()));
        Ok((scratch, launcher.setup(serde_json::to_value(setup)?)))
    }
}

impl fmt::Debug for JavaScript {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("JavaScript").field("runtime", &self.runtime).finish_non_exhaustive()
    }
}

impl Launcher for JavaScript {
    fn launch(&self, socket: UnixStream, terms: &Terms) -> Result<Started, BoxError> {
        let (folder, launcher) = {
            let mut prepared = lock(&self.prepared);
            // A long-lived host may outlast its temporary files.
            let kept = prepared.take().filter(|(folder, _)| folder.path().join(GUEST_FILE).exists());
            let (folder, launcher) = prepared.insert(kept.map_or_else(|| self.prepare(), Ok)?);
            (folder.path().to_owned(), launcher.clone())
        };
        let (mut started, code) = (launcher.launch(socket, terms)?, self.code.clone());
        started.trace = Some(Box::new(move |text| code.trace(&folder, text)));
        Ok(started)
    }
}
