//! What an agent and its tools see in a deployed workspace.

use crate::{DEPLOY, IN_DESK, Project, account, assert_says};

fn as_writer(script: &str) -> String {
    format!("{IN_DESK} exec --agent writer -- sh -ec '{script}'")
}

fn deployed(keys: &str) -> Project {
    let project = account();
    project.agent(keys);
    project.write("desk/knowledge/private.key", "key");
    project.write("desk/agents/other/agent.md", "Other.");
    project.write("desk/src/main.c", "code");
    project.sh(&format!("{DEPLOY}; echo {{}} > acme/workspaces/desk/secrets.json.bak"));
    project
}

#[test]
fn an_agent_sees_the_usual_layout() {
    let project = deployed("tools: [write, code]");
    let seen = project.sh(&as_writer(
        "cat knowledge/own.md ../../knowledge/guide.md workspace/memory/seed.md account/knowledge/prices.md
        echo a > memory/a; echo b > ../../state/b; cd knowledge; cp own.md ../outputs/c; echo more >> ../outputs/c
        cd ../../..; find . -type f | sort",
    ));
    let expected = "own guide seed prices ./AGENTS.md ./agents/writer/agent.md ./agents/writer/knowledge/own.md \
        ./agents/writer/memory/a ./agents/writer/outputs/c ./knowledge/guide.md ./memory/seed.md ./state/b";
    assert_eq!(seen.replace('\n', " "), expected);
    assert_eq!(project.sh("cd acme/workspaces/desk; cat agents/writer/memory/a state/b"), "a\nb");

    for (script, cause) in [
        ("cat ../../knowledge/private.key", "Permission denied"),
        ("echo x > agent.md", "Read-only"),
        ("cat ../other/agent.md", "No such file"),
        ("cat ../../src/main.c", "No such file"),
        ("cat ../../current/src/main.c", "No such file"),
        ("cat ../../../../.deploys/desk/revisions/1/src/main.c", "No such file"),
    ] {
        project.fails(&format!("{} || exit 7", as_writer(script)), 7, cause);
    }
}

#[test]
fn rules_speak_of_the_usual_paths_and_no_grant_opens_the_store() {
    for grant in ["./**", "/"] {
        let project = deployed(&format!(
            "tools: code\npolicy: {{fs: {{write: ['{grant}'], deny: [./knowledge/guide.md]}}}}"
        ));
        assert_eq!(project.sh(&as_writer("cat ../../src/main.c; echo x > ../../state/x")), "code");
        for (script, cause) in [
            ("cat ../../knowledge/guide.md", "`./knowledge/guide.md` in fs.deny"),
            ("cat ../../../../.deploys/desk/revisions/1/knowledge/guide.md", "guide.md: "),
            ("cat ../../../../.deploys/desk/history.json", "history.json: "),
            ("echo x > ../../src/main.c", "main.c` is denied"),
            ("echo x > ../../policy.yaml", "policy.yaml: "),
            ("ln -sfn /tmp ../../current", "failed to create symbolic link"),
        ] {
            project.fails(&format!("{} || exit 7", as_writer(script)), 7, cause);
        }
        assert_eq!(project.sh("cat acme/workspaces/desk/current/src/main.c"), "code");
    }
}

#[test]
fn a_command_keeps_its_revision_and_never_sees_a_preview_made_meanwhile() {
    let project = deployed("tools: code\npolicy: {fs: {read: [../..], write: [./state]}}");
    let waits = as_writer(
        "cd ../..; touch state/started; until test -e state/go; do sleep 0.05; done
        cat AGENTS.md ../../library/knowledge/prices.md; ls ..; ! cat ../desk-preview-x/memory/seed.md",
    );
    let seen = project.sh(&format!(
        "{waits} & until test -e acme/workspaces/desk/state/started; do kill -0 $!; sleep 0.05; done
        for n in $(seq 12); do echo $n > desk/AGENTS.md; {DEPLOY} >/dev/null; done; {DEPLOY} --branch x >/dev/null
        test -e acme/workspaces/desk-preview-x/memory/seed.md; touch acme/workspaces/desk/state/go; wait $!"
    ));
    assert_eq!(seen, "one\nprices\ndesk");
}

