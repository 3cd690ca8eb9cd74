//! Caps on a run, an agent, a flow, a workspace and an account.

use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_runtime::flow::{Runner, Target};
use bailiwick_runtime::runs::{Answer, Time};
use bailiwick_runtime::{Agent, Task, Thread};
use scripted_model::Reply;
use serde_json::json;

use crate::{Desk, assert_completed, assert_failed, echo, statuses, work};

/// Each call costs a dime.
fn dimes() -> Desk {
    Desk::new(|instruction, _| echo(instruction).cost(0.1))
}

fn budget(amount: &str) -> String {
    format!("---\nbudget: {amount}\n---\n")
}

fn steps(count: usize) -> String {
    (1..=count).map(|number| format!("{number}? [[a]] - say x\n   retry: 1\n")).collect()
}

#[test]
fn a_cap_for_a_run_starts_afresh_with_each_and_outlasts_a_gate() {
    let desk = dimes();
    for runs in 1..=2 {
        let parked = desk.flow(&(budget("1") + "0. [[a]] - say x\n1! [[a]] - say x\n" + &steps(12)));
        let detail = work(desk.runner().answer(&parked.run.id, None, Answer::approve(None)).unwrap());
        assert_failed(&detail, "the budget of the flow `main` ($1 a run) is used up");
        assert_eq!((desk.asked().len(), detail.run.cost.calls), (10 * runs, 10));
    }
}

#[test]
fn a_cap_for_a_window_holds_across_runs() {
    for (file, body, holder) in [
        ("AGENTS.md", "", "the workspace"),
        ("agents/a/agent.md", "You are A.", "the agent `a`"),
        ("flows/inner.md", "1. [[a]] - say x", "the flow `inner`"),
    ] {
        let desk =
            dimes().with("flows/inner.md", "1. [[a]] - say x").with(file, &(budget("$0.20/week") + body));
        (0..2).for_each(|_| assert_completed(&desk.flow("1. [[flow:inner]]")));
        assert_failed(
            &desk.flow("1. [[flow:inner]]"),
            &format!("the budget of {holder} ($0.2 a week) is used up"),
        );
        assert_eq!(desk.asked().len(), 2);
    }
}

#[test]
fn an_account_caps_the_sum_of_its_workspaces_even_of_one_that_is_gone() {
    let desk =
        dimes().with("AGENTS.md", &budget("unlimited")).with("../other/agents/a/agent.md", "You are A.");
    let other = desk.root.with_file_name("other");
    let runner = Runner::new(Workspace::open(&Surroundings::new(&other)).unwrap(), desk.options.clone());
    assert_completed(&work(runner.start(Target::Agent("a".into()), "say x").unwrap()));
    std::fs::remove_dir_all(other).unwrap();
    desk.write("../../AGENTS.md", &budget("0.3"));
    assert_failed(&desk.flow(&steps(5)), "the budget of the account ($0.3 a month) is used up");
    assert_eq!(desk.asked().len(), 3);
}

#[test]
fn an_agents_cap_stops_that_agent_alone_and_counts_whom_it_consults() {
    let desk = Desk::new(|instruction, _| match instruction {
        "consult" => Reply::call("agents.b", json!({ "question": "say x" })).cost(0.1),
        _ => echo(instruction).cost(0.1),
    })
    .with("agents/a/agent.md", "---\nbudget: 0.2\nagents: b\n---\nYou are A.");
    let detail = desk.flow("1? [[a]] - consult\n   retry: 3\n2. [[b]] - say on");
    assert_eq!(statuses(&detail), ["1 failed", "2 completed"]);
    assert_eq!(
        (desk.asked(), detail.steps[0].tries.len()),
        (vec!["consult".into(), "say x".into(), "say on".into()], 1)
    );
}

#[test]
fn zero_allows_nothing() {
    let desk = dimes().with("AGENTS.md", &budget("0"));
    assert_failed(&desk.flow(&steps(1)), "used up");
    assert!(desk.asked().is_empty());
}

#[test]
fn a_cap_that_cannot_be_priced_stops_the_run_before_any_tool_is_called() {
    let desk = Desk::new(|_, request| match request.results().is_empty() {
        true => Reply::call("write.file", json!({ "path": "workspace/state/done", "content": "" }))
            .usage(1_000_000, 100_000),
        false => Reply::text("done").usage(1_000_000, 100_000),
    })
    .with("agents/a/agent.md", "---\ntools: write\n---\nYou are A.");
    let flow = budget("100") + &steps(2);
    assert_failed(&desk.flow(&flow), "a call to `m` is not known");
    assert!(desk.asked().len() == 1 && !desk.root.join("state/done").exists());

    let uncapped = desk.flow(&steps(1));
    assert_eq!((uncapped.run.cost.unpriced, desk.root.join("state/done").exists()), (2, true));
    desk.write("AGENTS.md", "---\nprovider: { prices: { m: { input: 3, output: 15 } } }\n---");
    assert_eq!(desk.flow(&flow).run.cost.usd, 4.0 * 4.5);
}

