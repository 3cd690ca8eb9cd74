//! A tree under `deny: [".env"]`, under `bailiwick exec` and through the library, as root and as an ordinary user.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "these are tests")]

mod fixture;
mod git;
mod locks;
mod ordinary_work;
mod secrets;
mod toolchains;
mod tracked;

use fixture::{LENT_CARGO, PROGRAM, home, program};
use test_support::ordinary_user::{Fuse, run_the_tests_again};

#[test]
fn all_of_it_holds_for_an_ordinary_user() {
    let [cargo, rustup] = [".cargo", ".rustup"].map(|name| home().join(name).into_std_path_buf());
    let program = program();
    let companions = [(PROGRAM, &*program), (LENT_CARGO, &cargo), ("LENT_RUSTUP", &rustup)];
    run_the_tests_again(Fuse::Open, &["--skip", "random_git_commands"], &companions);
}

#[test]
fn one_who_cannot_open_fuse_gets_the_named_gap() {
    run_the_tests_again(Fuse::Closed, &["or_named_as_a_gap"], &[(PROGRAM, &program())]);
}
