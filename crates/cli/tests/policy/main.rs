//! `policy decide`, `policy explain` and `policy hook`, through the real binary.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};
use test_support::Scratch;

const POLICY: &str = "\
fs:
  write: .
  deny: [.env, vault]
network: { allow: 'docs.example.com:443' }
proc:
  allow: ['git *']
  deny:
    - git push --force*
  escalate: ['git push *']
tools: { deny: ['db.drop*', mcp__db__wipe] }
";

struct Project(Scratch);

impl Project {
    fn new() -> Self {
        Self(Scratch::new(&[("policy.yaml", POLICY), ("src/a.rs", ""), ("api/.env", ""), ("api/b.rs", "")]))
    }

    fn start(&self, folder: &str, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bailiwick"));
        command.args(["policy", arguments[0], "--policy", "policy.yaml"]).args(&arguments[1..]);
        command.current_dir(self.0.path(folder)).env("CLAUDE_PROJECT_DIR", self.0.root());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, folder: &str, arguments: &[&str], input: &[u8]) -> Output {
        let mut child = self.start(folder, arguments);
        // A command that fails early does not read its input.
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    /// The hook's decision when the agent is in `src`: `block` for status 2, and `none` for no output.
    fn hook(&self, tool: &str, input: Value) -> String {
        let cwd = self.0.path("src");
        let call = json!({"session_id": "s", "hook_event_name": "PreToolUse", "cwd": cwd, "tool_name": tool, "tool_input": input});
        let output = self.run("src", &["hook"], call.to_string().as_bytes());
        if output.status.code() == Some(2) && !output.stderr.is_empty() {
            return "block".to_owned();
        }
        assert!(output.status.success(), "{output:?}");
        let Ok(answer) = serde_json::from_slice::<Value>(&output.stdout) else { return "none".to_owned() };
        let answer = &answer["hookSpecificOutput"];
        assert!(
            answer["hookEventName"] == "PreToolUse" && answer["permissionDecisionReason"].is_string(),
            "{answer}"
        );
        answer["permissionDecision"].as_str().unwrap().to_owned()
    }
}

#[test]
fn decide_answers_each_line_before_the_next_and_sees_new_links() {
    let project = Project::new();
    let mut child = project.start(".", &["decide"]);
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut ask = |line: &str| {
        writeln!(input, "{line}").unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
    };
    let answer = ask(r#"{"shell": "git push -f"}"#);
    assert_eq!((&answer["verdict"], &answer["rule"]), (&json!("deny"), &json!("git push --force*")));
    assert!(answer["layer"].as_str().unwrap().ends_with("policy.yaml") && answer["reason"].is_string());
    assert_eq!(ask(r#"{"argv": ["make", "all"]}"#)["suggestion"], "make all");

    assert_eq!(ask(r#"{"read": "a.rs", "cwd": "src"}"#)["verdict"], "allow");
    project.0.link("vault", "src");
    assert_eq!(ask(r#"{"read": "a.rs", "cwd": "src"}"#)["verdict"], "deny");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn decide_denies_a_line_that_is_no_request_and_goes_on() {
    let long = format!(r#"{{"read": "{}"}}"#, "a".repeat(17 << 20));
    let lines = [
        "",
        "nonsense",
        r#"["a"]"#,
        r#"{"read": "a", "write": "b"}"#,
        r#"{"read": "a", "read": "b"}"#,
        r#"{"read": "a", "cdw": "/"}"#,
        &long,
    ];
    let input =
        [b"\xef\xbb\xbf{\"read\": \"a\"}\r\n", lines.join("\n").as_bytes(), b"\n\xff\n{\"read\": \"a\"}"]
            .concat();
    let output = Project::new().run(".", &["decide"], &input);
    let verdicts: Vec<_> = output
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["verdict"].clone())
        .collect();
    assert_eq!(verdicts, [&["allow"][..], &["deny"; 8], &["allow"]].concat());
}

#[test]
fn explain_shows_the_rule_and_its_line() {
    let project = Project::new();
    assert!(project.run(".", &["explain", "argv", "git", "log", "-1"], b"").status.success());
    let output = project.run(".", &["explain", "shell", "git add . && git push -f"], b"");
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text.starts_with("deny\n")
            && text.contains("git push --force* (proc.deny[0])")
            && text.contains("policy.yaml:8"),
        "{text}"
    );
}

#[test]
fn the_hook_judges_shell_file_and_fetch_tools() {
    let project = Project::new();
    let file = |name: &str| json!({"file_path": project.0.path(name)});
    for (wanted, tool, input) in [
        ("allow", "Bash", json!({"command": "git log > ../log.txt", "description": "Log"})),
        ("ask", "Bash", json!({"command": "git push"})),
        ("deny", "Bash", json!({"command": "git push -f"})),
        ("allow", "Read", file("policy.yaml")),
        ("deny", "Read", file("api/.env")),
        ("allow", "Edit", file("api/b.rs")),
        ("deny", "Write", file("../elsewhere")),
        ("deny", "Write", file("policy.yaml")),
        ("ask", "Write", file(".claude/settings.local.json")),
        ("deny", "NotebookEdit", json!({"notebook_path": "../vault/a.ipynb"})),
        ("allow", "Glob", json!({"pattern": "**/*.rs"})),
        ("deny", "Glob", json!({"pattern": "/etc/*"})),
        ("ask", "Glob", json!({"pattern": "*/../../../*"})),
        ("allow", "Grep", json!({"pattern": "KEY"})),
        ("ask", "Grep", json!({"pattern": "KEY", "path": ".."})),
        ("allow", "Grep", json!({"pattern": "KEY", "path": "..", "glob": "*.{rs,md}"})),
        ("allow", "Grep", json!({"pattern": "KEY", "path": "..", "type": "rust"})),
        ("deny", "Grep", json!({"pattern": "KEY", "path": "../api/.env"})),
        ("allow", "WebFetch", json!({"url": "https://DOCS.example.com/a?b", "prompt": ""})),
        ("deny", "WebFetch", json!({"url": "https://docs.example.com@other.example/"})),
        ("deny", "WebFetch", json!({"url": "https://other.example\\@docs.example.com/"})),
        ("deny", "mcp__db__drop_table", json!({})),
        ("deny", "mcp__db__wipe", json!({})),
        ("deny", "Bash", json!({"command": "git log > ../policy.yaml"})),
        ("ask", "Bash", json!({"command": "git diff --output=../policy.yaml"})),
        ("none", "mcp__db__query", json!({})),
        ("ask", "PowerShell", json!({"command": "git log"})),
    ] {
        assert_eq!(project.hook(tool, input.clone()), wanted, "{tool} {input}");
    }
}

#[test]
fn a_list_of_tools_leaves_claude_code_its_own() {
    let project = Project::new();
    project.0.write("policy.yaml", "tools: { allow: 'db.*', deny: Task }");
    let answers =
        ["mcp__db__query", "mcp__mail__send", "TodoWrite", "Task"].map(|tool| project.hook(tool, json!({})));
    assert_eq!(answers, ["allow", "deny", "none", "deny"]);
}

#[test]
fn a_hook_call_that_cannot_be_judged_is_blocked() {
    let project = Project::new();
    assert_eq!(project.hook("Bash", json!({"command": "git log"})), "allow");
    for (tool, input) in [
        ("Bash", json!({})),
        ("Read", json!({"file_path": 1})),
        ("WebFetch", json!({"url": "file:///etc/passwd"})),
        ("Bash", json!(null)),
    ] {
        assert_eq!(project.hook(tool, input), "block", "{tool}");
    }
    assert_eq!(project.run(".", &["hook"], b"{").status.code(), Some(2));
    assert_eq!(project.run(".", &["hook", "-C", "missing"], b"{}").status.code(), Some(2));
    project.0.write("policy.yaml", "proc: { alow: '*' }");
    assert_eq!(project.hook("Bash", json!({"command": "git log"})), "block");
}