#[test]
fn the_committed_ledger_is_read_and_a_newer_one_stops_the_run() {
    let (desk, now) = (dimes().with("AGENTS.md", &budget("2.6")), Time::now().to_string());
    let (today, sample) = (now.split('T').next().unwrap(), include_str!("samples/spend.jsonl"));
    let file = format!("runs/.spend/{today}.jsonl");
    desk.write(
        &file,
        &format!("{}{{\"version\":1,\"at\":\"torn", sample.replace("2026-05-01T07:00:00Z", &now)),
    );
    assert_failed(&desk.flow(&steps(3)), "$2.6000 is spent");
    assert_eq!(desk.asked().len(), 1);
    desk.write(&file, "{\"version\":2}\n");
    assert_failed(&desk.flow(&steps(1)), "needs a newer Bailiwick");
}

#[test]
fn a_run_that_a_cap_stopped_goes_on_once_that_is_raised() {
    let desk = dimes();
    let id = desk.flow(&(budget("0.1") + &steps(3))).run.id;
    desk.write("flows/main.md", &(budget("1") + &steps(3)));
    assert_completed(&work(desk.runner().resume(&id).unwrap()));
    assert_eq!(desk.asked().len(), 3);
    assert!(desk.model.requests()[1].prompt().contains("It failed: the budget of the flow"));
}

#[test]
fn a_projects_calls_count_against_its_account() {
    let desk = dimes().with("../../AGENTS.md", &budget("0.2"));
    let engine = desk.options.agent.engine.resolve(|| Ok(None)).unwrap();
    let meter = bailiwick_runtime::budget::for_project(&desk.workspace()).unwrap().unwrap();
    let ask = || Agent::new(engine.clone()).run(&mut Thread::in_memory(), Task::new("say x").meter(&*meter));
    ask().unwrap();
    assert_failed(&desk.flow(&steps(2)), "the budget of the account");
    assert!(ask().unwrap_err().to_string().contains("used up") && desk.asked().len() == 2);
}

#[test]
fn a_consulted_agents_cap_counts_whom_it_consults_in_turn() {
    let desk = Desk::new(|instruction, request| {
        let reply = match (instruction.split_once(' '), request.results().pop()) {
            (Some((next, question)), None) => {
                Reply::call(&format!("agents.{next}"), json!({ "question": question }))
            }
            (_, result) => Reply::text(result.unwrap_or("known".into())),
        };
        reply.cost(0.1)
    })
    .with("agents/a/agent.md", "---\nagents: b\n---\nYou are A.")
    .with("agents/b/agent.md", "---\nagents: c\nbudget: 0.15/day\n---\nYou are B.")
    .with("agents/c/agent.md", "You are C.");
    let reply = desk.flow("1. [[a]] - b c anything").reply.unwrap();
    assert!(reply.contains("the budget of the agent `b` ($0.15 a day) is used up"), "{reply}");
}

#[test]
fn a_run_reads_only_the_lines_that_no_tally_has_counted() {
    let (desk, now) = (dimes().with("AGENTS.md", &budget("0.1")), Time::now().to_string());
    let (today, sample) = (now.split('T').next().unwrap(), include_str!("samples/spend.jsonl"));
    let (file, line) = (format!("runs/.spend/{today}.jsonl"), sample.replace("2026-05-01T07:00:00Z", &now));
    let spent_after = |lines: &str, usd: &str| {
        desk.write(&file, lines);
        assert_failed(&desk.flow(&steps(1)), &format!("${usd}.0000 is spent"));
    };
    spent_after(&line.repeat(200), "500");
    // Lines that were counted are not read again, so blanking them shows.
    let blanked = "\n".repeat(200 * line.len()) + &line.repeat(2);
    spent_after(&blanked, "505");

    let tally = desk.root.join("runs/.spend/tallies").read_dir().unwrap().next().unwrap().unwrap().path();
    let committed = include_str!("samples/tally.json").replace("2026-05-01", today).replace("2.5", "7");
    for (text, usd) in
        [(committed.replace("\"version\":1", "\"version\":2"), "5"), ("{".into(), "5"), (committed, "12")]
    {
        std::fs::write(&tally, text).unwrap();
        spent_after(&blanked, usd);
    }
    // A file that was cut is counted afresh.
    spent_after(&line.repeat(4), "10");
}
