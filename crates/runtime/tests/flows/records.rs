//! The stored form of a run.

use std::fs;
use std::time::Duration;

use bailiwick_runtime::runs::{Answer, Error, Status};

use crate::{Desk, assert_completed, statuses, work};

const SAMPLE: &str = "20260501-070000-000a1b2c";

/// With the committed run, which is parked at its third step.
fn with_sample() -> Desk {
    let desk = Desk::echoing().with("runs/notes.txt", "");
    let sample = format!("{}/tests/flows/samples/{SAMPLE}", env!("CARGO_MANIFEST_DIR"));
    desk.scratch.copy(sample, format!("runs/{SAMPLE}"));
    desk
}

#[test]
fn the_committed_run_is_shown_and_finished() {
    let desk = with_sample();
    let detail = desk.runner().runs().show("1b2c").unwrap();
    assert_eq!(
        statuses(&detail),
        ["1 completed", "2 completed", "2:1 completed", "2:2 completed", "3 awaiting-approval"]
    );
    assert_eq!((detail.run.cost.usd, detail.notifications[0].attempts.len()), (0.75, 1));
    assert_completed(&work(desk.runner().answer(SAMPLE, None, Answer::approve(None)).unwrap()));
    assert_eq!(desk.asked(), ["say sent"]);
}

#[test]
fn a_newer_or_damaged_run_is_refused_and_hides_no_other() {
    let desk = with_sample();
    desk.write("runs/20260502-070000-000a1b2c/run.json", r#"{"version": 2, "state": []}"#);
    desk.write("runs/20260503-070000-000a1b2c/run.json", "{");
    let runner = desk.runner();
    let listed: Vec<_> = runner.runs().list().unwrap().collect();
    assert!(
        matches!(listed[..], [Err(Error::Damaged { .. }), Err(Error::Newer { version: 2, .. }), Ok(_)]),
        "{listed:?}"
    );
    assert!(matches!(runner.runs().find("1b2c"), Err(Error::Ambiguous(_))));
    assert!(
        ["", "..", "notes.txt"]
            .iter()
            .all(|name| matches!(runner.runs().find(name), Err(Error::NotFound(_))))
    );
}

/// A kill can leave any start of the journal, with the run still marked as running.
#[test]
fn a_run_that_is_cut_anywhere_finishes_without_repeating_a_finished_step() {
    let desk = Desk::echoing().with("flows/inner.md", "1. [[b]] - say inner");
    let whole = desk.flow(
        "1. [[a]] - say x|y\n2. [[a]] - say item\n   each: lines\n2? [[a]] - break\n   retry: 1\n3. [[flow:inner]]\n4. [[b]] - say last\n   loop: 1",
    );
    let folder = desk.runner().runs().folder(&whole.run.id);
    let [journal, summary] =
        ["journal.jsonl", "run.json"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
    let calls = desk.asked().len();
    for (end, _) in journal.match_indices('\n') {
        let kept = journal.get(..=end).unwrap();
        fs::write(folder.join("journal.jsonl"), format!("{kept}{{\"at\":\"torn")).unwrap();
        fs::write(folder.join("run.json"), summary.replace("completed", "running")).unwrap();
        let cut = desk.runner().runs().show(&whole.run.id).unwrap();
        assert_eq!(cut.run.status, Status::Interrupted);
        let tries = cut.steps.iter().flat_map(|step| &step.tries);
        let done = tries.filter(|each| each.status.has_ended() && each.by.name() != "inner").count();

        let before = desk.asked().len();
        let resumed = work(desk.runner().resume(&whole.run.id).unwrap());
        assert_eq!((statuses(&resumed), &resumed.reply), (statuses(&whole), &whole.reply), "after {kept}");
        assert_eq!(desk.asked().len() - before, calls - done, "after {kept}");
    }
}

#[test]
fn pruning_deletes_only_what_ended_long_enough_ago_and_needs_nothing_more() {
    let desk = with_sample()
        .with("flows/next.md", "---\ntrigger: flow\nafter: main\non: failed\n---\n1. [[a]] - say x");
    let [done, followed] = ["say x", "break"].map(|text| desk.flow(&format!("1. [[a]] - {text}")).run.id);
    desk.write("runs/20260502-070000-000a1b2d/run.json", r#"{"version": 2}"#);
    desk.write(&format!("runs/{done}/steps/1/outputs/cache/file"), "");
    desk.write("runs/.pruned/20260101-000000-00000000/left-by-a-kill", "");
    let runner = desk.runner();
    let runs = runner.runs();
    desk.scratch.run(&["chmod", "-R", "a-w", runs.folder(&done).join("steps").as_str()]);

    assert!(runs.prune(Duration::from_secs(3_600)).unwrap().is_empty());
    assert_eq!(runs.prunable(Duration::ZERO).unwrap().len(), 1);
    assert_eq!(runs.prune(Duration::ZERO).unwrap().into_iter().map(|run| run.id).collect::<Vec<_>>(), [done]);
    let left: Vec<_> = runs.list().unwrap().map(|run| run.map(|run| run.id).ok()).collect();
    assert_eq!(left, [Some(followed), None, Some(SAMPLE.to_owned())]);
    assert_eq!(desk.root.join("runs/.pruned").read_dir().unwrap().count(), 0);
}
