//! A workspace in a folder of its own, and a shell in which `bailiwick` is the binary under test.

use std::path::Path;

use test_support::{GIT_IDENTITY, Ran, Scratch};

pub(crate) struct Project(Scratch);

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Project {
    pub(crate) fn empty() -> Self {
        Self(Scratch::default())
    }

    /// A workspace whose manifest `job` has this `spec`, with the space `docs` and the repository `origin`.
    pub(crate) fn new(spec: &str) -> Self {
        let project = Self::empty();
        project.sh("mkdir -p manifests knowledge/docs; echo guide > knowledge/docs/guide.md
            git init -q -b main origin; cd origin; echo one > a.txt; git add -A; git commit -qm start");
        project.manifest(spec);
        project
    }

    /// Each line of `spec` is one of its keys.
    pub(crate) fn manifest(&self, spec: &str) {
        let keys: String = spec.lines().map(|line| format!("  {}\n", line.trim())).collect();
        let head = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {slug: job, version: 1.0.0}";
        self.write("manifests/job.yaml", format!("{head}\nspec:\n{keys}"));
    }

    pub(crate) fn run(&self, script: &str) -> Ran {
        let binaries = Path::new(env!("CARGO_BIN_EXE_bailiwick")).parent().unwrap();
        let mut command = self.shell(script);
        command.env_clear().envs(GIT_IDENTITY).env("HOME", self.path("home"));
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        Ran::of(&mut command)
    }

    /// What a script prints, given that it succeeds.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        self.run(script).ok().trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.sh(script)).unwrap()
    }

    /// What a script says on stderr, given that it fails and says `cause`.
    #[track_caller]
    pub(crate) fn fails(&self, script: &str, status: i32, cause: &str) -> String {
        self.run(script).ends(status, cause).stderr
    }

    /// The names and content of an image, without its record and git's index.
    pub(crate) fn content(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder}; find . -name .bailiwick -prune -o -name index -o -type f -exec cksum {{}} + -o -print | sort"
        ))
    }
}
