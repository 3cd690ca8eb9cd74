//! Whose tools and whose policy: a project's, or an agent's.

use std::sync::Arc;

use bailiwick_host::confine::Command;
use bailiwick_host::tools::{ErrorKind, Event, Holder, Tools};
use bailiwick_host::workspace::Surroundings;
use serde_json::json;

use crate::fixture::{Project, names, options};

const FILES: &str = "import { readFileSync, writeFileSync } from 'node:fs'
    export const files = { read: (path: string): string => readFileSync(path, 'utf8'), write: (path: string): void => writeFileSync(path, '') }";

#[test]
fn a_config_that_is_wrong_or_reaches_for_a_file_stops_everything() {
    for (config, reason) in [
        ("export default defineAgent({ policy: { fs: { reed: true } } })", "unknown field `reed`"),
        ("export default defineAgent({ polcy: {} })", "did you mean `policy`"),
        ("export default defineAgent({ policy: { fs: { deny: () => true } } })", "plain data"),
        ("defineAgent({})", "export default"),
        ("export default {", "axon.config.ts:1:"),
        (
            "import { readFileSync } from 'node:fs'; export default { x: readFileSync('note') }",
            "does not allow",
        ),
    ] {
        let project = Project::new(&[("axon.config.ts", config), ("note", "")]);
        let error =
            Tools::open(&Surroundings::new(project.root()), Holder::Project { policy: None }, options())
                .unwrap_err();
        assert!(error.to_string().contains(reason), "{config}: {error}");
    }
}

#[test]
fn a_project_has_its_escalate_function_and_its_ceiling_and_cannot_rewrite_itself() {
    let config = "export default defineAgent({ policy: { fs: { write: '.' }, escalate: (call) => call.fn === 'write' && call.args[0] === 'asked' } })";
    let project = Project::new(&[
        ("axon.config.ts", config),
        ("src/tools/files.ts", FILES),
        ("policy.yaml", "fs: {deny: capped}"),
        (".agents/tools/x.ts", "export const f = (): void => {}"),
    ]);
    let tools = Tools::open(
        &Surroundings::new(project.root().join("src")),
        Holder::Project { policy: None },
        options(),
    )
    .unwrap();
    assert_eq!(names(&tools), ["files.read", "files.write"]);
    let write = |path: &str| {
        tools.capsule().call("files.write", &json!({ "path": path })).map_err(|error| error.kind())
    };
    assert_eq!((write("free"), write("asked")), (Ok(json!(null)), Err(ErrorKind::Refused)));
    for path in ["capped", "axon.config.ts", "src/tools/new.md", "tools", "modules"] {
        assert_eq!(write(path), Err(ErrorKind::Failed), "{path}");
    }
}

#[test]
fn an_agent_has_the_tools_that_it_names_in_its_own_view() {
    let project = Project::new(&[
        ("AGENTS.md", "A desk."),
        ("agents/clerk/agent.md", "---\ntools: [files]\n---\nWork."),
        ("agents/writer/agent.md", "---\ntools: [disk, shout]\n---\nWork."),
        ("tools/disk.ts", &FILES.replace("const files", "const disk")),
        ("tools/other.ts", "export const f = (): void => {}"),
        ("tools/shout.md", "---\nrun: shout.sh\nargs: {text: What to say}\n---"),
        ("tools/shout.sh", "echo \"$2\" | tr a-z A-Z"),
        ("knowledge/fact.md", "F"),
    ]);
    let tools =
        Tools::open(&Surroundings::new(project.root()), Holder::Agent("writer".into()), options()).unwrap();
    assert_eq!(names(&tools), ["disk.read", "disk.write", "shout"]);
    let call = |tool: &str, path: &str| tools.capsule().call(tool, &json!({ "path": path }));
    assert_eq!(call("disk.read", "workspace/knowledge/fact.md").unwrap(), "F");
    assert!(call("disk.write", "outputs/draft").is_ok() && call("disk.read", "../clerk/agent.md").is_err());
    assert_eq!(tools.capsule().call("shout", &json!({ "text": "hey" })).unwrap(), "HEY");
}

