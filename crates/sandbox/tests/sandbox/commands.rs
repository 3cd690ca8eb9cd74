//! The exec gate, with namespaces and without.

use std::io::ErrorKind;
use std::sync::{Mutex, mpsc};

use bailiwick_policy::{Answer, Approvals, Question, RefusalCause, Request};
use bailiwick_sandbox::{Command, Error, Sandbox, Stdio};
use serde_json::{Value, json};

use crate::project::{Project, Runs, answering, shell, with_and_without_namespaces};

fn gated(project: &Project, commands: Value) -> Sandbox {
    project.sandbox(json!({"fs": {"write": "./**"}, "proc": commands}))
}

fn both(project: &Project, commands: Value) -> [Sandbox; 2] {
    with_and_without_namespaces(gated(project, commands))
}

#[test]
fn a_push_works_and_a_forced_one_is_refused_however_deep() {
    let project = Project::new()
        .with("outer", "#!/bin/sh\nexec env sh -c 'timeout 20 ./inner'")
        .with("inner", "#!/bin/bash\necho --force | xargs git -C work push -q origin main");
    let prepare = "git init -q --bare remote; git init -qb main work; cd work; git remote add origin ../remote; \
                   git commit -qm one --allow-empty; git push -q origin main; git commit -qm two --amend --allow-empty";
    let forced = [
        "git -C work push -q --force origin main",
        "cd work; git push -qf origin main",
        "git -C work push -q origin +main",
        "./outer",
        "git -C work rebase -q --root --exec 'git push -q --force origin HEAD:main'",
        "ln -s $(command -v git) alias; ./alias -C work push -q --force origin main",
    ];
    let allow = json!(["git *", "./outer", "./alias *", "ln *"]);
    let granted = gated(&project, json!({"allow": allow}));
    let subject = "git -C remote log --format=%s main; rm -rf work remote alias";
    for push in forced {
        granted.sh(&format!("({prepare}); {push}")).ok();
        assert_eq!(project.host(subject), "two\n");
        for sandbox in both(&project, json!({"allow": allow, "deny": "git push --force*"})) {
            let refusal = sandbox.sh(&format!("({prepare}); {push}")).refused("git push --force*");
            assert_eq!(refusal.ruling.rule.as_deref(), Some("git push --force*"));
            assert_eq!(project.host(subject), "one\n");
        }
    }
}

#[test]
fn a_program_with_no_grant_is_refused_once() {
    let project = Project::new();
    for (granted, sandbox) in
        both(&project, json!({"allow": "id *"})).iter().zip(both(&project, json!({"allow": "git *"})))
    {
        for script in ["id -u", "/usr/bin/id -u", "env nice sh -c 'id -u'", "git --version; id -u"] {
            granted.sh(&script.replace("git --version", ":")).ok();
            let run = sandbox.sh(script).fails_with("Permission denied");
            assert_eq!(run.objections().len(), 1);
            assert_eq!(run.refused("id -u").request, Request::Argv(vec!["id".into(), "-u".into()]));
        }
    }
}

#[test]
fn the_command_itself_is_judged() {
    let project = Project::new();
    for sandbox in both(&project, json!({"allow": "id -u"})) {
        project.granting_all().command(Command::new("id").arg("-g").stdout(Stdio::Null)).ok();
        sandbox.command(Command::new("id").arg("-u").stdout(Stdio::Null)).ok();
        assert!(
            matches!(sandbox.spawn(Command::new("id").arg("-g")), Err(Error::Refused(refusal)) if refusal.to_string().contains("`id -g` in proc.allow"))
        );
        assert!(
            matches!(sandbox.spawn(Command::new("no-such")), Err(Error::Program { source, .. }) if source.kind() == ErrorKind::NotFound)
        );
    }
}

#[test]
fn a_grant_of_a_path_holds_however_that_program_is_reached() {
    let project = Project::new().with("venv/bin/tool", "#!/bin/sh\necho ran");
    for sandbox in both(&project, json!({"allow": "venv/bin/tool"})) {
        assert_eq!(sandbox.sh("./venv/bin/tool; PATH=$PWD/venv/bin tool").ok(), "ran\nran\n");
    }
}

