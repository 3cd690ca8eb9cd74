use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use bailiwick_capsule::{Capsule, Guest, InProcess, Kit, Tool};
use bailiwick_host::workspace::Surroundings;
use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_runtime::engine::{ApiFormat, Choice, HttpEngine, Provider};
use bailiwick_runtime::workspace::{Error, Options, WorkspaceAgent};
use bailiwick_runtime::{Agent, Entry, Outcome, Task, Thread};
use scripted_model::{Reply, Server};
use serde_json::{Value, json};
use test_support::Scratch;

pub(crate) const KEY: &str = "sk-test-0123456789";

/// Runs a test in both wire formats, side by side.
pub(crate) fn in_both(test: impl Fn(ApiFormat) + Sync) {
    std::thread::scope(|scope| {
        for format in [ApiFormat::OpenAi, ApiFormat::Anthropic] {
            let (thread, test) = (std::thread::Builder::new().name(format!("{format:?}")), &test);
            thread.spawn_scoped(scope, move || test(format)).unwrap();
        }
    });
}

pub(crate) fn provider(server: &Server, format: ApiFormat) -> Provider {
    Provider::at(server.url()).format(format).token(KEY).model("small")
}

pub(crate) fn agent(provider: Provider) -> Agent {
    Agent::new(Arc::new(HttpEngine::new(provider).unwrap())).system("Be brief.")
}

pub(crate) fn layer(rules: Value) -> Layer {
    Layer::new("the request", serde_json::from_value(rules).unwrap())
}

/// Tools of the host's own, which note each call that reaches them.
pub(crate) struct Till {
    pub(crate) capsule: Capsule,
    sales: Arc<Mutex<Vec<String>>>,
}

impl Till {
    pub(crate) fn new() -> Self {
        let (sales, pair) = (Arc::<Mutex<Vec<String>>>::default(), Arc::new(Barrier::new(2)));
        let noted = sales.clone();
        let guest = Guest::new()
            .tool("till.sell", move |input: Value, _| {
                let mut sales = noted.lock().unwrap();
                sales.push(input["item"].as_str().unwrap().to_owned());
                Ok(json!({ "sold": sales.len() }))
            })
            .tool("till.meet", move |input: Value, _| Ok((pair.wait(), input["name"].clone()).1))
            .tool("till.print", |input: Value, _| {
                Ok(format!("top{}end", "é".repeat(input["size"].as_u64().unwrap() as usize / 2)))
            })
            .tool("till.hang", |_: Value, call| call.sleep(Duration::from_secs(600)));
        let item =
            json!({ "type": "object", "properties": { "item": { "type": "string" } }, "required": ["item"] });
        let others = ["till.meet", "till.print", "till.hang"].map(|name| Tool::new(name, json!({})));
        let kit = Kit::new(
            InProcess::new(move |_| Ok(guest.clone())),
            others.into_iter().chain([Tool::new("till.sell", item)]),
        );
        let policy = Policy::new(layer(json!({})), &Anchors::new("/srv")).unwrap();
        Self { capsule: Capsule::builder(policy).kit(kit).build().unwrap(), sales }
    }

    pub(crate) fn agent(&self, server: &Server, format: ApiFormat) -> Agent {
        agent(provider(server, format)).tools(self.capsule.clone())
    }

    pub(crate) fn sales(&self) -> Vec<String> {
        self.sales.lock().unwrap().clone()
    }
}

pub(crate) fn sell(item: &str) -> Reply {
    Reply::call("till.sell", json!({ "item": item }))
}

/// Each result as the model is told it.
pub(crate) fn results(outcome: &Outcome) -> Vec<String> {
    let told = |entry: &Entry| match entry {
        Entry::ToolResult(result) => {
            Some(format!("{}{}", if result.failed { "Error: " } else { "" }, result.content))
        }
        _ => None,
    };
    outcome.entries.iter().filter_map(told).collect()
}

pub(crate) struct Folder(Scratch);

impl std::ops::Deref for Folder {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Folder {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self(Scratch::new(files))
    }

    pub(crate) fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.root().join(name)).ok()
    }

    pub(crate) fn open(&self, name: &str, options: &Options) -> Result<WorkspaceAgent, Error> {
        WorkspaceAgent::open(&Surroundings::new(self.root()), name, options)
    }

    /// What the agent `clerk` is told when its model makes these calls, one a turn.
    pub(crate) fn calls(&self, calls: &[(&str, Value)]) -> Vec<String> {
        self.calls_with(calls, options(&[]), Task::new("Work."))
    }

    pub(crate) fn calls_with(
        &self,
        calls: &[(&str, Value)],
        options: Options,
        task: Task<'_>,
    ) -> Vec<String> {
        let replies = calls.iter().map(|(tool, input)| Reply::call(tool, input.clone()));
        let server = Server::scripted(replies.chain([Reply::text("Done.")]));
        let clerk = self.open("clerk", &on(&server, options)).unwrap();
        results(&clerk.run(&mut Thread::in_memory(), task).unwrap())
    }
}

/// A host with these variables, and with no JavaScript runtime on its `PATH`.
pub(crate) fn options(variables: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    let variables = [("PATH", "/usr/bin:/bin")].iter().chain(variables);
    options.tools.variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
    options
}

pub(crate) fn on(server: &Server, options: Options) -> Options {
    Options { engine: Choice::provider(provider(server, ApiFormat::OpenAi)), ..options }
}

#[track_caller]
pub(crate) fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in: {text}");
}
