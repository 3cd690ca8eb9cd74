//! A project, a cache and an image in a folder of their own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use bailiwick_mount::{Applied, ApplyOptions, Error, Harvest, MountPlan, Mounter};
use bailiwick_resolve::{Bound, Inputs, Snapshot, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use test_support::{Ran, Scratch};

pub(crate) struct World {
    pub(crate) root: Utf8PathBuf,
    pub(crate) mounter: Mounter,
    scratch: Scratch,
}

impl std::ops::Deref for World {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl World {
    pub(crate) fn new() -> Self {
        let scratch = Scratch::default();
        let root = scratch.root().to_owned();
        for tier in ["project", "org"] {
            fs::create_dir(root.join(tier)).unwrap();
        }
        Self { mounter: Mounter::new(root.join("cache")), root, scratch }
    }

    /// A world whose manifest has this `spec`.
    pub(crate) fn with(spec: &str) -> Self {
        let world = Self::new();
        world.manifest(spec);
        world
    }

    /// A world with the repository `origin` mounted as `repos/app`, a knowledge space and a seed.
    pub(crate) fn full() -> Self {
        let world = Self::with(
            "mounts: {repos: {work: [{url: $ROOT/origin, name: app}]}, references: {kbSpaces: [docs]}, deliverables: true}
             seedFiles: [{slot: deliverables, path: draft/notes.md, content: seed}]
             persistence: {paths: [.memory]}",
        );
        world.write("project/knowledge/docs/guide.md", "guide");
        world.origin("echo one > a.txt; mkdir src; echo two > src/b.txt; echo /build > .gitignore");
        world
    }

    /// Each line of `spec` is one of its keys. `$ROOT` stands for the world's folder.
    pub(crate) fn manifest(&self, spec: &str) {
        let keys: String = spec.lines().map(|line| format!("  {}\n", line.trim())).collect();
        let head = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {slug: job, version: 1.0.0}";
        self.write(
            "project/manifests/job.yaml",
            format!("{head}\nspec:\n{}", keys.replace("$ROOT", self.root.as_str())),
        );
    }

    /// Runs a script in the repository `origin`, commits what it did, and returns the commit.
    pub(crate) fn origin(&self, script: &str) -> String {
        let start = "test -d origin || git init -q -b main origin; cd origin";
        self.sh(&format!(
            "{start}\n{script}\ngit add -A; git commit -qm change --allow-empty; git rev-parse HEAD"
        ))
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut shell = self.shell(script);
        Ran::of(shell.env("ROOT", &self.root).env("GIT_CONFIG_GLOBAL", "/dev/null")).ok().trim().to_owned()
    }

    pub(crate) fn try_bind(&self, inputs: &Value) -> Result<Bound, bailiwick_resolve::Error> {
        let tiers = Tiers::new()
            .with(Tier::Project, self.root.join("project"))
            .with(Tier::Org, self.root.join("org"));
        let inputs: Inputs = serde_json::from_value(inputs.clone()).unwrap();
        Snapshot::open(&tiers)?.compose("job")?.bind(&inputs)
    }

    #[track_caller]
    pub(crate) fn bound(&self) -> Bound {
        self.try_bind(&serde_json::json!({})).unwrap()
    }

    pub(crate) fn try_plan(&self) -> Result<MountPlan, Error> {
        self.mounter.plan(&self.bound(), &[])
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> MountPlan {
        self.try_plan().unwrap()
    }

    pub(crate) fn apply_to(&self, folder: &str, options: &ApplyOptions) -> Result<Applied, Error> {
        self.mounter.apply(&self.try_plan()?, self.root.join(folder), options)
    }

    pub(crate) fn try_apply(&self) -> Result<Applied, Error> {
        self.apply_to("image", &ApplyOptions::default())
    }

    #[track_caller]
    pub(crate) fn apply(&self) -> Applied {
        self.try_apply().unwrap()
    }

    pub(crate) fn apply_for(&self, session: &str) -> Result<Applied, Error> {
        self.apply_to("image", &ApplyOptions { session: Some(session.to_owned()), ..ApplyOptions::default() })
    }

    pub(crate) fn harvest(&self, out: &str) -> Result<Harvest, Error> {
        self.mounter.harvest(self.root.join("image"), self.root.join(out))
    }

    /// Everything beneath a folder but the record and git's index, with content, run bits and link targets.
    pub(crate) fn content(&self, folder: &str) -> BTreeMap<String, String> {
        let mut listing = self.list(folder, |path, metadata| match metadata.file_type() {
            kind if kind.is_file() => format!(
                "{:o} {:?}",
                metadata.mode() & 0o700,
                fs::read(path).unwrap().escape_ascii().to_string()
            ),
            kind if kind.is_symlink() => format!("-> {}", path.read_link_utf8().unwrap()),
            kind => {
                format!("{:o} {}", metadata.mode() & 0o700, if kind.is_dir() { "folder" } else { "special" })
            }
        });
        listing.retain(|path, _| !path.starts_with(".bailiwick") && !path.ends_with(".git/index"));
        listing
    }

    /// What changes whenever anything beneath a folder is written, moved or replaced.
    pub(crate) fn stamps(&self, folder: &str) -> BTreeMap<String, String> {
        self.list(folder, |_, metadata| {
            format!("{} {}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
        })
    }

    fn list(
        &self,
        folder: &str,
        describe: impl Fn(&Utf8Path, &fs::Metadata) -> String,
    ) -> BTreeMap<String, String> {
        let top = self.root.join(folder);
        let (mut listing, mut pending) = (BTreeMap::new(), vec![top.clone()]);
        while let Some(folder) = pending.pop() {
            for entry in folder.read_dir_utf8().unwrap().map(Result::unwrap) {
                let metadata = entry.metadata().unwrap();
                listing.insert(
                    entry.path().strip_prefix(&top).unwrap().to_string(),
                    describe(entry.path(), &metadata),
                );
                pending.extend(metadata.is_dir().then(|| entry.into_path()));
            }
        }
        listing
    }
}

/// Asserts that something failed, with each of these in its message.
#[track_caller]
pub(crate) fn fails<T>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.err().expect("it should have failed").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}
