//! Turns through the library, on a stored thread, for an agent with all the built-in tools on offer.

use std::time::Duration;

use bailiwick_host::workspace::Surroundings;
use bailiwick_runtime::builtin::{self, Group};
use bailiwick_runtime::engine::{ApiFormat, Choice, Reply, ToolCall};
use bailiwick_runtime::thread::{Message, ToolResult};
use bailiwick_runtime::workspace::{Options, WorkspaceAgent};
use bailiwick_runtime::{Cancel, Task, Thread, Threads};
use bench_harness::{Race, time, wanted};
use serde::de::IgnoredAny;
use serde_json::json;
use test_support::Scratch;

use crate::model::{ANSWER, Model, PROMPT};

const FORMATS: [ApiFormat; 2] = [ApiFormat::OpenAi, ApiFormat::Anthropic];

struct Desk {
    agent: WorkspaceAgent,
    threads: Threads,
    _folder: Scratch,
}

impl Desk {
    fn new(engine: Choice) -> Self {
        let agent = "---\ntools: write, code, web\n---\nYou keep the stock of a bakery.";
        let folder =
            Scratch::new(&[("agents/clerk/agent.md", agent), ("state/stock.md", &"rye 12\n".repeat(200))]);
        let mut options = Options { engine, ..Options::default() };
        options.tools.variables.insert("PATH".into(), "/usr/bin:/bin".into());
        let agent = WorkspaceAgent::open(&Surroundings::new(folder.root()), "clerk", &options).unwrap();
        Self { agent, threads: Threads::new(folder.root().join("runs/threads")), _folder: folder }
    }

    /// Opening the thread, the request, the streamed reply, and both lines of the log.
    fn turn(&self, thread: &str) {
        let mut thread = self.threads.open(thread, &Cancel::new()).unwrap();
        assert_eq!(self.agent.run(&mut thread, Task::new(PROMPT)).unwrap().text, ANSWER);
    }
}

pub(crate) fn one() {
    for format in FORMATS {
        let (model, mut number) = (Model::new(), 0);
        let desk = Desk::new(model.choice(format));
        desk.turn("first");
        let (mut bare, request) = (model.connect(), model.last_request());
        Race::new(format!("A turn on a new thread, {format:?}"))
            .entry("Bailiwick", || {
                number += 1;
                desk.turn(&number.to_string());
            })
            .entry("bare", || bare.exchange(&request))
            .run();
    }
}

/// Each turn is followed by the bare exchange of the very bytes that it sent.
pub(crate) fn long_threads() {
    for (format, window) in FORMATS.into_iter().flat_map(|format| [(format, Some(8192)), (format, None)]) {
        let fitted = if window.is_some() { "fitted to 8,192 tokens" } else { "sent whole" };
        let title = format!("A long thread, {format:?}, {fitted}");
        if !wanted(&title) {
            continue;
        }
        let model = Model::new();
        let provider =
            window.into_iter().fold(model.provider(format), |own, tokens| own.context_window(tokens));
        let (desk, mut bare) = (Desk::new(Choice::provider(provider)), model.connect());
        let turn = |_| {
            let (whole, request) = (time(|| desk.turn("long")), model.last_request());
            (whole.saturating_sub(time(|| bare.exchange(&request))), request.len())
        };
        let turns: Vec<_> = (0..1000).map(turn).collect();
        let cells = [1..=50, 76..=125, 476..=525, 951..=1000].map(|span| {
            let mut sample: Vec<(Duration, usize)> =
                turns.get(span.start() - 1..*span.end()).unwrap().to_vec();
            sample.sort();
            let bytes = sample.iter().map(|(_, bytes)| bytes).sum::<usize>() / sample.len();
            format!(
                "turns {span:?}: +{} µs, {} KB",
                sample.get(sample.len() / 2).unwrap().0.as_micros(),
                bytes / 1000
            )
        });
        println!("| {title} | {} |", cells.join(" | "));
    }
}

/// What an agent that works on code has in its thread: each task reads two files of 4 KB.
fn work(thread: &mut Thread, tasks: usize) {
    let line = "    let loaves = stock.get(\"rye\").copied().unwrap_or_default();\n";
    for task in 0..tasks {
        thread.append(Message::user(PROMPT)).unwrap();
        for file in 0..2 {
            let (id, name) = (format!("call_{task}_{file}"), "read.file".to_owned());
            let call =
                ToolCall { id: id.clone(), name: name.clone(), input: json!({ "path": "src/stock.rs" }) };
            thread.append(Message::Assistant(Reply { calls: vec![call], ..Reply::default() })).unwrap();
            thread
                .append(Message::Tool(ToolResult { id, name, content: line.repeat(64), failed: false }))
                .unwrap();
        }
        thread.append(Message::Assistant(Reply { content: ANSWER.to_owned(), ..Reply::default() })).unwrap();
    }
}

pub(crate) fn working_threads() {
    for (format, tasks) in FORMATS.into_iter().flat_map(|format| [(format, 10), (format, 30), (format, 100)])
    {
        let title = format!("A turn after {tasks} tasks with tools, {format:?}");
        if !wanted(&title) {
            continue;
        }
        let model = Model::new();
        let (desk, mut number) = (Desk::new(model.choice(format)), 0);
        let mut turn = || {
            number += 1;
            work(&mut desk.threads.open(&number.to_string(), &Cancel::new()).unwrap(), tasks);
            desk.turn(&number.to_string());
            time(|| desk.turn(&number.to_string()))
        };
        turn();
        let (mut bare, request) = (model.connect(), model.last_request());
        Race::new(format!("{title}, {} KB", request.len() / 1000))
            .rounds(7)
            .self_timed("Bailiwick", turn)
            .entry("bare", || bare.exchange(&request))
            .run();
    }
}

/// As a new process does. The floor parses each line and keeps nothing.
pub(crate) fn opening() {
    for tasks in [100, 1000, 10_000] {
        let title = format!("Opening a thread of {tasks} tasks");
        if !wanted(&title) {
            continue;
        }
        let folder = Scratch::new(&[]);
        let open = || Threads::new(folder.root()).open("long", &Cancel::new()).unwrap();
        work(&mut open(), tasks);
        let file = Threads::new(folder.root()).file("long");
        Race::new(format!("{title}, {} KB", file.metadata().unwrap().len() / 1000))
            .rounds(7)
            .entry("Bailiwick", || assert_eq!(open().messages().len(), 6 * tasks))
            .entry("parsing alone", || assert!(std::fs::read_to_string(&file).unwrap().lines().all(is_json)))
            .run();
    }
}

fn is_json(line: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(line).is_ok()
}

pub(crate) fn built_in_tools() {
    let desk = Desk::new(Model::new().choice(ApiFormat::OpenAi));
    let capsule =
        builtin::with_groups(desk.agent.tools(), &[Group::Read, Group::Write, Group::Code]).unwrap();
    let calls = [
        ("read.file", json!({ "path": "workspace/state/stock.md" })),
        (
            "write.edit",
            json!({ "path": "workspace/state/stock.md", "old": "rye", "new": "rye", "all": true }),
        ),
        ("code.run", json!({ "command": "wc -l workspace/state/stock.md" })),
    ];
    for (tool, input) in calls {
        Race::new(format!("A call of {tool}"))
            .entry("Bailiwick", || assert!(capsule.call(tool, &input).unwrap().to_string().contains("200")))
            .run();
    }
}
