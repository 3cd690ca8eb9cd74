use std::fs;

use bailiwick_host::workspace::init;
use bailiwick_manifest::Severity;
use test_support::Scratch;

use crate::{example, open};

const SEEDED: &str = "apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base
metadata: { slug: job, version: 1.0.0 }
spec:
  inputs: { name: { type: string, required: true } }
  seedFiles:
    - { slot: deliverables, path: a, template: reprot }
    - { slot: deliverables, path: b, template: '${input.name}' }
";

#[test]
fn a_new_workspace_checks_clean_and_nothing_is_overwritten() {
    let tree = Scratch::new(&[]);
    let first = init(tree.root()).unwrap();
    let checked = open(tree.root()).check(&[]).unwrap();
    assert_eq!((checked.files.len(), checked.diagnostics), (8, vec![]));
    open(tree.root()).compose("report").unwrap().bind(&Default::default()).unwrap();

    fs::write(tree.path("AGENTS.md"), "Mine.").unwrap();
    assert_eq!(init(tree.root()).unwrap().kept, first.created);
    assert_eq!(fs::read_to_string(tree.path("AGENTS.md")).unwrap(), "Mine.");
}

#[test]
fn a_search_passes_over_the_manifests_of_other_programs() {
    let tree = Scratch::new(&[
        ("app/manifests/web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: web }"),
        ("app/policy.yaml", "fs: { deny: .env }"),
        ("desk/manifests/job.yaml", "apiVersion: bailiwick/v1\nkind: Manifset\nmetadata: { slug: job }"),
    ]);
    let checked = open(tree.root()).check(&[]).unwrap();
    let files = ["app/policy.yaml", "desk/manifests/job.yaml"].map(|name| tree.path(name).to_string());
    assert_eq!(checked.files, files.clone().into());
    assert!(checked.errors() > 0 && checked.diagnostics.iter().all(|fault| fault.file == files[1]));
}

#[test]
fn the_examples_check_clean() {
    for (name, files) in [("bakery", 20), ("shop-repo", 6)] {
        let checked = open(&example(name)).check(&[]).unwrap();
        assert_eq!((checked.files.len(), checked.diagnostics), (files, vec![]), "{name}");
    }
}

#[test]
fn an_account_is_checked_whole_with_the_nearest_name_for_each_broken_reference() {
    let tree = Scratch::new(&[
        ("AGENTS.md", "---\nnotify: ops@a.example\n---"),
        ("library/tools/sales.md", "---\nbase: https://a.example\n---"),
        ("library/templates/report.hbs", "fine\n{{#if open}}"),
        ("workspaces/a/AGENTS.md", "---\nnotify: me@a.example\n---"),
        (
            "workspaces/a/agents/writer/agent.md",
            "---\ntools: [read, sale, search]\ndisallowedTools: bsah\n---",
        ),
        ("workspaces/a/agents/writer/tools/run.md", "---\nrun: gone.py\n---"),
        ("workspaces/a/agents/editor.md", ""),
        ("workspaces/a/flows/f.md", "1. [[writter]] - go\n2. [[flow:f]]"),
        ("workspaces/b/.agents/policy.yaml", ""),
        ("workspaces/b/evals/e.md", "---\nagent: writer\n---\n## a\ntask: b\nexpect:\n- file: c"),
        ("workspaces/b/manifests/job.yaml", SEEDED),
        ("workspaces/b/modules/m/skills/s.md", "---\nname: s\ndescription: d\n---"),
        ("workspaces/b/modules/n/skills/s.md", "---\nname: s\ndescription: d\n---"),
        ("workspaces/b/polcy.yaml", ""),
    ]);
    let expected = [
        ("library/templates/report.hbs", 2, "syntax", ""),
        ("workspaces/a/AGENTS.md", 2, "notify-dropped", "inherit"),
        ("workspaces/a/agents/editor.md", 1, "ignored", "agents/editor/agent.md"),
        ("workspaces/a/agents/writer/agent.md", 2, "not-found", "`sales`"),
        ("workspaces/a/agents/writer/agent.md", 2, "no-effect", "remove"),
        ("workspaces/a/agents/writer/agent.md", 3, "not-found", "`bash`"),
        ("workspaces/a/agents/writer/tools/run.md", 2, "not-found", "path"),
        ("workspaces/a/flows/f.md", 1, "not-found", "`writer`"),
        ("workspaces/a/flows/f.md", 2, "flow-cycle", "loop"),
        ("workspaces/b/.agents/policy.yaml", 1, "ignored", "move"),
        ("workspaces/b/evals/e.md", 2, "not-found", "agents/"),
        ("workspaces/b/manifests/job.yaml", 8, "not-found", "`report`"),
        ("workspaces/b/modules/m/skills/s.md", 1, "ambiguous", "rename"),
        ("workspaces/b/modules/n/skills/s.md", 1, "ambiguous", "rename"),
        ("workspaces/b/polcy.yaml", 1, "ignored", "`policy.yaml`"),
    ];
    let found = open(tree.root()).check(&[]).unwrap().diagnostics;
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, (file, line, code, fix)) in found.iter().zip(expected) {
        assert!(
            found.file == tree.path(file)
                && found.line == line
                && found.code == code
                && found.fix.contains(fix),
            "{found}"
        );
    }
}

