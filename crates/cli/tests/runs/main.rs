//! `run`, `runs`, `approve` and the triggers of `serve`, as real processes against the scripted model server.

#![cfg(test)]

mod commands;
mod example;
mod mail;
mod serving;

use std::process::{Child, Command, Stdio};

use scripted_model::{Reply, Request, Server};
use serde_json::Value;
use test_support::{Ran, Scratch, comes_true};

/// A home with the account `acme` in it.
struct Home {
    folder: Scratch,
    model: Server,
    variables: Vec<(&'static str, String)>,
}

/// A command that is killed when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl std::ops::Deref for Home {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.folder
    }
}

impl Home {
    /// `respond` gets the instruction, which is the first line of a step's message.
    fn new(respond: impl Fn(&str, &Request) -> Reply + Send + Sync + 'static) -> Self {
        let model = Server::new(move |request| respond(&instruction(request), request));
        Self { folder: Scratch::default(), model, variables: Vec::new() }
    }

    /// With the workspace `acme/workspaces/desk` and its agent `a`. The model says back what follows `say `.
    fn echoing() -> Self {
        Self::new(|instruction, _| echo(instruction)).with_desk("desk")
    }

    fn with_desk(self, name: &str) -> Self {
        self.write("acme/AGENTS.md", "");
        self.write(format!("acme/workspaces/{name}/AGENTS.md"), "");
        self.write(format!("acme/workspaces/{name}/agents/a/agent.md"), "You are A.");
        self
    }

    fn flow(&self, name: &str, text: &str) {
        self.write(format!("{DESK}/flows/{name}.md"), text);
    }

    fn command(&self, folder: &str, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bailiwick"));
        command.args(words).current_dir(self.path(folder)).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", self.root()).envs(self.variables.clone());
        command.env("BAILIWICK_BASE_URL", self.model.url()).env("BAILIWICK_MODEL", "m");
        command
    }

    fn run(&self, folder: &str, words: &[&str]) -> Ran {
        Ran::of(&mut self.command(folder, words))
    }

    #[track_caller]
    fn json(&self, folder: &str, words: &[&str]) -> Value {
        self.run(folder, &[&["--json"], words].concat()).ends(0, "").json()
    }

    fn spawn(&self, folder: &str, words: &[&str]) -> Running {
        Running(self.command(folder, words).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Each run as `name status`, oldest first.
    fn runs(&self, folder: &str) -> Vec<String> {
        let name = |run: &Value| text(run["target"].as_object().unwrap().values().next().unwrap()).to_owned();
        let listed = self.json(folder, &["runs", "--all"]);
        listed
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|run| format!("{} {}", name(run), text(&run["status"])))
            .collect()
    }

    fn newest(&self, folder: &str) -> String {
        text(&self.json(folder, &["runs"])[0]["id"]).to_owned()
    }

    #[track_caller]
    fn await_runs(&self, folder: &str, expected: &[&str]) {
        assert!(comes_true(|| self.runs(folder) == expected), "{:?}", self.json(folder, &["runs"]));
    }

    fn asked(&self) -> Vec<String> {
        self.model.requests().iter().map(instruction).collect()
    }
}

const DESK: &str = "acme/workspaces/desk";

fn instruction(request: &Request) -> String {
    request.prompt().lines().next().unwrap_or_default().to_owned()
}

fn echo(instruction: &str) -> Reply {
    instruction
        .strip_prefix("say ")
        .map_or_else(|| Reply::error(400, "no such model"), |text| Reply::text(text).cost(0.125))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