#[test]
fn an_agent_may_name_one_function_and_is_told_of_one_that_is_not_there() {
    let project = Project::new(&[
        ("agents/clerk/agent.md", "---\ntools: [disk.read, disk.wirte]\n---\nWork."),
        ("tools/disk.ts", &FILES.replace("const files", "const disk")),
    ]);
    let tools =
        Tools::open(&Surroundings::new(project.root()), Holder::Agent("clerk".into()), options()).unwrap();
    assert_eq!(names(&tools), ["disk.read"]);
    let said: Vec<_> = tools.diagnostics().into_iter().map(|fault| fault.message).collect();
    assert_eq!(said, ["there is no tool named `disk.wirte`; did you mean `disk.write`?"]);
}

#[test]
fn a_script_tool_finds_its_program_in_scripts_and_no_nearer_tier_replaces_anothers() {
    let tool = |run: &str| format!("---\nrun: {run}\n---");
    let agent = "---\ntools: [own, desk, farther, bare, top, shared, lent, lost, code]\npolicy: {fs: {write: ./**}}\n---";
    let project = Project::new(&[("AGENTS.md", ""), ("workspaces/desk/agents/clerk/agent.md", agent)]);
    for (folder, names) in
        [("library", "a b c"), ("workspaces/desk", "a b d"), ("workspaces/desk/agents/clerk", "a")]
    {
        names
            .split(' ')
            .for_each(|name| project.write(format!("{folder}/scripts/{name}.sh"), format!("echo {folder}")));
    }
    let cases = [
        ("workspaces/desk/tools/own.md", "scripts/a.sh", "workspaces/desk/agents/clerk"),
        ("workspaces/desk/tools/desk.md", "./scripts/b.sh", "workspaces/desk"),
        ("workspaces/desk/tools/farther/tool.md", "scripts/c.sh", "library"),
        ("workspaces/desk/agents/clerk/tools/bare.md", "b.sh", "workspaces/desk"),
        ("workspaces/desk/tools/top.md", "workspace/scripts/a.sh", "workspaces/desk"),
        ("workspaces/desk/tools/shared.md", "account/scripts/a.sh", "library"),
        ("library/tools/lent.md", "scripts/a.sh", "library"),
    ];
    cases.iter().for_each(|(file, run, _)| project.write(file, tool(run)));
    project.write("library/tools/lost.md", tool("scripts/d.sh"));

    let desk = Surroundings::new(project.path("workspaces/desk"));
    let tools = Tools::open(&desk, Holder::Agent("clerk".into()), options()).unwrap();
    for (name, (_, _, folder)) in "own desk farther bare top shared lent".split(' ').zip(cases) {
        assert_eq!(tools.capsule().call(name, &json!({})).unwrap(), folder, "{name}");
    }
    let faults: Vec<_> = tools.diagnostics().into_iter().map(|fault| fault.message).collect();
    assert!(matches!(&faults[..], [only] if only.contains("cannot find `scripts/d.sh`")), "{faults:?}");
    assert_eq!(tools.workspace().check(&[]).unwrap().errors(), 1);

    let can_write = |file: &str| {
        let command = Command::new("sh").args(["-c", &format!("exec 2> /dev/null; echo > {file}")]);
        tools.sandbox().spawn(command).unwrap().output().unwrap().exit.success()
    };
    assert_eq!(["note", "scripts/b.sh", "workspace/scripts/b.sh"].map(can_write), [true, false, false]);
}

