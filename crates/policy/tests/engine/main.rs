//! The engine through its public interface.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod approvals;
mod cases;
mod commands;
mod differential;
mod disk;
mod documents;
mod hosts;
mod limits;
mod lints;
mod paths;
mod properties;
mod shell;

use bailiwick_policy::{Anchors, Layer, Policy, Verdict};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn layer(document: Value) -> Layer {
    Layer::new("test", serde_json::from_value(document).unwrap())
}

fn policy(document: Value) -> Policy {
    Policy::new(layer(document), &Anchors::new("/w").with_home("/h")).unwrap()
}

/// Seeded and quick. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or another run.
fn seeded(cases: u32) -> Config {
    let asked = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { asked.cases } else { cases },
        rng_seed: if asked.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { asked.rng_seed },
        failure_persistence: None,
        ..asked
    }
}

/// Checks a table of `verdict request` lines, in which `⏎` is a line break, and reports every miss.
#[track_caller]
fn check<'a>(table: &str, judge: impl Fn(&'static str) -> Verdict<'a>) {
    let mut misses = String::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (wanted, request) = line.split_once(' ').unwrap();
        let verdict = judge(request.trim_start().replace('⏎', "\n").leak());
        if verdict.decision().to_string() != wanted {
            misses += &format!("\n{line}\n    {verdict}");
        }
    }
    assert!(misses.is_empty(), "{misses}");
}
