//! Applies 20,000 files of 200 MB in all, from a folder and from git, beside `cp`, `rsync` and `git`.
//!
//! Each of our samples starts from nothing in memory: it opens the tiers, resolves, pins, plans and applies.
//! Dirty pages are flushed before each sample, and each contestant's result is compared with the source.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod scale;
mod workspace;

use bailiwick_mount::Outcome;
use bench_harness::{Race, time, wanted};

use crate::workspace::{Bench, SOURCE};

const FOLDER_IN_IMAGE: &str = "references/kb/corpus";
const CLONE_IN_IMAGE: &str = "repos/corpus";

type Contest = fn(&Bench, &str);

fn main() {
    if scale::serve_as_child() {
        return;
    }
    let races: [(&str, Contest); 7] = [
        ("First apply from a folder, digests cached", from_folder),
        ("First apply from a folder, empty cache", from_folder),
        ("Re-apply, nothing changed", again),
        ("Re-apply, one file changed", again),
        ("First apply from git, fetched before", from_git),
        ("First apply from git, at a new commit", from_git),
        ("First use of a repository, empty cache", from_git),
    ];
    let mut bench = None;
    for (title, race) in races.into_iter().filter(|(title, _)| wanted(title)) {
        race(bench.get_or_insert_with(|| Bench::new(20_000, 19_000)), title);
    }
    drop(bench);
    scale::run();
}

fn cache(title: &str, image: &str) -> String {
    if title.contains("empty cache") { format!("{image}-cache") } else { "cache".to_owned() }
}

fn from_folder(bench: &Bench, title: &str) {
    Race::new(title)
        .rounds(3)
        .self_timed("Bailiwick", || {
            bench.first(FOLDER_IN_IMAGE, |into| {
                assert_eq!(bench.apply("folder", into, &cache(title, into)), Outcome::Applied)
            })
        })
        .self_timed("`cp -a`", || bench.first(".", |into| bench.run(&["cp", "-a", SOURCE, into])))
        .run();
}

fn again(bench: &Bench, title: &str) {
    let is_edited = title.contains("one file");
    let (ours, theirs, source) = (bench.fresh_name(), bench.fresh_name(), format!("{SOURCE}/"));
    let apply = || bench.apply("folder", &ours, "cache");
    let rsync = || bench.run(&["rsync", "-a", "--delete", &source, &theirs]);
    let edit = || is_edited.then(|| bench.edit());
    apply();
    rsync();
    bench.run(&["sync", "-f", "."]);
    let expected = if is_edited { Outcome::Applied } else { Outcome::Unchanged };
    Race::new(title)
        .self_timed("Bailiwick", || {
            edit();
            time(|| assert_eq!(apply(), expected))
        })
        .self_timed("`rsync -a`", || time(rsync))
        .run();
    bench.compare(SOURCE, &format!("{ours}/{FOLDER_IN_IMAGE}"));
    bench.compare(SOURCE, &theirs);
}

fn from_git(bench: &Bench, title: &str) {
    let commit = |message| {
        bench.git(&[
            "-c",
            "user.name=bench",
            "-c",
            "user.email=bench@example.invalid",
            "commit",
            "-qam",
            message,
        ])
    };
    if !bench.root.join("corpus.git").exists() {
        bench.git(&["init", "-q"]);
        bench.git(&["add", "-A"]);
        commit("Start");
        bench.git(&["repack", "-qad"]);
    }
    let advance = || {
        if title.contains("new commit") {
            bench.edit();
            commit("Edit");
        }
    };
    let is_clean = |clone: &str| bench.run(&["git", "-C", clone, "diff-index", "--quiet", "HEAD"]);
    Race::new(title)
        .rounds(3)
        .self_timed("Bailiwick", || {
            advance();
            bench.first(CLONE_IN_IMAGE, |into| {
                assert_eq!(bench.apply("clone", into, &cache(title, into)), Outcome::Applied)
            })
        })
        .self_timed("`git clone --local`", || {
            bench.first(".", |into| bench.run(&["git", "clone", "-q", "--local", "corpus.git", into]))
        })
        .run();
    // The index that we write must describe the copy, or the agent's first `git status` would pay for it.
    is_clean(&format!("out-{}/{CLONE_IN_IMAGE}", bench.names.get() - 1));
}
