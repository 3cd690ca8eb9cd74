//! A workspace of made-up files, and the ways to apply and copy it.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use bailiwick_mount::{ApplyOptions, Mounter, Outcome};
use bailiwick_resolve::{Inputs, Snapshot, Tier, Tiers};
use bench_harness::time;
use camino::{Utf8Path, Utf8PathBuf};
use test_support::Scratch;

pub(crate) const SOURCE: &str = "knowledge/corpus";

/// All that a worker does before a job, with nothing kept in memory.
pub(crate) fn apply(root: &Utf8Path, manifest: &str, into: &str, cache: &str) -> Outcome {
    let snapshot = Snapshot::open(&Tiers::new().with(Tier::Project, root)).unwrap();
    let bound = snapshot.compose(manifest).unwrap().bind(&Inputs::new()).unwrap();
    let mounter = Mounter::new(root.join(cache));
    mounter
        .apply(&mounter.plan(&bound, &[]).unwrap(), root.join(into), &ApplyOptions::default())
        .unwrap()
        .outcome
}

pub(crate) struct Bench {
    pub(crate) root: Utf8PathBuf,
    pub(crate) names: Cell<u32>,
    scratch: Scratch,
}

impl Bench {
    pub(crate) fn new(files: u64, longest: usize) -> Self {
        let scratch = Scratch::default();
        let root = scratch.root().to_owned();
        let clone = format!("repos: {{work: [{{url: {root}/corpus.git}}]}}");
        for (slug, mount) in [("folder", "references: {kbSpaces: [corpus]}"), ("clone", &clone)] {
            let head = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest";
            let text = format!(
                "{head}\nmetadata: {{slug: {slug}, version: 1.0.0}}\nspec:\n  mounts:\n    {mount}\n"
            );
            scratch.write(format!("manifests/{slug}.yaml"), text.as_bytes());
        }
        for number in 0..files {
            scratch.write(
                format!("{SOURCE}/part-{}/topic-{}/note-{number}.txt", number / 1000, number / 25),
                prose(number, longest),
            );
        }
        Self { root, names: Cell::new(0), scratch }
    }

    pub(crate) fn fresh_name(&self) -> String {
        self.names.set(self.names.get() + 1);
        format!("out-{}", self.names.get())
    }

    pub(crate) fn apply(&self, manifest: &str, into: &str, cache: &str) -> Outcome {
        apply(&self.root, manifest, into, cache)
    }

    /// Times work that makes a new folder. None is removed before the end, as ext4 is slow to reuse inodes.
    pub(crate) fn first(&self, copy: &str, work: impl FnOnce(&str)) -> Duration {
        let into = self.fresh_name();
        self.run(&["sync", "-f", "."]);
        let taken = time(|| work(&into));
        self.compare(SOURCE, &format!("{into}/{copy}"));
        taken
    }

    /// Makes one file longer, which is a change that rsync sees too.
    pub(crate) fn edit(&self) {
        let path = self.root.join(SOURCE).join("part-0/topic-0/note-0.txt");
        fs::write(&path, fs::read_to_string(&path).unwrap() + "edited\n").unwrap();
    }

    pub(crate) fn compare(&self, source: &str, copy: &str) {
        self.run(&["diff", "-rq", "--exclude=.git", source, copy]);
    }

    pub(crate) fn git(&self, arguments: &[&str]) {
        let place = ["git", "-c", "gc.auto=0", "--git-dir=corpus.git", "--work-tree", SOURCE];
        self.run(&[&place, arguments].concat());
    }

    pub(crate) fn run(&self, command: &[&str]) {
        self.scratch.run(command);
    }
}

/// Made-up words, which compress about as well as source code.
fn prose(seed: u64, longest: usize) -> Vec<u8> {
    let mut state = seed;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state >> 33
    };
    let length = longest / 20 + random() as usize % (longest - longest / 20);
    let mut text = Vec::with_capacity(length + 16);
    while text.len() < length {
        let word = (random() % 600).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        text.extend(word.to_le_bytes().iter().take(4 + word as usize % 5).map(|byte| b'a' + byte % 26));
        text.push(if random() % 10 == 0 { b'\n' } else { b' ' });
    }
    text
}
