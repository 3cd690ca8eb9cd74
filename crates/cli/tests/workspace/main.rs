//! The workspace commands, through the real binary.

use std::process::Command;

use serde_json::json;
use test_support::{Ran, Scratch, repository};

/// Runs in `home`, with nothing of the real user's.
fn run(home: &Scratch, arguments: &[&str]) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bailiwick"));
    command
        .args(arguments)
        .current_dir(home.root())
        .env_clear()
        .env("HOME", home.root())
        .env("PATH", "/usr/bin:/bin");
    Ran::of(&mut command)
}

fn with_workspace() -> Scratch {
    let home = Scratch::default();
    assert_eq!(run(&home, &["init", "desk"]).status, Some(0));
    home
}

#[test]
fn check_shows_the_line_the_code_and_the_fix() {
    let home = with_workspace();
    let clean = run(&home, &["-C", "desk/agents/assistant", "check"]);
    assert_eq!(
        (clean.status, clean.stdout.as_str(), clean.stderr.as_str()),
        (Some(0), "checked 8 files: 0 errors, 0 warnings\n", "")
    );

    home.write("desk/policy.yaml", "proc:\n  dney: [rm]\n");
    let faulty = run(&home, &["check", "desk"]);
    assert_eq!(faulty.status, Some(1));
    for part in ["error[unknown-key]", "desk/policy.yaml:2:3", "dney: [rm]", "did you mean `deny`?"] {
        assert!(faulty.stderr.contains(part), "{}", faulty.stderr);
    }
    let as_json = run(&home, &["check", "desk", "--json"]).json();
    assert_eq!((&as_json["errors"], &as_json["diagnostics"][0]["line"]), (&json!(1), &json!(2)));
}

#[test]
fn resolve_follows_the_tiers_that_are_found_or_given() {
    let home = with_workspace();
    let text = home.read("desk/manifests/report.yaml");
    home.write("acme/manifests/other-name.yaml", text.replace("0.1.0", "0.2.0"));
    let resolve = |reference| {
        run(&home, &["-C", "desk", "--tier", "org=../acme", "resolve", reference, "--json"]).json()
    };
    let found = resolve("report");
    assert_eq!(
        json!([found["tier"], found["version"], found["shadows"][0]["tier"]]),
        json!(["project", "0.1.0", "org"])
    );
    assert_eq!(resolve("report@0.2.0")["passed_over"][0]["tier"], "project");

    home.write(".config/bailiwick/manifests/mine.yaml", text.replace("role: writer", "role: mine"));
    assert_eq!(resolve("report")["value"]["spec"]["agent"]["role"], "mine");
    let shown = run(&home, &["-C", "desk", "resolve", "report"]).stdout;
    assert!(shown.contains("Shadows") && shown.contains("mine.yaml:13"), "{shown}");
}

#[test]
fn list_schema_and_uses_print_json() {
    let home = with_workspace();
    let listed = run(&home, &["-C", "desk", "list", "--kind", "agent", "--json"]).json();
    assert_eq!(listed[0].as_object().unwrap().keys().count(), 6);
    assert_eq!(
        json!([listed[0]["name"], listed[0]["tier"], listed[0]["version"]]),
        json!(["assistant", "project", null])
    );
    assert!(run(&home, &["schema", "manifest"]).json()["properties"]["spec"].is_object());
    assert_eq!(
        run(&home, &["-C", "desk", "uses", "skills/summarise", "--json"]).json()["used_by"][0]["name"],
        "assistant"
    );
}

#[test]
fn wrong_usage_is_2_and_a_fault_is_1() {
    let home = with_workspace();
    for (arguments, status) in [
        ("schema nothing", 2),
        ("uses nothing", 2),
        ("--tier team=x list", 2),
        ("--tier org=absent list", 1),
        ("resolve absent", 1),
    ] {
        assert_eq!(run(&home, &arguments.split(' ').collect::<Vec<_>>()).status, Some(status), "{arguments}");
    }
    assert_eq!(run(&Scratch::default(), &["check"]).status, Some(1));
}

#[test]
fn bad_input_names_its_cause_and_leaves_no_image() {
    let cases = [
        ("kind: WorkspaceManifest", "kind: [", "not valid YAML"),
        ("seedFiles", "seedFile", "did you mean `seedFiles`?"),
        ("type: string, default: This week", "type: number", "the input `topic` must be a number"),
        ("template: report", "template: absent", "no template `absent`"),
        ("primary-agent-base@1.0.0", "other", "cycle: report -> other -> report"),
    ];
    for (good, bad, cause) in cases {
        let home = with_workspace();
        let text = home.read("desk/manifests/report.yaml");
        home.write(
            "desk/manifests/other.yaml",
            text.replace("slug: report", "slug: other").replace("primary-agent-base@1.0.0", "report"),
        );
        home.write("desk/manifests/report.yaml", text.replace(good, bad));
        let applied = run(&home, &["-C", "desk", "apply", "report", "-i", "topic=x", "--into", "../image"]);
        assert!(applied.status == Some(1) && applied.stderr.contains(cause), "{}", applied.stderr);
        assert!(!home.has("image"));
    }
}

#[test]
fn exec_runs_in_exactly_the_agents_view() {
    let home = Scratch::default();
    home.copy(repository("examples/workspaces/bakery"), "bakery");
    home.write("bakery/workspaces/newsletter/secrets.json", "{}");
    let exec = |agent, line: &str| {
        let words =
            format!("-C bakery/workspaces/newsletter exec --watch everything --agent {agent} -- sh -c");
        run(&home, &words.split(' ').chain([line]).collect::<Vec<_>>())
    };

    let worked = exec(
        "writer",
        "cat knowledge/openings.md account/knowledge/prices.md > workspace/storage/a && cp ../../storage/a memory/b",
    );
    assert_eq!(worked.status, Some(0), "{}", worked.stderr);
    assert!(home.read("bakery/workspaces/newsletter/agents/writer/memory/b").contains("Sourdough"));
    for (line, reason) in [
        ("echo x > account/knowledge/prices.md", "fs.write"),
        ("echo x > agent.md", "fs.write"),
        ("cat ../researcher/agent.md", "fs.read"),
        ("cat workspace/secrets.json", "secrets.json` is denied"),
        ("cat ../../../purchasing/knowledge/suppliers.md", "suppliers.md` is denied"),
    ] {
        exec("writer", &format!("{line} || exit 7")).ends(7, reason);
    }
    assert_eq!(exec("researcher", "cat agent.md").status, Some(126));
}