#[test]
fn a_name_means_the_program_that_path_finds() {
    let project =
        Project::new().with("git", "#!/bin/sh\necho impostor").with("sh", "#!/bin/sh\necho impostor");
    for sandbox in both(&project, json!({"allow": "./git"})) {
        assert_eq!(sandbox.sh("./git; $PWD/git").ok(), "impostor\nimpostor\n");
    }
    for sandbox in both(&project, json!({"allow": "git *"})) {
        sandbox.sh("git --version").ok();
        for script in ["./git", "PATH=$PWD git", "./sh -c true", "bash -c 'exec -a git /usr/bin/id'"] {
            project.granting_all().sh(script).ok();
            let run = sandbox.sh(script).fails_with("Permission denied");
            assert_eq!(run.objections().len(), 1, "{script}");
            run.refused("proc.allow");
        }
    }
}

#[test]
fn a_path_cannot_climb_out_of_a_granted_folder() {
    let project = Project::new().with("scripts/good", "#!/bin/sh").with("other", "#!/bin/sh");
    for sandbox in both(&project, json!({"allow": "./scripts/*"})) {
        sandbox.sh("./scripts/good; cd scripts; ./good; ../scripts/good").ok();
        project.granting_all().sh("./scripts/../other").ok();
        sandbox.sh("./scripts/../other").refused("`./other` in proc.allow");
    }
}

#[test]
fn a_relative_grant_does_not_follow_the_command_into_another_folder() {
    let project = Project::new().with("build", "#!/bin/sh").with("out/build", "#!/bin/sh");
    for sandbox in both(&project, json!({"allow": "./build"})) {
        sandbox.sh("./build; cd out; ../build").ok();
        sandbox.clone().start_in("out").sh("./build").ok();
        project.granting_all().sh("cd out; ./build").ok();
        sandbox.sh("cd out; ./build").refused("`./out/build` in proc.allow");
    }
}

#[test]
fn what_a_granted_program_starts_faces_only_the_restrictions() {
    let project = Project::new().with("build", "#!/bin/sh\n(setsid sh -c \"sleep 0.1; $1\" &) | cat");
    for sandbox in both(&project, json!({"allow": "./build *", "deny": "id -g"})) {
        assert_eq!(sandbox.sh("./build 'expr 1 + 1'").ok(), "2\n");
        assert_eq!(project.granting_all().sh("./build 'id -g'").ok(), project.host("id -g"));
        let run = sandbox.sh("./build 'id -g'");
        assert_eq!((run.stdout.as_str(), run.objections()[0].ruling.rule.as_deref()), ("", Some("id -g")));
    }
}

#[test]
fn an_exec_that_fails_earns_no_trust() {
    let project = Project::new().with("broken", "#!/no/such/interpreter");
    for sandbox in both(&project, json!({"allow": "./broken"})) {
        for then in ["id", "exec sh -c id"] {
            let script = format!("bash -c 'shopt -s execfail; exec ./broken; {then}'");
            project.granting_all().sh(&script).ok();
            sandbox.sh(&script).refused("`id` in proc.allow");
        }
    }
}

#[test]
fn a_script_with_no_first_line_runs_under_its_own_grant() {
    let project = Project::new().with("bare", "expr $1 + 1").with("other", "expr 1");
    project.host("chmod +x bare other");
    for sandbox in both(&project, json!({"allow": "./bare *"})) {
        assert_eq!(sandbox.command(Command::new("./bare").arg("1").stdout(Stdio::Piped)).ok(), "2\n");
        assert_eq!(sandbox.sh("./bare 2; env ./bare 3").ok(), "3\n4\n");
        for script in ["./other", "/bin/sh ./other"] {
            project.granting_all().sh(script).ok();
            sandbox.sh(script).refused("./other` in proc.allow");
        }
    }
}

