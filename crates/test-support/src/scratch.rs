use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use crate::{GIT_IDENTITY, Ran, repository};

/// A folder that is removed when this is dropped. Names are from its root, and missing folders are made.
#[derive(Debug)]
pub struct Scratch {
    root: Utf8PathBuf,
    folder: TempDir,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::within(std::env::temp_dir())
    }
}

impl Scratch {
    /// One that holds these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let scratch = Self::default();
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        scratch
    }

    /// An empty one in `parent`.
    pub fn within(parent: impl AsRef<Path>) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        Self { root: folder.path().canonicalize().unwrap().try_into().unwrap(), folder }
    }

    /// An empty one on a real disk, where an fsync costs what it does in use.
    pub fn on_disk() -> Self {
        Self::within(repository("target"))
    }

    /// Moves the root down to a new folder, which leaves room beside it.
    pub fn beneath(mut self, name: &str) -> Self {
        self.root.push(name);
        fs::create_dir_all(&self.root).unwrap();
        self
    }

    /// Whether to leave it on the disk after all.
    pub fn keep(&mut self, keep: bool) {
        self.folder.disable_cleanup(keep);
    }

    /// Its real path.
    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// Where a name is.
    pub fn path(&self, name: impl AsRef<Utf8Path>) -> Utf8PathBuf {
        self.root.join(name)
    }

    fn make_room(&self, name: impl AsRef<Utf8Path>) -> Utf8PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Writes a file, which can be run if it starts with `#!`.
    pub fn write(&self, name: impl AsRef<Utf8Path>, content: impl AsRef<[u8]>) {
        let file = self.make_room(name);
        fs::write(&file, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    /// Makes a symbolic link.
    pub fn link(&self, name: impl AsRef<Utf8Path>, target: impl AsRef<Path>) {
        symlink(target, self.make_room(name)).unwrap();
    }

    /// Copies a file or a folder to `name`. If that is a folder already, what `source` holds goes into it.
    pub fn copy(&self, source: impl AsRef<Utf8Path>, name: impl AsRef<Utf8Path>) {
        Ran::of(Command::new("cp").arg("-aT").args([self.path(source), self.make_room(name)])).ok();
    }

    /// The text of a file that must be there.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Utf8Path>) -> String {
        let file = self.path(name);
        fs::read_to_string(&file).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// Whether anything has this name, be it a link that leads nowhere.
    pub fn has(&self, name: impl AsRef<Utf8Path>) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    /// Runs a program in the root. It must succeed, and what it printed is returned.
    #[track_caller]
    pub fn run(&self, words: &[&str]) -> String {
        let (program, arguments) = words.split_first().unwrap();
        Ran::of(Command::new(program).args(arguments).current_dir(&self.root)).ok()
    }

    /// A shell in the root that stops at the first failure, or after two minutes. Git can commit in it.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("timeout");
        shell.args(["120", "sh", "-ec", script]).current_dir(&self.root).envs(GIT_IDENTITY);
        shell
    }
}
