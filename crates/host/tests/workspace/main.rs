//! Checking, explaining and scaffolding workspaces.
#![expect(clippy::unwrap_used, reason = "a helper's panic is a test's failure")]

mod check;
mod explain;
mod view;

use std::fs;

use bailiwick_host::workspace::{Surroundings, Workspace};
use camino::{Utf8Path, Utf8PathBuf};

struct Tree {
    top: Utf8PathBuf,
    _guard: tempfile::TempDir,
}

impl Tree {
    fn new(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let top = Utf8PathBuf::try_from(guard.path().canonicalize().unwrap()).unwrap();
        for (path, text) in files {
            fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
            fs::write(top.join(path), text).unwrap();
        }
        Self { top, _guard: guard }
    }
}

fn open(folder: &Utf8Path) -> Workspace {
    Workspace::open(&Surroundings::new(folder)).unwrap()
}

fn example(path: &str) -> Utf8PathBuf {
    Utf8Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../examples/workspaces")
        .join(path)
        .canonicalize_utf8()
        .unwrap()
}
