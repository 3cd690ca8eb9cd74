//! Checking, explaining and scaffolding workspaces.
#![cfg(test)]

mod check;
mod explain;
mod view;

use bailiwick_host::workspace::{Surroundings, Workspace};
use camino::{Utf8Path, Utf8PathBuf};

fn open(folder: &Utf8Path) -> Workspace {
    Workspace::open(&Surroundings::new(folder)).unwrap()
}

fn example(path: &str) -> Utf8PathBuf {
    test_support::repository(&format!("examples/workspaces/{path}"))
}
