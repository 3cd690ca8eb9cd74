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
mod home;
mod hosts;
mod limits;
mod paths;
mod process;
mod project;
mod protected;
mod reports;
mod views;

use test_support::ordinary_user::{Fuse, run_the_tests_again};

#[test]
fn every_test_passes_for_an_ordinary_user() {
    run_the_tests_again(Fuse::Open, &[], &[]);
}

#[test]
fn one_who_cannot_open_fuse_gets_the_named_gaps() {
    run_the_tests_again(Fuse::Closed, &["fallback::", "paths::", "protected::", "reports::", "views::"], &[]);
}
