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

#[test]
fn the_tests_pass_for_an_ordinary_user() {
    let (program, packages) = (fixture::program(), agent::packages());
    run_the_tests_again(Fuse::Open, &[], &[(fixture::PROGRAM, &program), (agent::PACKAGES, &packages)]);
}

#[test]
fn one_who_cannot_open_fuse_gets_the_named_gaps() {
    run_the_tests_again(
        Fuse::Closed,
        &["is_protected", "secrets_key", "a_hidden_path"],
        &[(fixture::PROGRAM, &fixture::program())],
    );
}
