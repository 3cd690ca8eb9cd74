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
#[path = "../../../sandbox/tests/sandbox/ordinary_user.rs"]
mod ordinary_user;
mod places;
mod terminal;

/// That user may be unable to read the coding agent's folder.
#[test]
fn the_tests_pass_for_an_ordinary_user() {
    ordinary_user::run_the_tests_again(&[&fixture::program()], |again, copies| {
        again.args(["--skip", "agent::"]).env(fixture::PROGRAM, copies.join("bailiwick"));
    });
}
