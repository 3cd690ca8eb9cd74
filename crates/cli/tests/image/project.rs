//! A workspace in a folder of its own, and a shell in which `bailiwick` is the binary under test.

use std::path::Path;
use std::process::{Command, Output};

pub(crate) struct Project(tempfile::TempDir);

impl Project {
    pub(crate) fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A workspace whose manifest `job` has this `spec`, with the space `docs` and the repository `origin`.
    pub(crate) fn new(spec: &str) -> Self {
        let project = Self::empty();
        project.sh("mkdir -p manifests knowledge/docs; echo guide > knowledge/docs/guide.md
            git init -q -b main origin; cd origin; echo one > a.txt; git add -A; git commit -qm start");
        project.manifest(spec);
        project
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    /// Each line of `spec` is one of its keys.
    pub(crate) fn manifest(&self, spec: &str) {
        let keys: String = spec.lines().map(|line| format!("  {}\n", line.trim())).collect();
        let head = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {slug: job, version: 1.0.0}";
        std::fs::write(self.root().join("manifests/job.yaml"), format!("{head}\nspec:\n{keys}")).unwrap();
    }

    pub(crate) fn run(&self, script: &str) -> Output {
        let binaries = Path::new(env!("CARGO_BIN_EXE_bailiwick")).parent().unwrap();
        let mut command = Command::new("timeout");
        command.args(["120", "sh", "-ec", script]).current_dir(self.root()).env_clear();
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.root().join("home"));
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        command.output().unwrap()
    }

    /// What a script prints, given that it succeeds.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let output = self.run(script);
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{script}\n{stdout}\n{stderr}");
        stdout.trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.sh(script)).unwrap()
    }

    /// What a script says on stderr, given that it fails and says `cause`.
    #[track_caller]
    pub(crate) fn fails(&self, script: &str, status: i32, cause: &str) -> String {
        let output = self.run(script);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            output.status.code() == Some(status) && stderr.contains(cause),
            "{script}: {}\n{stderr}",
            output.status
        );
        stderr
    }

    /// The names and content of an image, without its record and git's index.
    pub(crate) fn content(&self, folder: &str) -> String {
        self.sh(&format!(
            "cd {folder}; find . -name .bailiwick -prune -o -name index -o -type f -exec cksum {{}} + -o -print | sort"
        ))
    }
}