#[test]
fn a_librarys_server_comes_from_its_own_scripts_and_imports_with_no_refusal() {
    let server = "import json, sys, place
for line in sys.stdin:
    result = {'protocolVersion': '2024-11-05', 'tools': [{'name': place.NAME}]}
    print(json.dumps({'jsonrpc': '2.0', 'id': json.loads(line).get('id', 0), 'result': result}), flush=True)";
    let project = Project::new(&[
        ("library/tools/docs.md", "---\ncommand: python3\nargs: [scripts/server.py]\n---"),
        ("library/tools/count.md", "---\nrun: scripts/count.py\n---"),
        ("library/scripts/count.py", "import place; print(place.NAME)"),
        ("library/scripts/server.py", server),
        ("library/scripts/place.py", "NAME = 'shared'"),
        ("workspaces/desk/scripts/server.py", server),
        ("workspaces/desk/scripts/place.py", "NAME = 'nearer'"),
        ("workspaces/desk/agents/clerk/agent.md", "---\ntools: [docs, count]\n---"),
    ]);
    let (heard, events) = std::sync::mpsc::channel();
    let mut options = options();
    options.on_event =
        Some(Arc::new(move |event| heard.send(matches!(event, Event::Refused { .. })).unwrap_or_default()));
    let desk = Surroundings::new(project.path("workspaces/desk"));
    let tools = Tools::open(&desk, Holder::Agent("clerk".into()), options).unwrap();
    assert_eq!(names(&tools), ["count", "docs.shared"]);
    assert_eq!(tools.capsule().call("count", &json!({})).unwrap(), "shared");
    assert!(!events.try_iter().any(|is_refusal| is_refusal));
}

#[test]
fn an_agent_that_may_write_the_workspace_cannot_change_what_another_runs() {
    let project = Project::new(&[
        ("agents/editor/agent.md", "---\ntools: code\npolicy: {fs: {write: [., ./evals]}}\n---"),
        ("agents/clerk/agent.md", "---\ntools: [keyed, bare]\nsecrets: TOKEN\n---"),
        ("tools/keyed.md", "---\nrun: scripts/keyed.sh\nsecrets: TOKEN\n---"),
        ("tools/bare.md", "---\nrun: scripts/bare\n---"),
        ("scripts/keyed.sh", ""),
        ("scripts/bare", "#!/bin/sh"),
        ("flows/both.md", "1. [[editor]] - edit\n2. [[clerk]] - count"),
        ("policy.yaml", "env: {allow: CI}"),
    ]);
    project.write("evals/README.md", "");
    project.run(&["chmod", "-x", "scripts/bare"]);
    let open = |name: &str| {
        Tools::open(&Surroundings::new(project.root()), Holder::Agent(name.into()), options()).unwrap()
    };
    let editor = open("editor");
    let plain =
        bailiwick_host::confine::as_agent(&editor.workspace().agent_view("editor").unwrap(), &[]).unwrap();
    let can_write = |file: &str| {
        let line = format!("exec 2> /dev/null; cd ../..; mkdir -p $(dirname {file}) && echo > {file}");
        [editor.sandbox(), &plain]
            .map(|sandbox| sandbox.spawn(Command::new("sh").args(["-c", &line])).unwrap().wait().success())
    };
    assert_eq!(
        ["knowledge/new.md", "agents/clerk/memory/note", "agents/editor/outputs/note", "evals/new.txt"]
            .map(can_write),
        [[true; 2]; 4]
    );
    let guarded = [
        "scripts/keyed.sh",
        "agents/clerk/scripts/keyed.sh",
        "agents/clerk/agent.md",
        "agents/clerk/tools/keyed.md",
        "agents/new/agent.md",
        "flows/both.md",
        "tools/keyed.md",
        "manifests/new.yaml",
        "axon.config.ts",
        "AGENTS.md",
    ];
    assert_eq!(guarded.map(can_write), [[false; 2]; 10]);

    let said =
        format!("{:?} {:?}", open("clerk").diagnostics(), editor.workspace().check(&[]).unwrap().diagnostics);
    for part in ["`chmod +x` it", "policy.yaml does not have it", "policy.yaml keeps the secret `TOKEN` out"]
    {
        assert!(said.contains(part), "{part}: {said}");
    }
}
