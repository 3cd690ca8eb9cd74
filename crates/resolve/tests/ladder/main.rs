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

/// Where the tests keep their workspace, in an account at the top of the tree.
const DESK: &str = "workspaces/desk";

struct Tree {
    top: Utf8PathBuf,
    _guard: tempfile::TempDir,
}

impl Tree {
    /// In a path, `@` stands for the workspace.
    fn new(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let tree = Self {
            top: Utf8PathBuf::try_from(guard.path().canonicalize().unwrap().join("a [b]")).unwrap(),
            _guard: guard,
        };
        fs::create_dir_all(tree.path("@/agents")).unwrap();
        files.iter().for_each(|(path, text)| tree.write(path, text));
        tree
    }

    fn path(&self, path: &str) -> Utf8PathBuf {
        self.top.join(path.strip_prefix('@').map_or(path.to_owned(), |rest| format!("{DESK}{rest}")))
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.path(target), self.path(name)).unwrap();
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
