//! What a run adds to its agents' work, and how long it takes to list many runs.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;

use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_runtime::engine::{Choice, Provider};
use bailiwick_runtime::flow::{Options, Runner, Target};
use bailiwick_runtime::runs::{Detail, Runs, Status, Time};
use bailiwick_runtime::workspace::WorkspaceAgent;
use bailiwick_runtime::{Cancel, Task, Thread};
use bench_harness::{Race, wanted};
use camino::Utf8PathBuf;
use scripted_model::{Reply, Server};
use test_support::Scratch;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const STEPS: usize = 50;
const RUNS: usize = 10_000;

/// A workspace of an account, both with a budget.
struct Desk {
    root: Utf8PathBuf,
    options: Options,
    runner: Runner,
    _scratch: Scratch,
}

impl Desk {
    fn new(model: &Server) -> Result<Self> {
        let scratch = Scratch::on_disk().beneath("workspaces/desk");
        let (root, mut options) = (scratch.root().to_owned(), Options::default());
        options.agent.engine = Choice::provider(Provider::at(model.url()).model("m"));
        let steps: String =
            (1..=STEPS).map(|number| format!("{number}. [[clerk]] - count the loaves\n")).collect();
        for (path, text) in [
            ("agents/clerk/agent.md", "---\ntools: [write, code]\n---\nYou keep the stock."),
            ("flows/long.md", &steps),
            ("flows/wide.md", "1. [[clerk]] - count the loaves\n   each: lines\n   parallel: 1"),
            ("AGENTS.md", "---\nbudget: 1000000\n---"),
            ("../../AGENTS.md", "---\nbudget: 1000000\n---"),
        ] {
            scratch.write(path, text);
        }
        Ok(Self {
            runner: Runner::new(Workspace::open(&Surroundings::new(&root))?, options.clone()),
            root,
            options,
            _scratch: scratch,
        })
    }

    fn run(&self, target: Target, task: &str, calls: usize) -> Result<Detail> {
        let detail = self.runner.start(target, task)?.work(&Cancel::new(), &|_| ())?;
        assert_eq!(
            (detail.run.status, detail.run.cost.calls),
            (Status::Completed, calls as u64),
            "{:?}",
            detail.run.error
        );
        Ok(detail)
    }

    fn one_task(&self) -> Result<Detail> {
        self.run(Target::Agent("clerk".into()), "count the loaves", 1)
    }

    /// The same agent and the same request, with no run. With a `log`, the reply is made to survive a power cut.
    fn bare_tasks(&self, count: usize, mut log: Option<&File>) -> Result {
        for _ in 0..count {
            let clerk = WorkspaceAgent::open(&Surroundings::new(&self.root), "clerk", &self.options.agent)?;
            let reply = clerk.run(&mut Thread::in_memory(), Task::new("count the loaves"))?.text;
            assert_eq!(reply, "Twelve.");
            if let Some(log) = &mut log {
                log.write_all(reply.as_bytes()).and_then(|()| log.sync_data())?;
            }
        }
        Ok(())
    }
}

#[expect(clippy::expect_used, reason = "work that fails has no time worth printing")]
fn sure<T>(result: Result<T>) -> T {
    result.expect("the work succeeds")
}

fn steps(desk: &Desk) -> Result {
    let log = File::create(desk.root.join("replies"))?;
    let race = |title: &str, count: usize, ours: &dyn Fn() -> Result<Detail>| {
        Race::new(title)
            .items(count)
            .rounds(9)
            .entry("run", || sure(ours()))
            .entry("agent and fsync", || sure(desk.bare_tasks(count, Some(&log))))
            .entry("agent alone", || sure(desk.bare_tasks(count, None)))
            .run();
    };
    race("A step of 50", STEPS, &|| desk.run(Target::Flow("long".into()), "", STEPS));
    race("An item of 300", 300, &|| desk.run(Target::Flow("wide".into()), &"rye\n".repeat(300), 300));
    race("A run of one step", 1, &|| desk.one_task());

    let now = Time::now().to_string();
    let line = format!(
        "\n{{\"version\":1,\"at\":\"{now}\",\"usd\":0.001,\"agents\":[\"clerk\"],\"flows\":[\"long\"]}}\n"
    );
    let today = now.split('T').next().unwrap_or_default();
    fs::create_dir_all(desk.root.join("../../runs/.spend"))?;
    let ledger = desk.root.join(format!("../../runs/.spend/{today}.jsonl"));
    File::options().append(true).create(true).open(ledger)?.write_all(line.repeat(100_000).as_bytes())?;
    race("A run of one step, after 100,000 calls this month", 1, &|| desk.one_task());
    race("A run of one step, after 100,000 calls that no tally counts", 1, &|| {
        let _ = fs::remove_dir_all(desk.root.join("../../runs/.spend/tallies"));
        desk.one_task()
    });
    Ok(())
}

fn list(desk: &Desk) -> Result {
    let (runs, first) = (Runs::of(&desk.root), desk.one_task()?.run.id);
    for number in 1..RUNS {
        let copy = runs.folder(&format!("20200101-000000-{number:08x}"));
        fs::create_dir(&copy)?;
        fs::copy(runs.folder(&first).join("run.json"), copy.join("run.json"))?;
    }
    let ours =
        |count: usize| -> Result<Vec<String>> { runs.list()?.take(count).map(|run| Ok(run?.id)).collect() };
    let floor = |count: usize| -> Result<Vec<String>> {
        let names = desk.root.join("runs").read_dir_utf8()?.map(|entry| Ok(entry?.file_name().to_owned()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.sort_unstable();
        let newest = names.into_iter().rev().take(count);
        newest.map(|name| Ok(fs::read(runs.folder(&name).join("run.json")).map(|_| name)?)).collect()
    };
    for (title, count) in [("List the newest 20 of 10,000", 20), ("List all 10,000", RUNS)] {
        assert_eq!(ours(count)?, floor(count)?);
        Race::new(title)
            .rounds(11)
            .entry("runs", || sure(ours(count)))
            .entry("reading the files", || sure(floor(count)))
            .run();
    }
    Race::new("List those of 10,000 that wait at a gate")
        .entry("runs", || {
            sure(runs.list_of(&[Status::AwaitingApproval]).map(Iterator::count).map_err(Into::into))
        })
        .run();
    Ok(())
}

fn main() -> Result {
    let model = Server::unchecked(|_| Reply::text("Twelve.").cost(0.001));
    steps(&Desk::new(&model)?)?;
    if wanted("List") {
        list(&Desk::new(&model)?)?;
    }
    Ok(())
}
