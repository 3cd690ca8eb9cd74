//! A scratch folder with a home of its own, in which inputs of one size are written and commands are run.

use std::env;
use std::ops::Range;
use std::process::{Command, Stdio};

use scripted_model::Server;
use test_support::{Ran, Scratch, packages};

use crate::size::{Count, Size};

pub(crate) struct Site {
    pub(crate) size: Size,
    folder: Scratch,
    model: String,
}

impl std::ops::Deref for Site {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.folder
    }
}

impl Site {
    pub(crate) fn new(size: Size, model: &Server) -> Self {
        let mut folder = Scratch::on_disk();
        folder.keep(crate::option("--keep").is_some());
        let site = Self { size, folder, model: model.url() };

        site.write("home/.gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n");
        site.link("bin/bailiwick", bench_harness::program());
        site
    }

    /// The numbers of the things of one kind.
    pub(crate) fn each(&self, count: Count) -> Range<usize> {
        0..self.size.of(count)
    }

    /// A command that starts in `work/`, the folder that each kind of input links to its workspace.
    pub(crate) fn command(&self, program: &str) -> Command {
        let ours = [self.path("bin"), packages().join(".bin")].map(Into::into);
        let inherited = env::var_os("PATH").unwrap();
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&inherited))).unwrap();
        let start = self.path("work").canonicalize_utf8().unwrap_or_else(|_| self.path("."));

        let mut command = Command::new(program);
        command.current_dir(start).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", self.path("home"));
        command.env("BAILIWICK_BASE_URL", &self.model).env("BAILIWICK_MODEL", "bench");
        command
    }

    /// Runs untimed work, which must succeed, and gives what it printed.
    pub(crate) fn shell(&self, script: &str) -> String {
        Ran::of(self.command("sh").args(["-ec", script])).ok()
    }
}