#[test]
fn a_file_by_itself_may_name_what_another_ladder_has() {
    let tree =
        Scratch::new(&[("job.yaml", SEEDED), ("rules.json", r#"{"fs": {"raed": []}}"#), ("notes.txt", "")]);
    let check = |name| open(tree.root()).check(&[tree.path(name)]).map(|checked| checked.diagnostics);
    let summary = |name| check(name).unwrap().iter().map(|it| (it.severity, it.code)).collect::<Vec<_>>();
    assert_eq!(summary("job.yaml"), [(Severity::Warning, "not-found")]);
    assert_eq!(summary("rules.json"), [(Severity::Error, "unknown-key")]);
    assert!(check("notes.txt").is_err() && check("absent.yaml").is_err());
}

#[test]
fn a_grant_that_names_a_link_is_told_its_target() {
    let tree = Scratch::new(&[
        ("w/agents/a/agent.md", "---\npolicy:\n  fs:\n    read:\n      - ./src\n      - ./data\n---"),
        ("real/x", ""),
    ]);
    std::os::unix::fs::symlink(tree.path("real"), tree.path("w/data")).unwrap();
    let found = open(&tree.path("w")).check(&[]).unwrap().diagnostics;
    assert_eq!((found.len(), found[0].line, &found[0].fix), (1, 6, &format!("grant `{}/real`", tree.root())));
}

#[test]
fn a_broken_agent_hides_no_fault_of_its_manifest_and_what_cannot_work_is_reported() {
    let manifest = "apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base
metadata: { slug: job, version: 1.0.0 }
spec:
  agent: { slug: a }
  inputs: { flag: { type: boolean, pattern: a } }
  seedFiles:
    - { slot: deliverables, path: a, template: gone }
    - { slot: deliverables, path: b, content: '{{#if ${input.flag}', vars: { a: 1 } }
    - { slot: deliverables, path: c, content: '{{#if' }
    - { slot: deliverables, path: d, template: own }";
    let tree = Scratch::new(&[
        ("agents/a/agent.md", "---\ntools: gone\n---"),
        ("agents/a/templates/own.hbs", ""),
        ("evals/e.md", "---\nagent: a\n---\n## a\ntask: b\nexpect:\n- matches: ("),
        ("manifests/job.yaml", manifest),
    ]);
    let found = open(tree.root()).check(&[]).unwrap().diagnostics;
    let expected =
        [(2, "not-found"), (7, "invalid-value"), (7, "no-effect"), (9, "not-found"), (10, "syntax")];
    assert_eq!(found.iter().map(|it| (it.line, it.code)).collect::<Vec<_>>(), expected, "{found:#?}");
}

#[test]
fn what_would_stop_every_plan_is_found() {
    let codes = |inputs: &str, template: &str, schema: &str| {
        let manifest = format!(
            "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nextends: primary-agent-base
metadata: {{ slug: job, version: 1.0.0 }}\nspec:\n  inputs: {{ x: {inputs} }}
  seedFiles: [{{ slot: deliverables, path: a, template: t, vars: {{ topic: '${{input.x}}' }} }}]"
        );
        let spec =
            format!(r#"{{"ref": "s", "contentSchema": {{"type": "{schema}"}}, "outputContract": {{}}}}"#);
        let files = [
            ("manifests/job.yaml", &*manifest),
            ("templates/t.hbs", template),
            ("deliverable-specs/s.json", &spec),
        ];
        let found = open(Scratch::new(&files).root()).check(&[]).unwrap().diagnostics;
        found.into_iter().map(|fault| (fault.code, fault.line)).collect::<Vec<_>>()
    };
    assert_eq!(codes("{ type: string }", "{{topic}}", "object"), []);
    assert_eq!(codes("{ type: object }", "{{topic.title}}", "object"), []);
    assert_eq!(codes("{ type: string }", "{{topci}}", "objcet"), [("invalid-value", 1), ("template", 7)]);
}

#[test]
fn flows_may_call_each_other_as_deep_as_a_run_goes() {
    let codes = |depth: usize| {
        let target = |at| if at == depth { "a".to_owned() } else { format!("flow:f{}", at + 1) };
        let flows: Vec<_> =
            (0..=depth).map(|at| (format!("flows/f{at}.md"), format!("1. [[{}]]", target(at)))).collect();
        let files = flows.iter().map(|(path, text)| (&**path, &**text)).chain([("agents/a/agent.md", "")]);
        let found = open(Scratch::new(&files.collect::<Vec<_>>()).root()).check(&[]).unwrap().diagnostics;
        found.into_iter().map(|fault| fault.code).collect::<Vec<_>>()
    };
    assert_eq!([codes(16), codes(17)], [vec![], vec!["too-deep"]]);
}

#[test]
fn two_entries_on_one_path_are_found_unless_a_caller_could_part_them() {
    let faults = |input: &str, paths: [&str; 2]| {
        let seeds = paths.map(|path| path.split_once('/').unwrap());
        let seeds = seeds.map(|(slot, path)| format!("\n    - {{slot: {slot}, path: '{path}', content: x}}"));
        let manifest = format!(
            "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {{slug: job, version: 1.0.0}}\nspec:
  inputs: {{a: {{type: {input}}}, b: {{type: {input}}}, c: {{type: string, default: notes}}}}
  mounts: {{inputs: true, deliverables: true, references: {{kbSpaces: [docs]}}, repos: {{work: [./app]}}}}
  seedFiles:{}
  persistence: {{paths: [deliverables/kept/inner]}}",
            seeds.concat()
        );
        let tree = Scratch::new(&[("manifests/job.yaml", &manifest), ("knowledge/docs/a.md", "")]);
        let found = open(tree.root()).check(&[]).unwrap().diagnostics;
        found.iter().map(|it| (it.line, it.code)).collect::<Vec<_>>()
    };
    for second in [
        "deliverables/notes/more",
        "deliverables/${input.c}",
        "inputs/inputs.json",
        "references/kb/docs/a.md",
        "repos/app",
        "repos/app/.git/config",
    ] {
        assert_eq!(faults("string", ["deliverables/notes", second]), [(9, "duplicate-entry")], "{second}");
    }
    assert_eq!(faults("string", ["references/kb/docs/b.md", "deliverables/kept"]), [(9, "duplicate-entry")]);
    assert_eq!(faults("string", ["deliverables/${input.a}", "deliverables/${input.b}/x"]), []);
    for input in ["string", "number"] {
        assert_eq!(faults(input, ["deliverables/${input.a}.md", "deliverables/${input.b}.md"]), []);
    }
}

#[test]
fn an_axon_project_among_the_agents_is_not_misplaced() {
    let tree = Scratch::new(&[("agents/barry/axon.config.ts", ""), ("agents/stray/notes.txt", "")]);
    let found = open(tree.root()).check(&[]).unwrap().diagnostics;
    assert!(matches!(&found[..], [stray] if stray.file.ends_with("agents/stray")), "{found:#?}");
}
