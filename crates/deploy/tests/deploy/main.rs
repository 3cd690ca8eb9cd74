//! Deploys to an account folder. git, PostgreSQL and kills are tested through the command, in its `deploy` tests.

#![cfg(test)]

mod formats;
mod leases;
mod memory;
mod model;
mod revisions;

use bailiwick_deploy::{Options, Report, Target};
use camino::Utf8PathBuf;
use test_support::Scratch;

/// A source folder, and the workspace `desk` of an account that it is deployed to.
struct World {
    top: Scratch,
    target: Target,
}

impl World {
    fn new() -> Self {
        let top = Scratch::default();
        let world = Self { target: Target::workspace(&top.path("acme"), "desk").unwrap(), top };
        world.edit("AGENTS.md", "1");
        world
    }

    fn source(&self) -> Utf8PathBuf {
        self.top.path("source")
    }

    /// A path in the deployed workspace.
    fn at(&self, path: &str) -> Utf8PathBuf {
        self.target.folder().join(path)
    }

    fn edit(&self, path: &str, text: &str) {
        self.top.write(self.source().join(path), text);
    }

    fn read(&self, path: &str) -> String {
        self.top.read(self.at(path))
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
        self.top.path("acme/.deploys/desk").join(folder).read_dir().unwrap().count()
    }
}

fn options(set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    set(&mut options);
    options
}
