//! The stored form of a run.

use std::fs;

use bailiwick_runtime::runs::Status;

use crate::{Desk, statuses, work};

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
