//! The cost of starting `true` confined, and of each exec under the gate.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod peers;

use std::fs;
use std::hint::black_box;
use std::path::Path;

use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_sandbox::{Command, Sandbox, Stdio, Watch};
use bench_harness::{Race, wanted};
use serde_json::{Value, json};
use test_support::Scratch;

use self::peers::{Codex, Srt, bubblewrap, bubblewrap_with};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const CHURN: &str = "import os
for name in map('data/{}'.format, range(2000)):
    file = os.open(name, os.O_WRONLY | os.O_CREAT); os.write(file, b'x' * 4096); os.close(file); os.unlink(name)";

fn main() {
    whole_folders("start, whole folders", 0);
    whole_folders("start from a 2 GB heap", 2 << 30);
    globs("start, globs and a host, 100 files", 100);
    globs("start, globs and a host, 100,000 files", 100_000);
    command_line("start by the command, whole folders", 100, folder_rules());
    command_line("start by the command, globs and a host, 100,000 files", 100_000, glob_rules());
    gate("each exec");
    watched("create, write and remove a file", "python3", &["-Sc", CHURN], 2000);
    watched("rg on 20,000 files", "rg", &["--no-messages", "--count", "text", "src"], 1);
}

fn folder_rules() -> Value {
    json!({"fs": {"read": "./src/**", "write": "./data/**"}, "proc": {"allow": ["cat *", "touch *"]}})
}

fn glob_rules() -> Value {
    json!({"fs": {"write": "./**", "deny": "**/.env"}, "network": {"allow": "api.test"}, "proc": {"allow": "grep *"}})
}

fn whole_folders(title: &str, heap: usize) {
    if !wanted(title) {
        return;
    }
    let (tree, heap) = (tree(100), black_box(vec![1_u8; heap]));
    let (root, sandbox) = (tree.root().as_std_path(), sandbox(tree.root().as_std_path(), folder_rules()));
    for (words, is_allowed) in
        [(["touch", "data/new"], true), (["touch", "src/new"], false), (["cat", "other"], false)]
    {
        assert_eq!([run(&sandbox, &words), bubblewrap(root, &words)], [is_allowed; 2], "{words:?}");
    }
    let system = system_mounts(&sandbox);
    Race::new(title)
        .rounds(101)
        .entry("Bailiwick", || assert!(run(&sandbox, &["true"])))
        .entry("bubblewrap", || assert!(bubblewrap(root, &["true"])))
        .entry("bubblewrap, same mounts", || assert!(bubblewrap_with(&system, root, &["true"])))
        .entry("unconfined", || assert!(peers::succeeds(&mut std::process::Command::new("/bin/true"))))
        .run();
    drop(black_box(heap));
}

/// bubblewrap cannot hold these rules. It is here as the yardstick, with whole folders.
fn globs(title: &str, files: usize) {
    if !wanted(title) {
        return;
    }
    let tree = tree(files);
    let root = tree.root().as_std_path();
    let (sandbox, codex, mut srt) = (sandbox(root, glob_rules()), Codex::new(), Srt::new(root));
    for (file, is_allowed) in [("src/0/0.txt", true), ("src/0/.env", false)] {
        let words = ["grep", "-q", "text", file];
        assert_eq!(
            [run(&sandbox, &words), srt.run(&words).1, codex.run(root, &words)],
            [is_allowed; 3],
            "{file}"
        );
    }
    Race::new(title)
        .entry("Bailiwick", || assert!(run(&sandbox, &["true"])))
        .entry("bubblewrap", || assert!(bubblewrap(root, &["true"])))
        .self_timed("srt", || Some(srt.run(&["true"])).filter(|(_, succeeded)| *succeeded).unwrap().0)
        .entry("Codex", || assert!(codex.run(root, &["true"])))
        .run();
}

