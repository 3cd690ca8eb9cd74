//! Repositories, through the `git` program.
//!
//! Git only ever runs in folders that the agent cannot write: the cache, and a harvest's scratch folder.

mod address;
mod checkout;
mod history;
mod index;
mod mirror;
mod objects;
mod patch;
mod submodule;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

pub(crate) use self::address::Address;
pub(crate) use self::checkout::Checkout;
pub(crate) use self::mirror::Mirror;
pub(crate) use self::patch::Patcher;
use crate::error::{Error, Result};

/// A repository's index, which merely looking at a work tree may rewrite.
pub(crate) const INDEX: &str = ".git/index";

/// Who commits in a clone. A confined agent has no git settings of its own, and cannot write the clone's.
const AUTHOR: (&str, &str) = ("Agent", "agent@bailiwick.invalid");

/// A repository at one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repository {
    /// Its URL or absolute path, without credentials.
    pub url: String,
    /// The commit's full id.
    pub commit: String,
    /// The branch that is checked out; none for a tag or a commit.
    pub branch: Option<String>,
    /// The URLs of the submodules that are checked out in it, by their names in `.gitmodules`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub submodules: BTreeMap<String, String>,
}

/// Variables that point git at another repository. They are set when the host itself runs in a git hook.
const LOCATIONS: [&str; 11] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_INDEX_VERSION",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Settings that override the user's: nothing extra runs, and a checkout is the same on every machine.
const SETTINGS: [&str; 17] = [
    "core.hooksPath=/dev/null",
    // Before 2.36, git would take `false` for the name of a program.
    "core.fsmonitor=",
    "protocol.ext.allow=never",
    "protocol.fd.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "core.attributesFile=/dev/null",
    "core.excludesFile=/dev/null",
    "core.autocrlf=false",
    "core.symlinks=true",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.version=2",
    "checkout.workers=0",
    "fetch.unpackLimit=1",
];

/// One run of git, on behalf of a repository.
struct Git<'a> {
    command: Command,
    address: &'a Address,
}

impl<'a> Git<'a> {
    fn new(address: &'a Address, folder: impl AsRef<Path>) -> Self {
        let mut command = Command::new("git");
        command.current_dir(folder).stdin(Stdio::null()).env("GIT_TERMINAL_PROMPT", "0");
        for name in LOCATIONS {
            command.env_remove(name);
        }
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        Self { command, address }
    }

    fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.command.stdin(input);
        self
    }

    fn stdout(mut self, output: impl Into<Stdio>) -> Self {
        self.command.stdout(output);
        self
    }

    fn run(self) -> Result<Vec<u8>> {
        self.run_accepting(0)
    }

    /// Runs a command for which this exit status is an answer too.
    fn run_accepting(mut self, status: i32) -> Result<Vec<u8>> {
        let output = self.command.output();
        let output = output.map_err(|error| self.address.fault(format!("cannot run git: {error}")))?;
        if output.status.success() || output.status.code() == Some(status) {
            return Ok(output.stdout);
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let said: Vec<_> = stderr.trim().lines().take_while(|line| !line.is_empty()).collect();
        Err(self.address.fault(format!("git says: {} ({})", said.join("; "), output.status)))
    }

    fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }
}

impl Repository {
    /// Holds a repository's place where nothing may be fetched.
    pub(crate) fn unpinned() -> Self {
        Self { url: String::new(), commit: String::new(), branch: None, submodules: BTreeMap::new() }
    }

    /// A plan can be read from a file, and these values become arguments and paths.
    fn check(&self) -> Result<()> {
        let branch_is_sound = self.branch.as_deref().is_none_or(mirror::is_reference);
        if mirror::is_full_id(&self.commit) && branch_is_sound { Ok(()) } else { Err(Error::PlanAltered) }
    }
}
