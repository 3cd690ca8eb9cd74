use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_policy::{Document, Layer, Limits, LoadError};
use bailiwick_sandbox::{Child, Command, Exit, GapKind, Sandbox, Stdio, Watch};
use serde_json::Value;

use super::{Launcher, Running, Started, Terms};
use crate::{BoxError, wire};

/// Keeps a runaway tool from taking the machine down, where the policy sets no limit.
const DEFAULT_MEMORY: u64 = 2 << 30;

/// Starts a guest in a [`Sandbox`], with its socket on descriptor 3. The program needs no grant; all that it
/// starts does.
#[derive(Debug, Clone)]
#[must_use]
pub struct Sandboxed {
    sandbox: Sandbox,
    program: PathBuf,
    arguments: Vec<OsString>,
    setup: Value,
    stdin: Option<Arc<OwnedFd>>,
}

impl Sandboxed {
    /// `program` is an absolute path, and is made readable. [`Sandbox::expose`] the rest of the guest's code.
    /// The capsule's approver and events take the place of the sandbox's.
    pub fn new(sandbox: Sandbox, program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        Self {
            sandbox: sandbox.expose(&program),
            program,
            arguments: Vec::new(),
            setup: Value::Null,
            stdin: None,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets what the `hello` frame tells the guest.
    pub fn setup(self, setup: Value) -> Self {
        Self { setup, ..self }
    }

    /// Gives each guest this standard input, in place of an empty one.
    pub fn stdin(self, stdin: Arc<OwnedFd>) -> Self {
        Self { stdin: Some(stdin), ..self }
    }
}

impl Launcher for Sandboxed {
    fn launch(&self, socket: UnixStream, terms: &Terms) -> Result<Started, BoxError> {
        let sandbox = terms.confine(self.sandbox.clone())?;
        let command = Command::new(sandbox.inside(&self.program)).args(&self.arguments).as_tool();
        let stdin = self.stdin.as_deref().map(OwnedFd::try_clone).transpose()?.map_or(Stdio::Null, Stdio::Fd);
        let command = command.stdin(stdin).stdout(Stdio::Piped).stderr(Stdio::Piped);
        let mut child = sandbox.spawn(command.descriptor(wire::DESCRIPTOR, socket))?;
        let (stdout, stderr) = (child.stdout.take().map(Into::into), child.stderr.take().map(Into::into));
        let root = Some(sandbox.inside(terms.policy().root()));
        Ok(Started { stdout, stderr, root, setup: self.setup.clone(), ..Started::new(child) })
    }
}

impl Terms {
    /// A sandbox of the capsule's base policy, held to these terms: narrowed, reporting its refusals, and limited
    /// to 2 GiB of memory if the policy names no limit.
    pub fn confine(&self, sandbox: Sandbox) -> Result<Sandbox, LoadError> {
        let mut sandbox = self.narrowings.iter().cloned().try_fold(sandbox, Sandbox::narrow)?;
        if sandbox.policy().limits().memory.is_none() {
            let limits = Some(Limits { memory: Some(DEFAULT_MEMORY), ..Limits::default() });
            let layer = Layer::new("the capsule's default", Document { limits, ..Document::default() });
            // Nobody asked for this limit, so it is no gap where it holds only for each process.
            sandbox = sandbox.narrow(layer)?.accept(GapKind::MemoryLimit);
        }
        // Runtimes look for many hidden files of their own accord, and the guest says which one a call failed on.
        if sandbox.watching() == Watch::Reads {
            sandbox = sandbox.watch(Watch::Writes);
        }
        let on_refusal = self.on_refusal.clone();
        Ok(sandbox.approvals(self.approvals.clone()).on_refusal(move |refusal| on_refusal(refusal)))
    }
}

impl Running for Child {
    fn kill(&self) {
        Self::kill(self);
    }

    fn wait(&self, timeout: Duration) -> Option<String> {
        self.wait_timeout(timeout).map(|exit| exit.to_string())
    }

    fn exit_code(&self) -> Option<i32> {
        let Exit::Code(code) = self.wait_timeout(Duration::ZERO)? else { return None };
        Some(code)
    }
}
