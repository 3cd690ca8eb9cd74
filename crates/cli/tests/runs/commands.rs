//! What the commands print, and runs in several processes.

use std::io::Write;
use std::process::Command;
use std::sync::{Arc, Barrier};

use scripted_model::Reply;
use serde_json::json;
use test_support::{Ran, comes_true};

use crate::{DESK, Home, echo, text};

#[test]
fn a_run_prints_its_reply_and_runs_shows_its_cost_calls_and_refusals() {
    let home = Home::new(|_, request| match request.results().is_empty() {
        true => Reply::call("write.file", json!({ "path": "agent.md", "content": "\u{1b}[2J" })).cost(0.25),
        false => Reply::text("No luck.\u{1b}]0;title\u{7}\r").cost(0.5),
    })
    .with_desk("desk");
    home.write(format!("{DESK}/agents/a/agent.md"), "---\ntools: write\n---\nYou are A.");
    let ran = home.run(DESK, &["run", "a", "rewrite", "yourself"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(0), "No luck.]0;title\n"), "{ran:?}");

    let id = home.newest(DESK);
    let (list, shown) =
        (home.run(DESK, &["runs"]).stdout, home.run(DESK, &["runs", id.get(18..).unwrap()]).stdout);
    let row: Vec<_> = list.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!([&row[..4], &row[5..]].concat(), [&id, "a", "completed", "manual", "$0.7500"]);
    for part in
        ["task      rewrite yourself", "$0.7500 for 2 model calls", "call     write.file {", "refused  write"]
    {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert!(![ran.stderr, shown].concat().contains('\u{1b}'));
}

#[test]
fn the_status_says_how_a_run_ended_and_the_list_can_be_narrowed() {
    let home = Home::echoing();
    home.flow("broken", "1. [[a]] - break");
    home.flow("gated", "1! [[a]] - say sent");
    let status = |words: &[&str]| home.run(DESK, words).status.unwrap();
    assert_eq!([status(&["run", "broken"]), status(&["run", "a"]), status(&["run", "gated"])], [1, 2, 0]);
    assert_eq!(status(&["approve", &home.newest(DESK), "--reject", "not now"]), 0);
    assert_eq!(
        [
            status(&["approve", &home.newest(DESK)]),
            status(&["approve", "nothing"]),
            status(&["run", "gated"])
        ],
        [1, 1, 0]
    );
    assert_eq!(home.json(DESK, &["runs", "--status", "awaiting-approval"]).as_array().unwrap().len(), 1);
    assert_eq!(status(&["runs", "cancel", &home.newest(DESK)]), 0);
    assert_eq!(home.runs(DESK), ["broken failed", "gated rejected", "gated cancelled"]);
    assert_eq!(status(&["runs", "prune", "--older-than", "6m"]), 2);
    let count = |words: &[&str]| home.json(DESK, &[&["runs"], words].concat()).as_array().unwrap().len();
    assert_eq!(
        [count(&["--name", "gated"]), count(&["--status", "failed,cancelled"]), count(&["-n", "1"])],
        [2, 2, 1]
    );
}

#[test]
fn a_narrowing_that_a_run_began_with_holds_after_its_gate() {
    let home = Home::echoing();
    home.flow("gated", "1! [[a]] - say x\n   verify: echo > workspace/state/done");
    home.write("narrow.yaml", "fs: { write: false }");
    for (narrowing, outcome) in [(&["--narrow", "../../../narrow.yaml"][..], Some(1)), (&[], Some(0))] {
        home.json(DESK, &[&["run", "gated"], narrowing].concat());
        assert_eq!(home.run(DESK, &["approve", &home.newest(DESK)]).status, outcome);
    }
}

#[test]
fn an_agent_with_a_manifest_works_in_an_image_whose_deliverables_are_archived() {
    let home = Home::new(|_, request| {
        request.results().pop().map_or_else(
            || Reply::call("code.run", json!({ "command": "echo $SHOP > deliverables/note" })),
            Reply::text,
        )
    })
    .with_desk("desk");
    home.write(format!("{DESK}/agents/a/agent.md"), "---\ntools: code\nmanifest: job\n---\nYou are A.");
    home.write(
        format!("{DESK}/manifests/job.yaml"),
        "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nextends: primary-agent-base@1.0.0\nmetadata: { slug: job, version: 1.0.0 }\n\
         spec: { inputs: { shop: { type: string, required: true } }, env: [{ name: SHOP, value: '${input.shop}' }] }",
    );
    let run = home.json(DESK, &["run", "a", "note the shop", "-i", "shop=Quay"]);
    assert_eq!(home.read(format!("{DESK}/runs/{}/steps/1/outputs/note", text(&run["id"]))), "Quay\n");
}

#[test]
fn ctrl_c_leaves_a_run_that_can_be_resumed() {
    let home = Home::new(|_, _| Reply::text("hm").stall()).with_desk("desk");
    let mut running = home.spawn(DESK, &["run", "a", "think"]);
    home.model.wait_for(1);
    assert!(Command::new("kill").args(["-INT", &running.0.id().to_string()]).status().unwrap().success());
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    assert_eq!(home.runs(DESK), ["a interrupted"]);
}

#[test]
fn runs_in_several_processes_pass_a_cap_by_no_more_than_the_calls_in_flight() {
    const RUNS: usize = 4;
    // The calls go in waves, so that each time every run has one in flight: the worst case.
    let wave = Arc::new(Barrier::new(RUNS));
    let first_two = std::sync::atomic::AtomicUsize::new(0);
    let home = Home::new(move |instruction, _| {
        if first_two.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 2 * RUNS {
            wave.wait();
        }
        echo(instruction)
    })
    .with_desk("desk")
    .with_desk("other");
    home.write("acme/AGENTS.md", "---\nbudget: 1/week\n---");
    home.write(
        "acme/library/flows/long.md",
        (1..=20).map(|number| format!("{number}. [[a]] - say x\n")).collect::<String>(),
    );
    let running: Vec<_> = [DESK, "acme/workspaces/other"]
        .iter()
        .cycle()
        .take(RUNS)
        .map(|desk| home.spawn(desk, &["run", "long"]))
        .collect();
    running.into_iter().for_each(|mut run| assert_eq!(run.0.wait().unwrap().code(), Some(1)));

    // Eight calls reach the cap, and the last of them to end may find one call of each other run begun.
    let calls = home.asked().len();
    assert!((8..8 + RUNS).contains(&calls), "{calls}");
    let listed = home.json("acme", &["runs"]);
    let spent: f64 = listed.as_array().unwrap().iter().map(|run| run["cost"]["usd"].as_f64().unwrap()).sum();
    assert_eq!(spent, calls as f64 * 0.125);
    assert!(
        home.run(DESK, &["run", "a", "say x"])
            .stderr
            .contains("the budget of the account ($1 a week) is used up")
    );
    assert_eq!(home.asked().len(), calls);
}

#[test]
fn a_deploy_waits_for_a_parked_run_which_keeps_its_revision() {
    let home = Home::echoing();
    home.flow("gated", "1! [[a]] - say sent");
    home.copy(DESK, "source");
    std::fs::remove_dir_all(home.path(DESK)).unwrap();
    let deploy = |prompt: &str, words: &[&str]| {
        home.write("source/agents/a/agent.md", prompt);
        home.json("source", &[&["deploy", "--to", "../acme", "--name", "desk"], words].concat())
    };
    let system = || home.model.requests().pop().unwrap().system();
    deploy("First.", &[]);
    let waited_for = home.json(DESK, &["run", "gated"]);
    assert_eq!(deploy("Second.", &[])["outcome"], "waiting");
    home.json(DESK, &["approve", text(&waited_for["id"])]);
    assert_eq!(
        (system().as_str(), home.read(format!("{DESK}/current/agents/a/agent.md")).as_str()),
        ("First.", "Second.")
    );

    let overtaken = home.json(DESK, &["run", "gated"]);
    deploy("Third.", &["--now"]);
    assert_eq!(home.json(DESK, &["approve", text(&overtaken["id"])])["revision"], 2);
    assert_eq!(system(), "Second.");

    let cancelled = home.json(DESK, &["run", "gated"]);
    deploy("Fourth.", &[]);
    home.json(DESK, &["runs", "cancel", text(&cancelled["id"])]);
    assert!(comes_true(|| home.read(format!("{DESK}/current/agents/a/agent.md")) == "Fourth."));
    assert!(home.run(DESK, &["runs", "resume", text(&cancelled["id"])]).stderr.contains("no longer live"));
}

#[test]
fn approving_with_no_model_uses_up_nothing_and_tells_what_has_changed() {
    let home = Home::echoing();
    home.flow("gated", "1?! [[a]] - say sent\n   preview: letter.md");
    home.write(format!("{DESK}/storage/letter.md"), "Rye");
    home.write("task", "from a pipe");
    let task = std::fs::File::open(home.path("task")).unwrap();
    assert!(home.command(DESK, &["run", "gated", "-"]).stdin(task).output().unwrap().status.success());

    let id = home.newest(DESK);
    let refused = home.command(DESK, &["approve", &id]).env_remove("BAILIWICK_BASE_URL").output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("--detach"));
    assert!(!home.run(DESK, &["runs", &id]).stdout.contains("has changed"));
    home.write(format!("{DESK}/storage/letter.md"), "Spelt");
    home.flow("gated", "1. [[a]] - say other");
    let approved = home.run(DESK, &["approve", &id]);
    assert_eq!(approved.stdout, "sent\n");
    assert!(
        ["storage/letter.md has changed", "`gated` has changed"]
            .iter()
            .all(|part| approved.stderr.contains(part)),
        "{approved:?}"
    );
    assert!(home.model.requests()[0].prompt().ends_with("from a pipe"));
}

