//! A ladder on disk: the first resolve, later ones, and the whole command.
#![expect(clippy::expect_used, reason = "a failed resolve must not pass for a fast one")]

use std::process::{Command, Stdio};

use bailiwick_resolve::{Resolver, Snapshot, Tier};
use bench_harness::{Race, time, wanted};
use bench_resolve::{OnDisk, Outcome, SIZES, TIERS, manifest, name};

pub(crate) fn run() -> Outcome {
    for count in SIZES {
        let titles = ["cold", "warm", "command"].map(|work| format!("{work} {count} manifests"));
        if titles.iter().any(|title| wanted(title)) {
            let [cold_title, warm_title, command_title] = titles;
            let ladder = OnDisk::new(count)?;
            cold(cold_title, &ladder)?;
            warm(warm_title, &ladder)?;
            command(command_title, &ladder)?;
        }
    }
    Ok(())
}

/// From nothing to a composition, with the files in the page cache.
fn cold(title: String, ladder: &OnDisk) -> Outcome {
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let (one, two, slug) = (pool(1)?, pool(2)?, name(1));
    let once = || {
        time(|| {
            Snapshot::open(&ladder.tiers).and_then(|snapshot| snapshot.compose(&slug)).expect("it resolves")
        })
    };
    let resident = || {
        time(|| {
            Resolver::new(&ladder.tiers)
                .and_then(|resolver| Ok((resolver.compose(&slug)?, resolver)))
                .expect("it resolves")
        })
    };
    Race::new(title)
        .rounds(5)
        .self_timed("Snapshot::open, 2 threads", || two.install(once))
        .self_timed("1 thread", || one.install(once))
        .self_timed("Resolver::new, 2 threads", || two.install(resident))
        .self_timed("1 thread", || one.install(resident))
        .run();
    Ok(())
}

/// A running host's resolve, which first makes sure that it has every change.
fn warm(title: String, ladder: &OnDisk) -> Outcome {
    if !wanted(&title) {
        return Ok(());
    }
    let (resolver, slug) = (Resolver::new(&ladder.tiers)?, name(1));
    let compose = || resolver.compose(&slug).expect("it resolves");
    let after_edit = || {
        std::fs::write(ladder.top.join("project/manifests/1.yaml"), manifest(&slug)).expect("it is writable");
        time(compose)
    };
    compose();
    Race::new(title)
        .rounds(5)
        .entry("nothing changed", compose)
        .self_timed("one file changed", after_edit)
        .run();
    Ok(())
}

/// The `resolve` command beside `find`, which takes every file's time and opens none.
fn command(title: String, ladder: &OnDisk) -> Outcome {
    if !wanted(&title) {
        return Ok(());
    }
    let (mut ours, mut find) = (Command::new(bench_harness::program()), Command::new("find"));
    ours.args(["resolve", "--json", &name(1)]);
    find.args([ladder.top.as_str(), "-printf", "%T@\n"]);
    for tier in TIERS {
        // The command cannot be given a system tier, so that folder is a second module.
        let given = if tier == Tier::System { Tier::Biome } else { tier };
        ours.arg(format!("--tier={given}={}", ladder.top.join(tier.as_str())));
    }
    let answer: serde_json::Value = serde_json::from_slice(&ours.output()?.stdout)?;
    assert_eq!(answer.get("tier"), Some(&"user".into()));
    let run = |command: &mut Command| {
        assert!(command.stdout(Stdio::null()).status().is_ok_and(|status| status.success()))
    };
    Race::new(title)
        .rounds(11)
        .entry("bailiwick resolve", || run(&mut ours))
        .entry("find", || run(&mut find))
        .run();
    Ok(())
}
