use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bailiwick_capsule::{Builder, Capsule, Event, Guest, Kit, Sandboxed, Stream, Tool};
use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_sandbox::Sandbox;
use serde_json::{Value, json};
use test_support::Scratch;

const TOOLS: &str =
    "echo typed sleep read write count tally edition print say panic exit spin bloat ask nested";

#[test]
#[ignore = "the other tests start this one as their guest"]
#[expect(clippy::exit, reason = "one tool crashes")]
fn guest() {
    static TALLY: AtomicU64 = AtomicU64::new(0);
    let served = Guest::new()
        .tool("echo", |input: Value, _| Ok(input))
        .tool("typed", |input: Value, _| Ok(input))
        .tool("sleep", |millis: u64, call| {
            call.sleep(Duration::from_millis(millis)).map(|()| std::env::var("EDITION").ok())
        })
        .tool("read", |path: String, _| Ok(std::fs::read_to_string(path)?))
        .tool("write", |path: String, _| Ok(std::fs::write(path, "x")?))
        .stream("count", |last: u64, call| {
            (1..=last)
                .try_for_each(|number| call.send(number).map(|()| TALLY.store(number, Ordering::SeqCst)))
        })
        .tool("tally", |(), _| Ok(TALLY.load(Ordering::SeqCst)))
        .tool("edition", |(), _| Ok(std::env::var("EDITION")?))
        .tool("print", |(text, times): (String, usize), _| {
            (0..times).for_each(|_| println!("{text}"));
            Ok(())
        })
        .tool("say", |text: String, call| call.print(Stream::Stdout, &text).and(Err::<(), _>(text.into())))
        .tool("panic", |(), _| -> Result<(), _> { panic!("out of cheese") })
        .tool("exit", |(), _| -> Result<(), _> {
            eprintln!("last words");
            std::process::exit(3)
        })
        .tool("spin", |(), _| -> Result<(), _> {
            loop {
                std::thread::sleep(Duration::from_millis(5));
            }
        })
        .tool("bloat", |(), _| {
            Ok(std::iter::repeat_with(|| vec![1_u8; 16 << 20]).take(1000).collect::<Vec<_>>().len())
        })
        .tool("ask", |(method, input): (String, Value), call| call.ask(&method, input))
        .tool("nested", |(tool, input): (String, Value), call| call.call(&tool, input))
        .serve();
    std::process::exit(served.is_err().into());
}

pub(crate) fn layer(document: Value) -> Layer {
    Layer::new("test", serde_json::from_value(document).unwrap())
}

pub(crate) struct Project {
    pub(crate) folder: Scratch,
    pub(crate) policy: Policy,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Project {
    pub(crate) fn new(policy: Value) -> Self {
        let folder = Scratch::new(&[("note", "hello")]);
        let policy = Policy::new(layer(policy), &Anchors::new(folder.root())).unwrap();
        Self { folder, policy, events: Arc::default() }
    }

    pub(crate) fn kit(&self, edition: &str) -> Kit {
        let sandbox = Sandbox::new(self.policy.clone()).env("EDITION", edition);
        let launcher = Sandboxed::new(sandbox, std::env::current_exe().unwrap());
        let typed =
            json!({ "type": "object", "properties": { "n": { "type": "number" } }, "required": ["n"] });
        let tool = |name| Tool::new(name, if name == "typed" { typed.clone() } else { json!({}) });
        Kit::new(
            launcher.args(["--exact", "fixture::guest", "--ignored", "--nocapture"]),
            TOOLS.split(' ').map(tool),
        )
    }

    pub(crate) fn builder(&self) -> Builder {
        let events = self.events.clone();
        let record = move |event: &Event| events.lock().unwrap().push(event.clone());
        Capsule::builder(self.policy.clone()).kit(self.kit("first")).on_event(record)
    }

    pub(crate) fn capsule(&self) -> Capsule {
        self.builder().build().unwrap()
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        self.events.lock().unwrap().clone()
    }

    /// How many guests have started, and how many have ended.
    pub(crate) fn guests(&self) -> (usize, usize) {
        let count = |test: fn(&&Event) -> bool| self.events().iter().filter(test).count();
        (
            count(|event| matches!(event, Event::GuestStarted { .. })),
            count(|event| matches!(event, Event::GuestEnded { .. })),
        )
    }
}