#[test]
fn a_missing_interpreter_is_named() {
    let project = Project::new().with("broken", "#! /no/such -x\n").with("windows", "#!/bin/sh\r\ntrue\r\n");
    for sandbox in both(&project, json!({"allow": true})) {
        for (program, named) in [("./broken", r#""/no/such""#), ("./windows", r#""/bin/sh\r""#)] {
            let error = sandbox.spawn(Command::new(program)).unwrap_err().to_string();
            assert!(error.starts_with(&format!("cannot run {program}: its interpreter {named}")), "{error}");
        }
    }
}

#[test]
fn a_process_cannot_mark_itself() {
    let project = Project::new();
    let mark = "bash -c 'ulimit -Sx 5'";
    for (open, guarded) in
        both(&project, json!({"allow": true})).iter().zip(both(&project, json!({"allow": []})))
    {
        open.sh(mark).ok();
        guarded.sh(mark).fails_with("Operation not permitted");
        guarded.sh("bash -c 'ulimit -a; ulimit -n 100'").ok();
    }
}

#[test]
fn a_tool_needs_no_grant_and_all_that_it_starts_does() {
    let project = Project::new()
        .with(
            "../outside/agent",
            "#!/usr/bin/env python3\nimport os, sys\nsys.exit(os.system(sys.argv[1]) != 0)",
        )
        .with("../outside/helper", "#!/bin/sh\n$1");
    let agent = |line: &str| {
        let command =
            Command::new(project.outside.join("agent")).arg(line).stdout(Stdio::Piped).stderr(Stdio::Piped);
        command.as_tool().tool_folder(&project.outside)
    };
    for sandbox in both(&project, json!({"allow": "expr *"})) {
        let sandbox = sandbox.expose(&project.outside);
        assert_eq!(sandbox.command(agent("expr 2; ../outside/helper 'expr 3'")).ok(), "2\n3\n");
        for line in ["id", "python3 -c 1", "../outside/helper id"] {
            project.granting_all().command(agent(line)).ok();
            let run = sandbox.command(agent(line));
            assert_eq!(run.objections().len(), 1, "{line}");
            run.refused("proc.allow");
        }
    }
}

#[test]
fn an_escalation_goes_to_the_approver_and_is_refused_without_one() {
    let project = Project::new();
    for sandbox in both(&project, json!({"allow": "expr *", "escalate": "expr 5"})) {
        for (answer, times) in [(Answer::Once, 2), (Answer::Session, 1)] {
            let (approvals, questions) = answering(answer);
            assert_eq!(sandbox.clone().approvals(approvals).sh("expr 4; expr 5; expr 5").ok(), "4\n5\n5\n");
            assert_eq!(questions.lock().unwrap().len(), times);
        }
        let (approvals, questions) = answering(Answer::No);
        assert_eq!(
            sandbox.clone().approvals(approvals).sh("expr 5").refused("expr 5").cause,
            RefusalCause::Declined
        );
        assert_eq!(questions.lock().unwrap().len(), 1);
        assert_eq!(sandbox.sh("expr 5").refused("expr 5").cause, RefusalCause::NoApprover);
    }
}

#[test]
fn other_commands_run_while_a_person_is_asked() {
    let project = Project::new();
    let sandbox = gated(&project, json!({"allow": true, "escalate": "expr 5"}));
    let (release, released) = mpsc::channel::<()>();
    let (released, asked) = (Mutex::new(released), project.root.join("asked"));
    let approver = move |_: &Question| {
        std::fs::write(&asked, "")?;
        released.lock().unwrap().recv()?;
        Ok(Answer::Once)
    };
    let script = "expr 5 & until [ -e asked ]; do sleep 0.01; done; expr 4; wait";
    let mut child = sandbox.approvals(Approvals::new(approver)).spawn(shell(script)).unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert_eq!(lines.next().unwrap().unwrap(), "4");
    release.send(()).unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "5");
}

#[test]
fn a_long_command_line_is_read_whole() {
    let project = Project::new();
    let sandbox = gated(&project, json!({"allow": true, "deny": "ls --all"}));
    let list = "ls -d $(yes . | head -n 50000) >/dev/null";
    sandbox.sh(list).ok();
    project.granting_all().sh(&format!("{list} --all")).ok();
    sandbox.sh(&format!("{list} --all")).refused("`ls --all` in proc.deny");
}
