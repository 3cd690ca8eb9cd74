//! A project, a model that does as it is told, and a running `serve`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal};
use scripted_model::{Reply, Request, Server};
use serde_json::Value;
use test_support::{Ran, Scratch, eventually, packages};

use crate::place::{Place, Terminal};

pub(crate) const RUNTIMES: [&str; 2] = ["bun", "node"];
pub(crate) const KEY: &str = "sk-the-models-own-key";

/// A prompt `call TOOL JSON` makes it call that tool and repeat the result, and `stall` makes it fall silent.
fn obey(request: &Request) -> Reply {
    let (prompt, results) = (request.prompt(), request.results());
    match prompt.strip_prefix("call ").and_then(|call| call.split_once(' ')) {
        _ if !results.is_empty() => Reply::text(results.concat()),
        Some((tool, input)) => Reply::call(tool, serde_json::from_str(input).unwrap()),
        None if prompt == "stall" => Reply::text("wait").stall(),
        None => Reply::text(format!("heard: {prompt}")),
    }
}

pub(crate) struct Project {
    pub(crate) place: Place,
    pub(crate) model: Server,
    runtime: &'static str,
}

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.place
    }
}

impl Project {
    /// With Vue installed, and the argument of its `defineAgent`.
    pub(crate) fn new(runtime: &'static str, config: &str) -> Self {
        let project =
            Self::bare(runtime).with("axon.config.ts", &format!("export default defineAgent({config})"));
        project.link("node_modules", packages());
        project
    }

    pub(crate) fn bare(runtime: &'static str) -> Self {
        Self { place: Place::new(), model: Server::new(obey), runtime }
    }

    pub(crate) fn with(self, name: &str, text: &str) -> Self {
        self.write(name, text);
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.place.path(name)).unwrap_or_default()
    }

    /// Bun is used where it is on `PATH`.
    fn prelude(&self) -> String {
        let bun = packages().join(".bin");
        let path = if self.runtime == "bun" { format!("{bun}:$PATH") } else { "$PATH".to_owned() };
        format!(
            "export PATH={path} BAILIWICK_BASE_URL={} BAILIWICK_MODEL=test BAILIWICK_API_KEY={KEY};",
            self.model.url()
        )
    }

    pub(crate) fn sh(&self, script: &str) -> Ran {
        self.place.sh(&(self.prelude() + script))
    }

    pub(crate) fn on_terminal(&self, script: &str) -> Terminal {
        self.place.on_terminal(&(self.prelude() + script))
    }

    pub(crate) fn serve(&self) -> Serving<'_> {
        self.serve_with("")
    }

    pub(crate) fn serve_with(&self, variables: &str) -> Serving<'_> {
        let mut command = self
            .place
            .command(&[], &format!("{} exec env {variables} bailiwick serve --port 0", self.prelude()));
        let log = File::create(self.place.path("../serve.log")).unwrap();
        let mut serving = Serving {
            project: self,
            child: command.stdout(Stdio::piped()).stderr(log).spawn().unwrap(),
            url: String::new(),
        };
        let line = BufReader::new(serving.child.stdout.take().unwrap()).lines().next();
        serving.url = line.unwrap().unwrap().replace("listening on ", "");
        serving
    }
}

pub(crate) struct Serving<'a> {
    project: &'a Project,
    child: Child,
    pub(crate) url: String,
}

impl Serving<'_> {
    /// The status and the body. `request` is a path, and then curl's options.
    pub(crate) fn curl(&self, request: &str) -> (u16, String) {
        let output = self
            .project
            .sh(&format!("curl -sS --max-time 60 -w '%{{http_code}}' {}{request}", self.url))
            .ok();
        let (body, status) = output.split_at(output.len() - 3);
        (status.parse().unwrap(), body.to_owned())
    }

    #[track_caller]
    pub(crate) fn ok(&self, request: &str) -> String {
        let (status, body) = self.curl(request);
        assert_eq!(status, 200, "{body}\n{}", self.log());
        body
    }

    pub(crate) fn log(&self) -> String {
        self.project.read("../serve.log")
    }

    #[track_caller]
    pub(crate) fn logs(&self, text: &str) {
        eventually(|| self.log().contains(text));
    }

    /// For a server whose work would take its whole time to stop.
    pub(crate) fn kill(mut self) {
        self.child.kill().unwrap();
    }

    /// Sends SIGTERM, and gives the status.
    pub(crate) fn stop(&mut self) -> Option<i32> {
        if self.child.try_wait().unwrap().is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        }
        self.child.wait().unwrap().code()
    }
}

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
        self.stop();
    }
}

pub(crate) fn json(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}

/// The text of a stream of entries, as server-sent events.
pub(crate) fn text_of_events(body: &str) -> String {
    let entries = body.lines().filter_map(|line| line.strip_prefix("data: ")).map(json);
    entries
        .filter(|entry| entry["type"] == "text")
        .map(|entry| entry["content"].as_str().unwrap().to_owned())
        .collect()
}
