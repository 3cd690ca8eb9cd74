//! Deploys to an account folder. git, PostgreSQL and kills are tested through the command, in its `deploy` tests.

#![cfg(test)]

mod formats;
mod leases;
mod memory;
mod model;
mod revisions;

use std::fs;

use bailiwick_deploy::{Options, Report, Target};
use camino::{Utf8Path, Utf8PathBuf};

/// A source folder, and the workspace `desk` of an account that it is deployed to.
struct World {
    top: Utf8PathBuf,
    target: Target,
    _guard: tempfile::TempDir,
}

impl World {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let top = Utf8PathBuf::try_from(guard.path().canonicalize().unwrap()).unwrap();
        let world =
            Self { target: Target::workspace(&top.join("acme"), "desk").unwrap(), top, _guard: guard };
        world.edit("AGENTS.md", "1");
        world
    }

    fn source(&self) -> Utf8PathBuf {
        self.top.join("source")
    }

    /// A path in the deployed workspace.
    fn at(&self, path: &str) -> Utf8PathBuf {
        self.target.folder().join(path)
    }

    fn edit(&self, path: &str, text: &str) {
        write(&self.source().join(path), text);
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn deploy(&self) -> Report {
        self.deploy_with(&Options::default())
    }

    fn deploy_with(&self, options: &Options) -> Report {
        self.target.stage(&self.source()).unwrap().publish(options).unwrap()
    }

    /// Deploys an AGENTS.md with this text.
    fn release(&self, text: &str) -> Report {
        self.edit("AGENTS.md", text);
        self.deploy()
    }

    fn live(&self) -> String {
        self.read("current/AGENTS.md")
    }

    /// How many names a folder of the store holds.
    fn stored(&self, folder: &str) -> usize {
        self.top.join("acme/.deploys/desk").join(folder).read_dir().unwrap().count()
    }
}

fn write(path: &Utf8Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn options(set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    set(&mut options);
    options
}
