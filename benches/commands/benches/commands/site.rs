//! A scratch folder with a home of its own, in which inputs of one size are written and commands are run.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use scripted_model::Server;
use tempfile::TempDir;

use crate::size::{Count, Size};

pub(crate) struct Site {
    pub(crate) size: Size,
    folder: TempDir,
    model: String,
}

impl Site {
    pub(crate) fn new(size: Size, model: &Server) -> Self {
        // The target folder is on a real disk, where an fsync costs what it does in use.
        let mut folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        folder.disable_cleanup(crate::option("--keep").is_some());
        let site = Self { size, folder, model: model.url() };

        let under_test = env::var_os("BAILIWICK_UNDER_TEST");
        let program = under_test.map_or_else(|| target("release/bailiwick"), PathBuf::from);
        site.write("home/.gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n");
        site.link("bin/bailiwick", &program);
        site
    }

    /// The numbers of the things of one kind.
    pub(crate) fn each(&self, count: Count) -> Range<usize> {
        0..self.size.of(count)
    }

    pub(crate) fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::write(self.make_room(path), text).unwrap();
    }

    pub(crate) fn link(&self, path: &str, target: &Path) {
        let real = target.canonicalize().map_err(|error| format!("{}: {error}", target.display()));
        std::os::unix::fs::symlink(real.unwrap(), self.make_room(path)).unwrap();
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// A command that starts in `work/`, the folder that each kind of input links to its workspace.
    pub(crate) fn command(&self, program: &str) -> Command {
        let ours = [self.path("bin"), target("test-tools/node_modules/.bin")];
        let inherited = env::var_os("PATH").unwrap();
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&inherited))).unwrap();
        let start = self.path("work").canonicalize().unwrap_or_else(|_| self.path("."));

        let mut command = Command::new(program);
        command.current_dir(start).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", self.path("home"));
        command.env("BAILIWICK_BASE_URL", &self.model).env("BAILIWICK_MODEL", "bench");
        command
    }

    /// Runs untimed work, which must succeed, and gives what it printed.
    pub(crate) fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "`{script}` failed: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

pub(crate) fn target(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target").join(path)
}
