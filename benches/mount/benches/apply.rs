//! Applies 20,000 files of 200 MB in all, from a folder and from git, beside `cp`, `rsync` and `git`.
//!
//! Each of our samples starts from nothing in memory: it opens the tiers, resolves, pins, plans and applies.
//! Dirty pages are flushed before each sample, and each contestant's result is compared with the source.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

use std::cell::Cell;
use std::fs;
use std::process::Command;
use std::time::Duration;

use bailiwick_mount::{ApplyOptions, Mounter, Outcome};
use bailiwick_resolve::{Inputs, Snapshot, Tier, Tiers};
use bench_harness::{Race, time, wanted};
use camino::Utf8PathBuf;

const FILES: u64 = 20_000;
const SOURCE: &str = "knowledge/corpus";
const FOLDER_IN_IMAGE: &str = "references/kb/corpus";
const CLONE_IN_IMAGE: &str = "repos/corpus";

fn main() {
    let races: [(&str, fn(&Bench, &str)); 6] = [
        ("First apply from a folder", from_folder),
        ("First apply from a folder, empty cache", from_folder),
        ("Re-apply, nothing changed", again),
        ("Re-apply, one file changed", again),
        ("First apply from git, fetched before", from_git),
        ("First apply from git, at a new commit", from_git),
    ];
    let mut bench = None;
    for (title, race) in races.into_iter().filter(|(title, _)| wanted(title)) {
        race(bench.get_or_insert_with(Bench::new), title);
    }
}

fn from_folder(bench: &Bench, title: &str) {
    let cache = || if title.contains("empty cache") { bench.fresh_name() } else { "cache".to_owned() };
    Race::new(title)
        .rounds(5)
        .self_timed("Bailiwick", || {
            bench.first(FOLDER_IN_IMAGE, |into| drop(bench.apply("folder", into, &cache())))
        })
        .self_timed("`cp -a`", || bench.first(".", |into| bench.run(&["cp", "-a", SOURCE, into])))
        .run();
}

fn again(bench: &Bench, title: &str) {
    let is_edited = title.contains("one file");
    let (ours, theirs, source) = (bench.fresh_name(), bench.fresh_name(), format!("{SOURCE}/"));
    let apply = || bench.apply("folder", &ours, "cache");
    let rsync = || bench.run(&["rsync", "-a", "--delete", &source, &theirs]);
    let edit = || is_edited.then(|| bench.edit(SOURCE));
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
            bench.edit(SOURCE);
            commit("Edit");
        }
    };
    let is_clean = |clone: &str| bench.run(&["git", "-C", clone, "diff-index", "--quiet", "HEAD"]);
    Race::new(title)
        .rounds(5)
        .self_timed("Bailiwick", || {
            advance();
            bench.first(CLONE_IN_IMAGE, |into| drop(bench.apply("clone", into, "cache")))
        })
        .self_timed("`git clone --local`", || {
            bench.first(".", |into| bench.run(&["git", "clone", "-q", "--local", "corpus.git", into]))
        })
        .run();
    // The index that we write must describe the copy, or the agent's first `git status` would pay for it.
    is_clean(&format!("out-{}/{CLONE_IN_IMAGE}", bench.names.get() - 1));
}

struct Bench {
    root: Utf8PathBuf,
    names: Cell<u32>,
    _scratch: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = Utf8PathBuf::try_from(scratch.path().to_owned()).unwrap();
        let write = |path: String, content: &[u8]| {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        };
        let clone = format!("repos: {{work: [{{url: {root}/corpus.git}}]}}");
        for (slug, mount) in [("folder", "references: {kbSpaces: [corpus]}"), ("clone", &clone)] {
            let head = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest";
            let text = format!(
                "{head}\nmetadata: {{slug: {slug}, version: 1.0.0}}\nspec:\n  mounts:\n    {mount}\n"
            );
            write(format!("manifests/{slug}.yaml"), text.as_bytes());
        }
        for number in 0..FILES {
            write(
                format!("{SOURCE}/part-{}/topic-{}/note-{number}.txt", number / 1000, number / 25),
                &prose(number),
            );
        }
        Self { root, names: Cell::new(0), _scratch: scratch }
    }

    fn fresh_name(&self) -> String {
        self.names.set(self.names.get() + 1);
        format!("out-{}", self.names.get())
    }

    fn apply(&self, manifest: &str, into: &str, cache: &str) -> Outcome {
        let snapshot = Snapshot::open(&Tiers::new().with(Tier::Project, &self.root)).unwrap();
        let bound = snapshot.compose(manifest).unwrap().bind(&Inputs::new()).unwrap();
        let mounter = Mounter::new(self.root.join(cache));
        mounter
            .apply(&mounter.plan(&bound, &[]).unwrap(), self.root.join(into), &ApplyOptions::default())
            .unwrap()
            .outcome
    }

    /// Times work that makes a new folder. None is removed before the end, as ext4 is slow to reuse inodes.
    fn first(&self, copy: &str, work: impl FnOnce(&str)) -> Duration {
        let into = self.fresh_name();
        self.run(&["sync", "-f", "."]);
        let taken = time(|| work(&into));
        self.compare(SOURCE, &format!("{into}/{copy}"));
        taken
    }

    /// Makes one file longer, which is a change that rsync sees too.
    fn edit(&self, folder: &str) {
        let path = self.root.join(folder).join("part-0/topic-0/note-0.txt");
        fs::write(&path, fs::read_to_string(&path).unwrap() + "edited\n").unwrap();
    }

    fn compare(&self, source: &str, copy: &str) {
        self.run(&["diff", "-rq", "--exclude=.git", source, copy]);
    }

    fn git(&self, arguments: &[&str]) {
        let place = ["git", "-c", "gc.auto=0", "--git-dir=corpus.git", "--work-tree", SOURCE];
        self.run(&[&place, arguments].concat());
    }

    fn run(&self, command: &[&str]) {
        let (program, arguments) = command.split_first().unwrap();
        assert!(
            Command::new(program).args(arguments).current_dir(&self.root).status().unwrap().success(),
            "{command:?}"
        );
    }
}

/// From 1 to 19 KB of made-up words, which compress about as well as source code.
fn prose(seed: u64) -> Vec<u8> {
    let mut state = seed;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state >> 33
    };
    let length = 1_000 + random() as usize % 18_000;
    let mut text = Vec::with_capacity(length + 16);
    while text.len() < length {
        let word = (random() % 600).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        text.extend(word.to_le_bytes().iter().take(4 + word as usize % 5).map(|byte| b'a' + byte % 26));
        text.push(if random() % 10 == 0 { b'\n' } else { b' ' });
    }
    text
}
