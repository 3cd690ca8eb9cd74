//! What the tests and benchmarks of several crates need. It uses none of those crates.
#![expect(clippy::unwrap_used, clippy::panic, reason = "a fixture that fails should fail its test")]

pub mod mail;
pub mod ordinary_user;
pub mod postgres;
mod ran;
mod scratch;

use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

pub use self::ran::Ran;
pub use self::scratch::Scratch;

/// The variables that let git commit with no settings.
pub const GIT_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "test"),
    ("GIT_AUTHOR_EMAIL", "test@example.invalid"),
    ("GIT_COMMITTER_NAME", "test"),
    ("GIT_COMMITTER_EMAIL", "test@example.invalid"),
];

/// The real path of something in this repository.
#[track_caller]
pub fn repository(path: &str) -> Utf8PathBuf {
    let path = Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    path.canonicalize_utf8().unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The npm packages that `scripts/install-test-tools` installs. Their programs are in `.bin`.
pub fn packages() -> Utf8PathBuf {
    repository("target/test-tools/node_modules")
}

/// Waits up to a minute for a condition, and says whether it came.
pub fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2).max(start.elapsed() / 20));
    }
    true
}

/// Waits for a condition that must come.
#[track_caller]
pub fn eventually(holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "it never came to hold");
}

/// Whether a process whose command line holds `marker` is running.
pub fn is_running(marker: &str) -> bool {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let mut lines = processes.filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines.any(|line| String::from_utf8_lossy(&line).contains(marker))
}
