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
mod rules;
mod terminal;

use test_support::ordinary_user::{Fuse, run_the_tests_again};

/// That user may be unable to read the coding agent's folder.
#[test]
fn the_tests_pass_for_an_ordinary_user() {
    run_the_tests_again(Fuse::Open, &["--skip", "agent::"], &[(fixture::PROGRAM, &fixture::program())]);
}

#[test]
fn one_who_cannot_open_fuse_gets_the_named_gaps() {
    run_the_tests_again(
        Fuse::Closed,
        &["is_protected", "secrets_key"],
        &[(fixture::PROGRAM, &fixture::program())],
    );
}
