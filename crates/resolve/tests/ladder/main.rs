//! The resolver, on real folders.
#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a helper's panic is a test's failure")]

mod agents;
mod compose;
mod discovery;
mod kinds;
mod model;
mod refresh;

use std::fs;

use bailiwick_resolve::{Snapshot, Tiers};
use camino::Utf8PathBuf;
use test_support::Scratch;

/// Where the tests keep their workspace, in an account at the top of the tree.
const DESK: &str = "workspaces/desk";

struct Tree {
    top: Utf8PathBuf,
    scratch: Scratch,
}

impl Tree {
    /// In a path, `@` stands for the workspace.
    fn new(files: &[(&str, &str)]) -> Self {
        let scratch = Scratch::default().beneath("a [b]");
        let tree = Self { top: scratch.root().to_owned(), scratch };
        fs::create_dir_all(tree.path("@/agents")).unwrap();
        files.iter().for_each(|(path, text)| tree.write(path, text));
        tree
    }

    fn path(&self, path: &str) -> Utf8PathBuf {
        self.top.join(path.strip_prefix('@').map_or(path.to_owned(), |rest| format!("{DESK}{rest}")))
    }

    fn write(&self, path: &str, text: &str) {
        self.scratch.write(self.path(path), text);
    }

    fn link(&self, name: &str, target: &str) {
        self.scratch.link(self.path(name), self.path(target));
    }

    fn tiers(&self) -> Tiers {
        Tiers::discover(&self.path("@"))
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::open(&self.tiers()).unwrap()
    }
}

fn manifest(slug: &str, version: &str, rest: &str) -> String {
    format!(
        "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata:\n  slug: {slug}\n  version: {version}\n{rest}\n"
    )
}
