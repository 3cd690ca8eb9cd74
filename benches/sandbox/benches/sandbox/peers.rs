//! The other sandboxes, each set up as nearly as it can be to the policy that it is raced under.

use std::env;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use test_support::{Scratch, repository};

fn package(name: &str) -> PathBuf {
    let path = repository("target").join("sandbox-peers/node_modules").join(name).into_std_path_buf();
    assert!(path.exists(), "{} is missing: run benches/sandbox/install-peers", path.display());
    path
}

pub(crate) fn succeeds(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success()
}

/// bubblewrap with the fewest mounts that run a program: `src` readable and `data` writable.
pub(crate) fn bubblewrap(root: &Path, words: &[&str]) -> bool {
    bubblewrap_with(&[], root, words)
}

/// The same, with these paths of the system's read-only too.
pub(crate) fn bubblewrap_with(system: &[String], root: &Path, words: &[&str]) -> bool {
    // By its full path, or the standard library would start it with a fork, which copies the heap.
    let mut bwrap = Command::new("/usr/bin/bwrap");
    bwrap.args([
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--cap-drop",
        "ALL",
        "--ro-bind",
        "/usr",
        "/usr",
    ]);
    for name in ["bin", "lib", "lib64"] {
        bwrap.args(["--symlink", &format!("usr/{name}"), &format!("/{name}")]);
    }
    for path in system {
        bwrap.args(["--ro-bind", path, path]);
    }
    bwrap.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    for (option, name) in [("--ro-bind", "src"), ("--bind", "data")] {
        bwrap.arg(option).args([root.join(name), root.join(name)]);
    }
    succeeds(bwrap.arg("--chdir").arg(root).args(words).env("PATH", crate::PATH))
}

/// `codex sandbox`, as the native program and not through its Node launcher.
pub(crate) struct Codex {
    program: PathBuf,
    home: Scratch,
}

impl Codex {
    const SETTINGS: &str = r#"
        default_permissions = "race"
        analytics.enabled = false
        [permissions.race]
        extends = ":workspace"
        filesystem.":workspace_roots"."**/.env" = "deny"
    "#;

    pub(crate) fn new() -> Self {
        let (short, long) =
            if env::consts::ARCH == "x86_64" { ("x64", "x86_64") } else { ("arm64", "aarch64") };
        let program =
            package(&format!("@openai/codex-linux-{short}/vendor/{long}-unknown-linux-musl/bin/codex"));
        // It refuses a home under /tmp.
        let home = Scratch::on_disk();
        home.write("config.toml", Self::SETTINGS);
        Self { program, home }
    }

    pub(crate) fn run(&self, root: &Path, words: &[&str]) -> bool {
        let mut codex = Command::new(&self.program);
        succeeds(
            codex
                .args(["sandbox", "-P", "race", "--"])
                .args(words)
                .current_dir(root)
                .env("CODEX_HOME", self.home.root()),
        )
    }
}

/// srt in a Node process that stays up, so that neither Node's start nor srt's proxies are timed.
pub(crate) struct Srt {
    node: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Srt {
    pub(crate) fn new(root: &Path) -> Self {
        let mut node = Command::new("node");
        node.args(["--input-type=module", "-e", include_str!("srt.mjs")]);
        node.arg(package("@anthropic-ai/sandbox-runtime/dist/index.js")).current_dir(root);
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(node.stdout.take().unwrap()).lines(), node }
    }

    pub(crate) fn run(&mut self, words: &[&str]) -> (Duration, bool) {
        writeln!(self.node.stdin.as_ref().unwrap(), "{}", words.join(" ")).unwrap();
        let answer = self.answers.next().unwrap().unwrap();
        let (nanoseconds, status) = answer.split_once(' ').unwrap();
        (Duration::from_nanos(nanoseconds.parse().unwrap()), status == "0")
    }
}

impl Drop for Srt {
    fn drop(&mut self) {
        self.node.wait().unwrap();
    }
}
