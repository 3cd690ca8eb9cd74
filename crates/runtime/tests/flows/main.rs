//! Flows, budgets and notifications, against the scripted model server and the real sandbox.

#![cfg(test)]

mod budgets;
mod evals;
mod gates;
mod notifications;
mod outages;
mod outputs;
mod records;
mod steps;

use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_runtime::Cancel;
use bailiwick_runtime::engine::{Choice, Provider};
use bailiwick_runtime::flow::{Job, Options, Runner, Target};
use bailiwick_runtime::runs::Detail;
use camino::Utf8PathBuf;
use scripted_model::{Reply, Request, Server};
use test_support::Scratch;

/// The workspace `desk` of an account, with the agents `a` and `b`, which have no tools.
struct Desk {
    scratch: Scratch,
    root: Utf8PathBuf,
    model: Server,
    options: Options,
}

impl Desk {
    /// `respond` gets the instruction, which is the first line of a step's message.
    fn new(respond: impl Fn(&str, &Request) -> Reply + Send + Sync + 'static) -> Self {
        let scratch = Scratch::default().beneath("acme/workspaces/desk");
        let key = scratch.root().ancestors().nth(3).unwrap().join("key");
        let model = Server::new(move |request| respond(&instruction(request), request));
        let mut options = Options::default();
        options.agent.engine = Choice::provider(Provider::at(model.url()).model("m").tier("fast", "quick"));
        options.agent.tools.variables =
            [("PATH".into(), "/usr/bin:/bin".into()), ("BAILIWICK_KEY_FILE".into(), key.into())].into();
        let desk = Self { root: scratch.root().to_owned(), scratch, model, options };
        desk.with("../../AGENTS.md", "")
            .with("AGENTS.md", "")
            .with("agents/a/agent.md", "You are A.")
            .with("agents/b/agent.md", "You are B.")
    }

    /// Its model says back what follows `say ` in an instruction, with `|` for a line end, and fails otherwise.
    fn echoing() -> Self {
        Self::new(|instruction, _| echo(instruction))
    }

    fn with(self, path: &str, text: &str) -> Self {
        self.write(path, text);
        self
    }

    fn write(&self, path: &str, text: &str) {
        self.scratch.write(self.root.join(path), text);
    }

    fn workspace(&self) -> Workspace {
        Workspace::open(&Surroundings::new(&self.root)).unwrap()
    }

    fn runner(&self) -> Runner {
        Runner::new(self.workspace(), self.options.clone())
    }

    fn store_secret(&self, name: &str, value: &str) {
        let store = self
            .workspace()
            .secret_store(bailiwick_host::secrets::Owner::Workspace, &self.options.agent.tools.variables);
        store.unwrap().set(name, value).unwrap();
    }

    /// Runs `text` as the flow `main`.
    fn flow(&self, text: &str) -> Detail {
        self.write("flows/main.md", text);
        work(self.runner().start(Target::Flow("main".into()), "").unwrap())
    }

    /// The instruction of each request so far.
    fn asked(&self) -> Vec<String> {
        self.model.requests().iter().map(instruction).collect()
    }

    /// The last message whose instruction is `wanted`.
    fn message(&self, wanted: &str) -> String {
        self.model.requests().iter().rfind(|request| instruction(request) == wanted).unwrap().prompt()
    }
}

fn instruction(request: &Request) -> String {
    request.prompt().lines().next().unwrap_or_default().to_owned()
}

fn echo(instruction: &str) -> Reply {
    instruction
        .strip_prefix("say ")
        .map_or_else(|| Reply::error(400, "no such model"), |text| Reply::text(text.replace('|', "\n")))
}

fn work(job: Job) -> Detail {
    job.work(&Cancel::new(), &|_| ()).unwrap()
}

/// Each step as `key status`, in order of key.
fn statuses(detail: &Detail) -> Vec<String> {
    let mut steps: Vec<_> = detail.steps.iter().map(|step| format!("{} {}", step.key, step.status)).collect();
    steps.sort();
    steps
}

#[track_caller]
fn assert_completed(detail: &Detail) {
    assert_eq!((detail.run.status.as_str(), &detail.run.error), ("completed", &None));
}

#[track_caller]
fn assert_failed(detail: &Detail, why: &str) {
    let error = detail.run.error.clone().unwrap_or_default();
    assert!(detail.run.status.is_failure() && error.contains(why), "{}: {error}", detail.run.status);
}
