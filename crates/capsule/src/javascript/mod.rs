//! The guest for tools written in JavaScript. It runs on Bun, or on Node 20 or later.
//!
//! Save [`GUEST`] as a `.cjs` file, start it with [`Runtime::arguments`], and give it a [`Setup`] in the handshake.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use serde::Serialize;

/// The guest's source: one CommonJS file with no dependencies.
pub const GUEST: &str = include_str!("guest.cjs");

/// An installed JavaScript runtime.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Runtime {
    /// Bun, at this absolute path.
    Bun(PathBuf),
    /// Node, at this absolute path.
    Node(PathBuf),
}

impl Runtime {
    /// Bun if it is on this `PATH`, else Node.
    pub fn find(path: &OsStr) -> Option<Self> {
        Self::bun(path).or_else(|| Self::node(path))
    }

    /// Bun, if it is on this `PATH`.
    pub fn bun(path: &OsStr) -> Option<Self> {
        locate("bun", path).map(Self::Bun)
    }

    /// Node, if it is on this `PATH`.
    pub fn node(path: &OsStr) -> Option<Self> {
        locate("node", path).map(Self::Node)
    }

    /// The program.
    pub fn program(&self) -> &Path {
        let (Self::Bun(program) | Self::Node(program)) = self;
        program
    }

    /// The arguments that run the guest saved at `guest`.
    pub fn arguments(&self, guest: &Path) -> Vec<OsString> {
        let options: &[&str] = match self {
            // Left to itself, Bun obeys files in the folder that it starts in, and downloads missing packages.
            Self::Bun(_) => &["--no-install", "--no-env-file", "--config=/dev/null"],
            Self::Node(_) => &[],
        };
        options.iter().map(OsString::from).chain([guest.into()]).collect()
    }
}

/// The real path of a program on this `PATH`, such as a package manager.
pub fn locate(name: &str, path: &OsStr) -> Option<PathBuf> {
    let candidates =
        std::env::split_paths(path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
    let mut programs =
        candidates.filter(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok());
    programs.next()?.canonicalize().ok()
}

/// What the guest is told in the handshake.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Setup {
    /// Every tool that JavaScript may call under `axon.tools`, by its dotted name.
    pub tools: BTreeMap<String, Entry>,
    /// What only the host calls, by name.
    pub entries: BTreeMap<String, Entry>,
    /// Each global, and the dotted name of the tool or group of tools that it stands for.
    pub globals: BTreeMap<String, String>,
}

/// One tool in a [`Setup`].
#[derive(Debug, Clone, Default, Serialize)]
pub struct Entry {
    /// The module that holds it, by its path inside; `None` for a tool of another guest. It is imported, or required
    /// if it is a `.cjs` file, when one of its tools is first called.
    pub module: Option<PathBuf>,
    /// The export, then each property on the way to the function.
    pub export: Vec<String>,
    /// The key of the input that each argument comes from; `None` if the whole input is the one argument.
    pub parameters: Option<Vec<String>>,
    /// Whether the last of the `parameters` is an array of further arguments.
    pub variadic: bool,
}
