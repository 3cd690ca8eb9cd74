//! A manifest's skills, credentials, persistence and permissions, as a process under `exec --image` meets them.

use std::net::TcpListener;

use crate::project::Project;

const ANY_PROGRAM: &str = "policy: {proc: {allow: true}}";

fn applied(spec: &str) -> Project {
    let project = Project::new(spec);
    project.sh(r"mkdir -p skills/greet; cd skills/greet; printf -- '---\nname: greet\ndescription: Greets\n---\nRun it.\n' > SKILL.md
        printf '#!/bin/sh\necho hello\n' > run; chmod +x run; cd ../..; bailiwick apply job --into image --session first");
    project
}

fn exec(script: &str) -> String {
    format!("bailiwick exec --image image -- sh -ec '{script}'")
}

#[test]
fn a_skill_can_be_run_and_not_changed() {
    let project =
        applied(&format!("skills: [{{slug: greet}}]\nmounts: {{deliverables: true}}\n{ANY_PROGRAM}"));
    assert_eq!(project.sh(&exec(".agents/skills/greet/run; touch deliverables/ok")), "hello");
    for refused in ["touch .agents/skills/greet/run", "touch .agents/new", "cat .bailiwick/record.json"] {
        project.fails(&exec(refused), 1, refused.split(' ').nth(1).unwrap());
    }
}

#[test]
fn a_credential_reaches_the_process_and_never_the_disk() {
    let project = applied(&format!(
        "credentials: [{{name: TOKEN, required: true}}]\nenv: [{{name: AUTH, value: 'Bearer ${{credential.TOKEN}}'}}]\n{ANY_PROGRAM}"
    ));
    let show = exec(r#"echo "$AUTH,$TOKEN,$OTHER""#);
    let script =
        format!("export TOKEN=hunter2 OTHER=x; bailiwick apply job --into image --json > said; {show}");
    assert_eq!(project.sh(&format!("{script}; grep -rl hunter2 . || true")), "Bearer hunter2,hunter2,");
    assert!(project.run(&show).stderr.contains("the credential TOKEN is required"));
}

#[test]
fn a_persistence_path_is_writable_and_outlives_a_changed_plan() {
    let spec = format!(
        "persistence: {{paths: [state/db]}}\nmounts: {{references: {{kbSpaces: [docs]}}}}\n{ANY_PROGRAM}"
    );
    let project = applied(&spec);
    project.sh(&exec("echo kept > state/db/rows"));
    project.fails(&exec("touch state/beside"), 1, "state/beside");
    project.sh("echo newer > knowledge/docs/guide.md; bailiwick apply job --into image --session first");
    assert_eq!(project.sh(&exec("cat state/db/rows references/kb/docs/guide.md")), "kept\nnewer");
}

#[test]
fn each_permission_takes_away_what_the_policy_grants() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let connect = format!("bash -c \"exec 3<>/dev/tcp/localhost/{port}\"");
    let spec = format!(
        "mounts: {{deliverables: true}}\npolicy: {{proc: {{allow: true}}, network: {{allow: ['localhost:{port}']}}}}"
    );
    let project = applied(&spec);
    let actions =
        [("read", "cat AGENTS.md"), ("write", "touch deliverables/a"), ("exec", "uname"), ("web", &connect)];
    actions.iter().for_each(|(_, action)| drop(project.sh(&exec(action))));
    for (permission, action) in actions {
        project.manifest(&format!("{spec}\npermissions: {{tools: {{deny: [{permission}]}}}}"));
        project.sh("bailiwick apply job --into image");
        let watched = exec(action).replace(" -- ", " --watch everything -- ");
        project.fails(&format!("{watched} || exit 7"), 7, "spec.permissions of ");
        project.sh(&exec(if permission == "exec" { "true" } else { "uname" }));
    }
}

#[test]
fn a_confined_agent_commits_at_once_and_is_harvested() {
    let project = Project::new(
        "mounts: {repos: {work: [{url: ./origin}]}}\npolicy: {proc: {allow: true}, fs: {deny: [.env]}}",
    );
    project.sh("cd origin; echo secret > .env; git add -A; git commit -qm env; cd ..; bailiwick apply job --into image --session first");
    project.sh(&format!(
        "{}; bailiwick apply job --into image --session second",
        exec("git -C repos/origin status")
    ));
    project.sh(&exec("cd repos/origin; echo two > a.txt; git commit -qam two"));
    let replay = "bailiwick harvest image --out out >/dev/null; cd origin; git apply ../out/repos/origin.patch; git status -s";
    assert_eq!(project.sh(replay), "M a.txt");
}

#[test]
fn a_running_process_keeps_another_session_out() {
    let project = applied(&format!("mounts: {{deliverables: true}}\n{ANY_PROGRAM}"));
    let agent = exec("touch deliverables/up; until test -e deliverables/down; do sleep 0.05; done");
    let script = format!(
        "{agent} & until test -e image/deliverables/up; do sleep 0.05; done
        bailiwick apply job --into image --session second --discard 2>&1 || true; touch image/deliverables/down; wait"
    );
    assert!(project.sh(&script).contains("still running"));
    project.sh("bailiwick apply job --into image --session second --discard");
}
