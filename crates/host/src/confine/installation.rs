//! An agent program that is installed on the host, and what it needs in order to run inside.

use std::env::split_paths;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Command, Sandbox};

/// Files that mark the top of a package or a virtual environment.
const MARKERS: [&str; 2] = ["package.json", "pyvenv.cfg"];

/// An existing agent program, such as a coding agent's command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    /// As it was found, which is often a link.
    program: PathBuf,
    /// The folder that its code loads from.
    code: PathBuf,
    /// The folder whose programs are all its own.
    parts: Option<PathBuf>,
}

impl Installation {
    /// Finds `program` as a shell would: from `folder` if it has a `/`, else on `path`, the value of `PATH`.
    pub fn find(program: &OsStr, folder: &Path, path: &OsStr) -> Option<Self> {
        let folders: Vec<_> = split_paths(path).filter(|folder| folder.is_absolute()).collect();
        let starts =
            if program.as_encoded_bytes().contains(&b'/') { &[folder.to_owned()][..] } else { &folders };
        let found = starts.iter().map(|start| start.join(program)).find(|path| path.is_file())?;
        let program = found.parent()?.canonicalize().ok()?.join(found.file_name()?);
        let real = program.canonicalize().ok()?;
        let beside = real.parent()?;

        // npm puts a package's dependencies beside it, and its native parts in the same scope.
        if let Some(modules) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            let package = real
                .ancestors()
                .find(|folder| folder.parent().is_some_and(|parent| parent.ends_with("node_modules")));
            let parts = package.filter(|package| !package.ends_with(".bin")).map(Path::to_owned);
            return Some(Self { program, code: modules.to_owned(), parts });
        }
        let is_marked = |folder: &&Path| MARKERS.iter().any(|marker| folder.join(marker).is_file());
        let code = beside.ancestors().take(2).find(is_marked).unwrap_or(beside).to_owned();
        Some(Self { program, code, parts: None })
    }

    /// Makes the program and its install folder readable inside. A program that lies loose in the project, the
    /// home or a folder above them brings only itself.
    pub fn expose_to(&self, sandbox: Sandbox) -> Sandbox {
        let policy = sandbox.policy();
        let is_within =
            |own: &camino::Utf8Path| own.canonicalize().is_ok_and(|own| own.starts_with(&self.code));
        let is_loose =
            self.code == Path::new("/tmp") || [policy.root()].into_iter().chain(policy.home()).any(is_within);
        let sandbox = sandbox.expose(&self.program);
        if is_loose { sandbox } else { sandbox.expose(&self.code) }
    }

    /// The command that starts it. It needs no grant, and all that it starts outside its own package does.
    pub fn command(&self) -> Command {
        self.parts.iter().fold(Command::new(&self.program).as_tool(), Command::tool_folder)
    }
}
