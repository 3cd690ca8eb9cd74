//! Pushes, with real runs in the workspace.

use crate::evals::model;
use crate::push::with_remote;
use crate::{DEPLOY, IN_DESK, assert_says};

#[test]
fn a_push_during_a_parked_run_waits_and_lands_when_the_run_ends() {
    let (project, server) = (with_remote(), model());
    project.use_model(&server, "");
    project.write("desk/flows/weekly.md", "1. [[writer]] - draft\n2! [[writer]] - `cat ../../AGENTS.md`");
    project.push("first", "main");
    let run = project.json(&format!("{IN_DESK} run weekly --json"));
    let id = run["id"].as_str().unwrap();
    assert_eq!(run["status"], "awaiting-approval");

    assert_says(&project.push("second", "main"), &format!("remote: it waits for the run {id}"));
    assert_eq!(project.live("desk"), "first");
    assert_says(&project.sh(&format!("{IN_DESK} approve {id}")), "first");
    assert_eq!(project.live("desk"), "second");
}

#[test]
fn steps_of_one_agent_side_by_side_each_see_the_usual_layout() {
    let (project, server) = (with_remote(), model());
    project.use_model(&server, "");
    let step = |own, other| {
        format!(
            "1. [[writer]] - `touch ../../state/{own}; until test -e ../../state/{other}; do sleep 0.05; done; \
             cat knowledge/own.md ../../knowledge/guide.md > outputs/{own}`\n"
        )
    };
    project.write("desk/flows/both.md", &(step("a", "b") + &step("b", "a")));
    project.push("first", "main");
    project.sh(&format!("{IN_DESK} run both"));
    assert_eq!(
        project.sh("find acme/workspaces/desk/runs -name '[ab]' -type f -exec cat {} +"),
        "own\nguide\nown\nguide"
    );
}

#[test]
fn a_preview_runs_its_evals_and_tells_the_pusher() {
    let (project, server) = (with_remote(), model());
    project.use_model(&server, "");
    project.write(
        "desk/evals/tone.md",
        "---\nagent: writer\n---\n## Is warm\ntask: Hello.\nexpect:\n  - contains: warmly",
    );
    project.push("warmly", "main");
    assert_eq!(server.requests().len(), 0);

    let said = project.push("coldly", "main:tone");
    assert_says(&said, "remote: FAIL  tone: Is warm");
    assert_says(&said, "remote: evals: 0 passed, 1 failed");
    assert_eq!(project.live("desk-preview-tone"), "coldly");
    assert_says(&project.push("most-warmly", "main:tone"), "remote: evals: 1 passed, 0 failed");
    let report = project.json(&format!("{DEPLOY} --branch other --json"));
    assert_eq!((&report["outcome"], &report["evals"]["ok"]), (&"deployed".into(), &true.into()));
}

#[test]
fn a_preview_fires_no_schedule() {
    let (project, server) = (with_remote(), model());
    project.use_model(&server, "");
    project.write(
        "desk/flows/tick.md",
        "---\ntrigger: schedule\nschedule: '* * * * *'\n---\n1. [[writer]] - tick",
    );
    project.push("live", "main");
    project.push("trial", "main:x");
    // A server that starts fires what was due in the last minute, in all of its workspaces at once.
    project.sh("bailiwick -C acme serve --port 0 2>log & trap 'kill $!; wait' EXIT
        until grep -q 'desk/tick.*completed' log; do kill -0 $!; sleep 0.05; done");
    assert_eq!(project.sh("bailiwick -C acme/workspaces/desk-preview-x runs --json"), "[]");
    assert!(server.requests().iter().all(|request| request.system().contains("live")));
}
