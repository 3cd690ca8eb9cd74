//! `tools`, `prepare`, `call`, `secret` and `mcp`, the last with the official MCP SDK on both sides.

#![cfg(test)]

mod attended;
mod check;
#[path = "../confine/fixture.rs"]
#[allow(dead_code, reason = "the tests of `exec` use the rest")]
mod place;
mod secrets;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use test_support::{Ran, Scratch, eventually, packages, repository};

const BINARY: &str = env!("CARGO_BIN_EXE_bailiwick");

/// A folder with `tools/`, and the SDK installed.
fn folder(files: &[(&str, &str)]) -> Scratch {
    let folder = Scratch::new(&[files, &[("data/a", "A"), ("private", "P")]].concat());
    folder.write("tools/files/server.mjs", include_str!("peers/server.mjs"));
    folder.write("client.mjs", include_str!("peers/client.mjs"));
    folder.link("node_modules", packages());
    folder
}

/// The status, standard output and standard error.
fn run(folder: &Scratch, words: &[&str]) -> (i32, String, String) {
    // A session of its own has no terminal to ask at.
    let mut command = Command::new("setsid");
    command.args(["--wait", BINARY]).args(words).current_dir(folder.root()).env("HOME", folder.root());
    let ran = Ran::of(&mut command);
    (ran.status.unwrap(), ran.stdout, ran.stderr)
}

const MATH: (&str, &str) = (
    "tools/math.ts",
    "export const add = (a: number, b: number): { sum: number } => (console.log('adding'), { sum: a + b })
     export const asked = (n: number): number => n
     export const never = (): Promise<void> => new Promise(() => {})",
);
const FILES: (&str, &str) = ("tools/files/tool.md", "---\ncommand: node\nargs: [server.mjs]\n---");
const RULES: (&str, &str) =
    ("rules.yaml", "{fs: {read: ./data}, tools: {deny: '*.wipe', escalate: '*.asked'}}");

#[test]
fn the_example_project_lists_prepares_and_calls() {
    let project = &Scratch::default().beneath("kanban");
    project.copy(repository("examples/workspaces/kanban"), ".");
    let listed: Value = serde_json::from_str(&run(project, &["tools", "--json"]).1).unwrap();
    assert_eq!(
        (&listed[0]["name"], &listed[0]["description"], &listed[0]["inputSchema"]["required"]),
        (&json!("kanban.add"), &json!("Add an open task."), &json!(["title"]))
    );
    assert_eq!(run(project, &["prepare"]).0, 0);
    assert!(project.read(".agent/tool-globals.d.ts").contains("list(status?: Status): Promise<Task[]>"));
    assert_eq!(run(project, &["call", "kanban.add", "Ship it"]).0, 0);
    let (status, _, said) = run(project, &["call", "kanban.clear"]);
    assert!(status == 1 && said.contains("there is no approver to ask"), "{said}");
    assert!(run(project, &["call", "kanban.list", "\"open\""]).1.contains("Ship it"));
}

#[test]
fn call_prints_the_result_alone_and_says_what_is_wrong() {
    let folder = folder(&[MATH, ("tools/broken.ts", "export function (")]);
    let call = |words: &[&str]| run(&folder, &[&["call"], words].concat());
    assert_eq!(call(&["math.add", "2", "-3"]), (0, "{\"sum\":-1}\n".into(), "adding\n".into()));
    for (words, status, reason) in [
        (&["math.add", "2"][..], 1, "\"b\" is a required property"),
        (&["math.add", "1", "2", "3"], 1, "too many arguments"),
        (&["math.add", "{oops", "2"], 2, "not valid JSON"),
        (&["math.ad"], 1, "did you mean `math.add`"),
        (&["broken.f"], 1, "broken.ts:1:17: error[syntax]"),
        (&["--timeout", "0.5", "math.never"], 1, "did not finish"),
    ] {
        let outcome = call(words);
        assert!(
            outcome.0 == status && outcome.1.is_empty() && outcome.2.contains(reason),
            "{words:?}: {outcome:?}"
        );
    }
    let (status, listed, _) = run(&folder, &["tools"]);
    assert_eq!((status, listed.as_str()), (1, "math.add\nmath.asked\nmath.never\n"));
}

#[test]
fn the_sdk_client_lists_and_calls_through_mcp() {
    let folder = folder(&[MATH, FILES, RULES]);
    folder.run(&["timeout", "100", "node", "client.mjs", BINARY]);
}

#[test]
fn an_sdk_server_runs_confined() {
    let folder = folder(&[FILES, RULES]);
    let read = |path: &str| {
        run(&folder, &["call", "--policy", "rules.yaml", "files.read", &json!({ "path": path }).to_string()])
    };
    assert_eq!(read("data/a"), (0, "\"A\"\n".into(), String::new()));
    assert!(read("private").2.contains("ENOENT"));
}

#[test]
fn an_sdk_server_at_a_url_is_reached_only_if_granted() {
    let folder = folder(&[]);
    let mut node = Command::new("node");
    let mut server = node
        .args(["tools/files/server.mjs", "http"])
        .current_dir(folder.root())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    folder.write("tools/far.md", format!("---\nurl: http://127.0.0.1:{port}/mcp\n---"));
    folder.write("rules.yaml", format!("network: {{allow: '127.0.0.1:{port}'}}"));
    assert_eq!(
        run(&folder, &["call", "--policy", "rules.yaml", "far.read", r#"{"path": "data/a"}"#]),
        (0, "\"A\"\n".into(), String::new())
    );
    let (status, _, said) = run(&folder, &["tools"]);
    assert!(status == 1 && said.contains("refused"), "{said}");
    server.wait().unwrap();
}

#[test]
fn the_code_that_a_killed_host_leaves_is_removed_by_the_next() {
    let place = place::Place::new().with(
        "tools/idle.ts",
        "export default (): Promise<void> => (console.log('begun'), new Promise(() => {}))",
    );
    let start = || {
        let mut host = place.command(&[], "exec bailiwick call idle").stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(host.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(), "begun");
        host
    };
    let folders = || place.sh("ls -d ../tmp/bailiwick-code-*").ok();
    let kill = |mut host: std::process::Child| assert!(host.kill().and_then(|()| host.wait()).is_ok());
    let living = start();
    let kept = folders();
    kill(start());
    let left = folders().replace(&kept, "");
    assert_eq!(left.lines().count(), 1);
    let next = start();
    eventually(|| !folders().contains(&left));
    assert!(folders().contains(&kept));
    [living, next].into_iter().for_each(kill);
}
