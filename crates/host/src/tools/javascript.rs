//! Starts the JavaScript guest on compiled code.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use bailiwick_capsule::javascript::{Entry, GUEST, Runtime, Setup};
use bailiwick_capsule::{BoxError, Launcher, Sandboxed, Started, Terms};
use bailiwick_sandbox::Sandbox;
use bailiwick_toolset::Code;
use camino::Utf8PathBuf;
use parking_lot::Mutex;

use super::Options;
use super::scratch::Scratch;
use super::site::may_import;

const GUEST_FILE: &str = "guest.cjs";
/// Bun takes a file that never says `module.exports` for one with no default export, and does not run it.
const WITHHELD: &str = "throw new Error('it imports data that the policy does not allow the agent to read');
module.exports = null;
";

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
    /// The folders whose JSON is part of the code, and not data.
    own_folders: Vec<Utf8PathBuf>,
    stdin: Option<Arc<OwnedFd>>,
    /// By the modules that are withheld from it.
    prepared: Mutex<BTreeMap<Vec<String>, (Scratch, Sandboxed)>>,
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
            own_folders: Vec::new(),
            stdin: None,
            prepared: Mutex::default(),
        }
    }

    pub(super) fn with_own_folders(self, own_folders: Vec<Utf8PathBuf>) -> Self {
        Self { own_folders, ..self }
    }

    /// Adds a file beside the compiled modules, which it imports as `./NAME`.
    pub fn with_file(mut self, name: &str, text: impl Into<Cow<'static, str>>) -> Self {
        self.files.push((name.to_owned(), text.into()));
        self
    }

    /// Gives the guest this standard input, in place of an empty one.
    pub fn with_stdin(self, stdin: Arc<OwnedFd>) -> Self {
        Self { stdin: Some(stdin), ..self }
    }

    /// Makes a call of the tool `name` run a function that a file or module exports, with the input as its argument.
    pub fn with_entry(mut self, name: &str, file: &str, export: &str) -> Self {
        let entry = Entry { module: Some(file.into()), export: vec![export.to_owned()], ..Entry::default() };
        self.setup.entries.insert(name.to_owned(), entry);
        self
    }

    /// The modules of the imported JSON that a narrowing has taken away.
    fn withheld(&self, terms: &Terms) -> Vec<String> {
        let data = self
            .code
            .origins()
            .filter(|(file, _)| !terms.narrowings().is_empty() && file.extension() == Some("json"));
        let refused =
            data.filter(|(file, _)| !may_import(&self.sandbox, terms.policy(), file, &self.own_folders));
        refused.map(|(_, module)| module.to_owned()).collect()
    }

    fn prepare(&self, withheld: &[String]) -> Result<(Scratch, Sandboxed), BoxError> {
        let runtime =
            self.runtime.as_ref().ok_or("it needs Bun, or Node 20 or later, and neither is on PATH")?;
        let scratch = Scratch::new()?;
        let folder = scratch.path();
        self.code.write_to(folder)?;
        withheld.iter().try_for_each(|module| std::fs::write(folder.join(module), WITHHELD))?;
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
        let launcher = self.stdin.iter().cloned().fold(launcher, Sandboxed::stdin);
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
            let (withheld, mut prepared) = (self.withheld(terms), self.prepared.lock());
            // A long-lived host may outlast its temporary files.
            let kept =
                prepared.remove(&withheld).filter(|(folder, _)| folder.path().join(GUEST_FILE).exists());
            let ready = kept.map_or_else(|| self.prepare(&withheld), Ok)?;
            let (folder, launcher) = prepared.entry(withheld).or_insert(ready);
            (folder.path().to_owned(), launcher.clone())
        };
        let (mut started, code) = (launcher.launch(socket, terms)?, self.code.clone());
        started.trace = Some(Box::new(move |text| code.trace(&folder, text)));
        Ok(started)
    }
}