#[test]
fn tools_run_from_the_revision_and_write_to_the_data() {
    let project = account();
    project.agent("tools: [count, notes]");
    project.write("desk/tools/count/tool.md", "---\nrun: count.sh\n---\nCounts.");
    project.write("desk/tools/count/count.sh", r#"top=${0%/*}/../..; read word < $top/knowledge/guide.md; echo $word > $top/state/count; echo $word"#);
    project.write("desk/lib/top.ts", "export const top = '../..';");
    project.write(
        "desk/tools/notes.ts",
        "import { readFileSync } from 'node:fs'; import { top } from '../lib/top';
        export function read(): string { return readFileSync(`${top}/knowledge/guide.md`, 'utf8'); }",
    );
    project.sh(DEPLOY);
    assert_says(&project.sh(&format!("{IN_DESK} call --agent writer count")), "guide");
    assert_eq!(project.sh("cat acme/workspaces/desk/state/count"), "guide");
    assert_says(&project.sh(&format!("{IN_DESK} call --agent writer notes.read")), "guide");
}

#[test]
fn a_projects_config_and_shared_layer_come_from_the_revision() {
    let project = account();
    project.write(
        "desk/axon.config.ts",
        "export default defineAgent({ workspace: true, policy: { fs: { read: ['./knowledge/**'] } } });",
    );
    project.write("desk/.agents/data/knowledge/runbook.md", "runbook");
    project.write(
        "desk/.agents/tools/files.ts",
        "import { readFileSync } from 'node:fs';
        export function read(path: string): string { return readFileSync(path, 'utf8'); }",
    );
    project.sh(DEPLOY);
    let read = |path| format!("{IN_DESK} call workspace.files.read '\"{path}\"'");
    assert_says(&project.sh(&read("knowledge/guide.md")), "guide");
    assert_says(&project.sh(&read(".agents/data/knowledge/runbook.md")), "runbook");
    project.fails(&read("AGENTS.md"), 1, "AGENTS.md");
    project.sh(&format!("{IN_DESK} prepare; diff -r desk acme/workspaces/desk/current"));
}

#[test]
fn an_axon_projects_data_is_written_by_its_tools_and_outlasts_a_deploy() {
    let project = account();
    project.sh(concat!(
        "rm -r desk; cp -r '",
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/workspaces/kanban' desk"
    ));
    project.sh(&format!(
        "{DEPLOY}; {IN_DESK} call kanban.add 'Oil the hinge'; echo >> desk/axon.config.ts; {DEPLOY}"
    ));
    assert_says(&project.sh(&format!("{IN_DESK} call kanban.list")), "Oil the hinge");
    project.sh("diff -r desk acme/workspaces/desk/current");

    project.write("desk/axon.config.ts", "export default defineAgent({ policy: { fs: { dney: [] } } });");
    project.fails(DEPLOY, 1, "dney");
}

#[test]
fn exec_in_place_sees_the_source_and_source_among_the_data_is_reported() {
    let project = deployed("");
    project.write("wide.yaml", "{fs: {read: ./**}, proc: {allow: true}}");
    assert_eq!(project.sh(&format!("{IN_DESK} exec --policy $PWD/wide.yaml -- cat src/main.c")), "code");
    project.fails(&format!("{IN_DESK} init"), 1, "it is a deployed workspace");
    assert_says(
        &project.sh(&format!("cp wide.yaml acme/workspaces/desk/policy.yaml; {IN_DESK} check 2>&1")),
        "no effect here",
    );
}

#[test]
fn a_preview_has_its_sources_secrets_and_only_its_hosts() {
    let project = account();
    let server = scripted_model::Server::scripted([]);
    let (url, host) = (server.url().to_string(), server.url().split('/').nth(2).unwrap().to_owned());
    let keys = format!("tools: code\nsecrets: TOKEN\nnetwork: ['{host}']");
    let in_preview =
        |script: &str| as_writer(script).replace("workspaces/desk ", "workspaces/desk-preview-x ");
    project.sh(&format!("{DEPLOY}; echo sesame-1234 | {IN_DESK} secret set TOKEN"));
    project.agent(&keys);
    project.sh(&format!("{DEPLOY} --branch x"));
    project.sh(&in_preview("test $TOKEN = sesame-1234"));

    let connect = in_preview(&format!("curl -s -o /dev/null {url}"));
    project.fails(&connect, 7, "network.allow");
    project.sh(&format!("{DEPLOY}; {connect}"));
    project.sh(&format!("{DEPLOY} --name sourceless --branch x"));
    project.fails(&connect.replace("desk-preview", "sourceless-preview"), 7, "network.allow");

    project.agent(&format!("tools: code\nprovider: {{base_url: '{url}', token: '${{TOKEN}}'}}"));
    assert_says(&project.sh(&format!("{DEPLOY} --branch x 2>&1")), "a preview may not call");
    project.fails(&in_preview("true"), 125, "a preview may not call");
    project.sh(&format!("{DEPLOY}; {}", in_preview("true")));
}
