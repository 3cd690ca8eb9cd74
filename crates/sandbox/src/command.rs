//! What to run, and with which descriptors.

use std::collections::BTreeMap;
use std::ffi::OsString;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use crate::HeadStart;
use crate::environment::Variables;

/// Where one of a command's standard streams leads.
#[derive(Debug, Default)]
pub enum Stdio {
    /// The host's own stream.
    #[default]
    Inherit,
    /// Nowhere.
    Null,
    /// A pipe, whose other end is in the [`Child`](crate::Child).
    Piped,
    /// This descriptor. The host's copy is closed once the command has started.
    #[cfg(unix)]
    Fd(OwnedFd),
}

/// A program to confine, with its arguments. It inherits no descriptor but those named here.
#[derive(Debug)]
#[must_use]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: Variables,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) descriptors: BTreeMap<u8, Stdio>,
    pub(crate) is_tool: bool,
    pub(crate) tool_folders: Vec<PathBuf>,
    pub(crate) owns_terminal: bool,
    pub(crate) head_start: Option<HeadStart>,
}

impl Command {
    /// The highest number that [`descriptor`](Self::descriptor) takes.
    pub const LAST_DESCRIPTOR: u8 = 15;

    /// A name with no `/` is looked up inside, on the sandbox's `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            arguments: Vec::new(),
            variables: Variables::default(),
            folder: None,
            descriptors: (0..3).map(|number| (number, Stdio::Inherit)).collect(),
            is_tool: false,
            tool_folders: Vec::new(),
            owns_terminal: false,
            head_start: None,
        }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl Into<OsString>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, over those of the sandbox.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.0.insert(name.into(), value.into());
        self
    }

    /// Starts in this folder, named by its host path or from the policy's root.
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets standard input.
    pub fn stdin(self, stdio: Stdio) -> Self {
        self.with(0, stdio)
    }

    /// Sets standard output.
    pub fn stdout(self, stdio: Stdio) -> Self {
        self.with(1, stdio)
    }

    /// Sets standard error.
    pub fn stderr(self, stdio: Stdio) -> Self {
        self.with(2, stdio)
    }

    /// Passes a descriptor under this number, up to [`LAST_DESCRIPTOR`](Self::LAST_DESCRIPTOR).
    #[cfg(unix)]
    pub fn descriptor(self, number: u8, descriptor: impl Into<OwnedFd>) -> Self {
        self.with(number, Stdio::Fd(descriptor.into()))
    }

    /// Makes standard input the command's controlling terminal. It must be a pseudo-terminal that the host
    /// made for it.
    pub fn controlling_terminal(self) -> Self {
        Self { owns_terminal: true, ..self }
    }

    /// Runs the program as the tool itself: it needs no grant, and every program that it starts does.
    pub fn as_tool(self) -> Self {
        Self { is_tool: true, ..self }
    }

    /// Counts the programs in this folder as parts of the tool: they need no grant either, though deny and
    /// escalate rules apply to them. The folder must be visible, as by
    /// [`Sandbox::expose`](crate::Sandbox::expose), and does not count if the policy lets it be written.
    pub fn tool_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.tool_folders.push(folder.into());
        self
    }

    /// Starts in the namespaces that `head_start` has made.
    pub fn head_start(self, head_start: HeadStart) -> Self {
        Self { head_start: Some(head_start), ..self }
    }

    fn with(mut self, number: u8, stdio: Stdio) -> Self {
        self.descriptors.insert(number, stdio);
        self
    }
}
