//! Kills and full disks. `strace` stops the real binary as it enters the n-th call of a kind that changes the disk.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use bailiwick_deploy::Lease;

use crate::{DEPLOY, IN_DESK, Project, account, assert_says};

const CHANGING: [&str; 7] =
    ["/^mkdir", "/^rename", "/^unlink", "/^link", "/^symlink", "write", "copy_file_range"];
const DATA: &str =
    "state/s storage/s runs/r secrets.json memory/deep/learned.md agents/writer/memory/deep/learned.md";

/// Runs `command` with a fault at each step in turn, each time on a fresh copy of the account, and then `after`.
fn at_every_step(
    project: &Project,
    command: &str,
    fault: &str,
    calls: &[&str],
    after: impl Fn(&str),
) -> usize {
    project.sh("cp -a acme start");
    let mut steps = 0;
    // Calls are counted for each thread apart, so the main thread and the one worker each get a pass.
    let in_worker = calls.iter().filter(|call| !call.contains("rename")).map(|call| ("-f", call));
    for (threads, call) in calls.iter().map(|call| ("", call)).chain(in_worker) {
        for nth in 1.. {
            let trace =
                format!("strace {threads} -o trace -e trace={call} -e inject={call}:{fault}:when={nth}");
            let log = project.sh(&format!(
                "rm -rf acme; cp -a start acme; RAYON_NUM_THREADS=1 {trace} {command} || true; cat trace"
            ));
            if !log.contains("(INJECTED)") && !log.contains("killed by SIGKILL") {
                break;
            }
            steps += 1;
            after(&format!("{call} {nth}"));
        }
    }
    println!("{steps} steps of {fault}");
    steps
}

fn redeploy(fault: &str, calls: &[&str]) -> usize {
    let project = account();
    project.sh(&format!(
        "{DEPLOY}; cp -r desk old; (cd acme/workspaces/desk; for file in {DATA} memory/seed.md; do mkdir -p $(dirname $file); echo learned > $file; done)
        cd desk; echo two > AGENTS.md; echo new > memory/seed.md; rm knowledge/guide.md; ln -s AGENTS.md link"
    ));
    let data = format!(
        "cd acme/workspaces/desk; cat {DATA}; cat memory/seed.md replaced-memory/*/memory/seed.md | grep learned"
    );
    at_every_step(&project, DEPLOY, fault, calls, |step| {
        project.sh("diff -r old acme/workspaces/desk/current || diff -r desk acme/workspaces/desk/current");
        assert_eq!(project.sh(&data), ["learned"; 7].join("\n"), "{step}");
        project.sh(&format!("{DEPLOY}; diff -r desk acme/workspaces/desk/current; grep new acme/workspaces/desk/memory/seed.md"));
        assert_eq!(project.sh(&data), ["learned"; 7].join("\n"), "{step}");
    })
}

#[test]
fn a_deploy_that_is_killed_at_any_step_loses_nothing() {
    assert!(redeploy("signal=KILL", &CHANGING) > 30);
}

#[test]
fn a_disk_that_fills_at_any_step_loses_nothing() {
    assert!(redeploy("error=ENOSPC", &["write", "copy_file_range"]) > 5);
}

#[test]
fn a_first_deploy_that_is_killed_still_gets_its_whole_state() {
    let project = account();
    project.sh("mkdir desk/state; echo a > desk/state/a; echo b > desk/state/b");
    let steps = at_every_step(
        &project,
        &format!("{DEPLOY} --branch x"),
        "signal=KILL",
        &["/^rename", "copy_file_range"],
        |step| {
            let seen = project.sh(&format!(
                "{DEPLOY} --branch x >/dev/null; cd acme/workspaces/*; cat state/* memory/* current/AGENTS.md"
            ));
            assert_eq!(seen, "a\nb\nseed\none", "{step}");
        },
    );
    assert!(steps > 8);
}

/// The process of a run, for the test below.
#[test]
#[ignore = "another test starts it"]
fn run_until_killed() {
    let _lease = Lease::take(std::env::var("WORKSPACE").unwrap().as_ref(), "doomed").unwrap();
    println!("\nleased");
    std::io::read_to_string(std::io::stdin()).unwrap();
}

#[test]
fn a_run_that_is_killed_stops_blocking_and_can_be_resumed() {
    let project = account();
    project.sh(DEPLOY);
    let mut run = Command::new(std::env::current_exe().unwrap());
    run.args(["--ignored", "--nocapture", "run_until_killed"]).env("WORKSPACE", project.deployed());
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(run.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "leased"));
    assert_says(
        &project.sh(&format!("echo two > desk/AGENTS.md; {DEPLOY}; {IN_DESK} list")),
        "waits for the run doomed",
    );
    assert_eq!(project.live("desk"), "one");

    run.kill().and_then(|()| run.wait()).unwrap();
    project.sh(&format!("{IN_DESK} list"));
    assert_eq!(project.live("desk"), "two");
    assert_eq!(Lease::resume(&project.deployed(), "doomed").unwrap().revision(), Some(1));
}
