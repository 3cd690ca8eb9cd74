//! `exec`, `launch` and `doctor`, as a person runs them.

#![cfg(target_os = "linux")]
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::print_stderr,
    reason = "helpers of tests fail as tests do"
)]

mod agent;
mod exec;
mod fixture;
mod launch;
mod machines;
mod places;
mod terminal;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

/// Run by root, this runs the other tests again as `nobody`, who may be unable to read the coding agent's folder.
#[test]
fn the_tests_pass_for_an_ordinary_user() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("this run is an ordinary user's; run the tests as root to cover both");
    }
    let copies = tempfile::tempdir().unwrap();
    fs::set_permissions(&copies, fs::Permissions::from_mode(0o755)).unwrap();
    let tests = env::current_exe().unwrap();
    assert!(
        Command::new("cp").args([&tests, &fixture::program(), copies.path()]).status().unwrap().success()
    );
    let mut again = Command::new(copies.path().join(tests.file_name().unwrap()));
    again
        .args(["--skip", "agent::"])
        .uid(65534)
        .gid(65534)
        .current_dir("/")
        .env_clear()
        .env("PATH", fixture::PATH);
    let output = again.env(fixture::PROGRAM, copies.path().join("bailiwick")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