#[test]
fn a_narrowing_is_read_once_and_holds_for_every_step_case_and_process() {
    let home = Home::new(|_, request| match request.results().pop() {
        None => Reply::call("code.run", json!({ "command": "echo has ${#TOKEN}" })),
        Some(printed) => Reply::text(printed),
    })
    .with_desk("desk");
    home.write(format!("{DESK}/agents/a/agent.md"), "---\ntools: code\nsecrets: TOKEN\n---\nYou are A.");
    home.write(format!("{DESK}/flows/two.md"), "1. [[a]] - go\n2. [[a]] - go\n3! [[a]] - go");
    let case = "## case\ntask: go\nexpect:\n  - contains: has 0\n";
    home.write(format!("{DESK}/evals/e.md"), format!("---\nagent: a\n---\n{case}{case}"));
    let piping = |text: &str, words: &[&str]| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        drop(writer);
        Ran::of(home.command(DESK, words).stdin(reader))
    };
    piping("s3cret", &["secret", "set", "TOKEN"]).ok();
    assert_eq!(home.run(DESK, &["run", "a", "go"]).ok().trim(), "has 6");

    let none = "env: {allow: []}";
    piping(none, &["eval", "--narrow", "/dev/stdin"]).ok();
    let parked = piping(none, &["run", "two", "--json", "--narrow", "/dev/stdin"]).json();
    let ended = home.json(DESK, &["approve", text(&parked["id"])]);
    let replies: Vec<_> =
        ended["steps"].as_array().unwrap().iter().map(|step| text(&step["reply"]).trim()).collect();
    assert_eq!(replies, ["has 0"; 3]);
}