/// The whole `bailiwick exec` process, which also reads the policy.
fn command_line(title: &str, files: usize, rules: Value) {
    if !wanted(title) {
        return;
    }
    let (tree, outside) = (tree(files), Scratch::on_disk());
    let (program, policy) = (bench_harness::program(), outside.path("policy.json"));
    fs::write(&policy, rules.to_string()).unwrap();
    let exec = || {
        let mut exec = std::process::Command::new(&program);
        exec.args(["exec", "--policy"]).arg(&policy).args(["--", "true"]).current_dir(tree.root());
        peers::succeeds(exec.env("PATH", PATH))
    };
    let system = system_mounts(&sandbox(tree.root().as_std_path(), folder_rules()));
    Race::new(title)
        .rounds(101)
        .entry("bailiwick exec", || assert!(exec()))
        .entry("bubblewrap", || assert!(bubblewrap(tree.root().as_std_path(), &["true"])))
        .entry("bubblewrap, same mounts", || {
            assert!(bubblewrap_with(&system, tree.root().as_std_path(), &["true"]))
        })
        .run();
}

fn gate(title: &str) {
    const EXECS: usize = 300;
    if !wanted(title) {
        return;
    }
    let tree = tree(100);
    let script = format!("i=0; while [ $i -lt {EXECS} ]; do /bin/cat /dev/null || exit; i=$((i + 1)); done");
    let gated = sandbox(
        tree.root().as_std_path(),
        json!({"proc": {"allow": ["cat *", "git *"], "deny": "git push --force*"}}),
    );
    let open = sandbox(tree.root().as_std_path(), json!({"proc": {"allow": true}}));
    assert!(!run(&gated, &["sh", "-c", "id"]) && run(&open, &["sh", "-c", "id"]));
    Race::new(title)
        .rounds(41)
        .items(EXECS)
        .entry("no gate", || assert!(run(&open, &["sh", "-c", &script])))
        .entry("under the gate", || assert!(run(&gated, &["sh", "-c", &script])))
        .run();
}

/// What reporting the paths that a mount refuses costs, under whole-folder rules.
fn watched(title: &str, program: &str, arguments: &[&str], items: usize) {
    if !wanted(title) {
        return;
    }
    let (tree, words) = (tree(20_000), [&[program], arguments].concat());
    let (root, words) = (tree.root().as_std_path(), &words);
    let sandbox =
        sandbox(root, json!({"fs": {"read": "./src/**", "write": "./data/**"}, "proc": {"allow": true}}));
    let mut plain = std::process::Command::new(program);
    plain.args(arguments).current_dir(root).env("PATH", PATH);
    let mut race = Race::new(title)
        .rounds(11)
        .items(items)
        .entry("unconfined", || assert!(peers::succeeds(&mut plain)))
        .entry("bubblewrap", || assert!(bubblewrap(root, words)));
    for &watch in Watch::ALL {
        let sandbox = sandbox.clone().watch(watch);
        race = race.entry(watch.name(), move || assert!(run(&sandbox, words)));
    }
    race.run();
}

fn sandbox(root: &Path, rules: Value) -> Sandbox {
    let layer = Layer::new("race", serde_json::from_value(rules).unwrap());
    Sandbox::new(Policy::new(layer, &Anchors::new(root.to_str().unwrap())).unwrap()).on_refusal(|_| ())
}

/// The parts of `/etc` and `/sys` that a sandbox mounts: trust roots, time zone, user names and the like.
fn system_mounts(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox
        .spawn(Command::new("cat").arg("/proc/mounts").stdout(Stdio::Piped))
        .unwrap()
        .output()
        .unwrap();
    let mounts = String::from_utf8(listed.stdout).unwrap();
    let points = mounts.lines().filter_map(|line| line.split(' ').nth(1));
    points.filter(|point| point.starts_with("/etc/") || point.starts_with("/sys/")).map(Into::into).collect()
}

fn run(sandbox: &Sandbox, words: &[&str]) -> bool {
    let (program, arguments) = words.split_first().unwrap();
    let command = Command::new(program).args(arguments).stdout(Stdio::Null).stderr(Stdio::Null);
    sandbox.spawn(command).unwrap().wait().success()
}

/// `files` files under `src`, a hundred to a folder, and one `.env` among them.
fn tree(files: usize) -> Scratch {
    let tree = Scratch::on_disk();
    let names = (0..files).map(|number| format!("src/{}/{}.txt", number / 100, number % 100));
    for name in names.chain(["src/0/.env", "data/old", "other"].map(String::from)) {
        tree.write(name, "text");
    }
    tree
}
