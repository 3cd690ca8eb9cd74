//! Real commands in real sandboxes. Each refusal is first shown to succeed under a policy that grants it.

#![cfg(target_os = "linux")]
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::print_stderr,
    reason = "helpers of tests fail as tests do"
)]

mod commands;
mod fallback;
mod hosts;
mod limits;
mod paths;
mod process;
mod project;
mod protected;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::{env, fs};

/// Run by root, this runs every other test again as `nobody`. Run by anyone else, they already are such a run.
#[test]
fn every_test_passes_for_an_ordinary_user() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("this run is an ordinary user's; run the tests as root to cover both");
    }
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process, or one forked by another test could hold the copy open for writing.
    let copy = folder.path().join("tests");
    assert!(
        std::process::Command::new("cp")
            .arg(env::current_exe().unwrap())
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    let mut tests = std::process::Command::new(copy);
    tests.uid(65534).gid(65534).current_dir("/").env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    let output = tests.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
