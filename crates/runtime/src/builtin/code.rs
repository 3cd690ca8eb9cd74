//! Running a shell line.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use bailiwick_capsule::BoxError;
use bailiwick_policy::{Anchors, Layer, Policy, Request};
use bailiwick_sandbox::{Command, Sandbox, Stdio};
use serde::Deserialize;
use serde_json::json;

use super::process::{Place, spawn, system_program};
use super::{Builtin, PAGE};

const USUAL_SECONDS: f64 = 120.0;
const MOST_SECONDS: u64 = 1800;
/// The capsule cuts a longer message, and the end of a failure's output matters most.
const LONGEST_FAILURE: usize = 15 << 10;

#[derive(Deserialize)]
struct Input {
    command: String,
    timeout: Option<f64>,
}

pub(super) fn run() -> Builtin {
    let description = "Run a shell line in the working folder, and get its output. Each call starts afresh: only \
        files in your writable folders last, not `cd`, variables, `/tmp` or background jobs.";
    let properties = json!({
        "command": { "type": "string" },
        "timeout": { "type": "number", "maximum": MOST_SECONDS, "description": "Seconds; 120 by default" },
    });
    let Builtin { tool, run } = Builtin::new("code.run", description, (&["command"], properties), shell);
    Builtin { tool: tool.with_timeout(Duration::from_secs(MOST_SECONDS + 10)), run }
}

fn shell(place: &Place<'_>, Input { command, timeout }: Input) -> Result<String, BoxError> {
    let seconds = timeout.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_SECONDS);
    let deadline = Instant::now().checked_add(Duration::try_from_secs_f64(seconds)?);
    let shell = system_program("bash").or_else(|| system_program("sh")).ok_or("this machine has no shell")?;
    // One pipe keeps output and errors in their order.
    let (mut output, writer) = io::pipe()?;
    let command = Command::new(shell).args(["-c", &command]).as_tool().stdin(Stdio::Null);
    let command = command.stdout(Stdio::Fd(writer.try_clone()?.into())).stderr(Stdio::Fd(writer.into()));
    let child = approved_as_a_whole(place.sandbox).spawn(command)?;

    let mut ends = Ends::default();
    let exit = std::thread::scope(|scope| {
        spawn(scope, || io::copy(&mut output, &mut ends)).map(|_| place.watch(&child, deadline))
    })?;
    match exit {
        Some(exit) if exit.success() => Ok(ends.text(PAGE)),
        Some(exit) => Err(format!("the command {exit}\n{}", ends.text(LONGEST_FAILURE)).into()),
        None => {
            Err(format!("the command was stopped after {seconds} s\n{}", ends.text(LONGEST_FAILURE)).into())
        }
    }
}

/// `bash: ask` asks about this tool and about every program. The person has seen the whole line by now, and is
/// asked about a program in it only where another layer escalates that too.
fn approved_as_a_whole(sandbox: &Sandbox) -> Sandbox {
    let Some(others) = without_ask(sandbox.policy()) else { return sandbox.clone() };
    sandbox.clone().presuming(move |request| match request {
        Request::Argv(words) => {
            others.descendant(words).is_allowed()
                && others.start(words).is_none_or(|verdict| verdict.is_allowed())
        }
        _ => false,
    })
}

fn without_ask(policy: &Policy) -> Option<Policy> {
    let is_ask = |Layer { document, .. }: &Layer| {
        document.proc.as_ref().is_some_and(|block| block.escalate.0 == ["*"])
            && document
                .tools
                .as_ref()
                .is_some_and(|block| block.escalate.0.iter().any(|rule| rule == "code.*"))
    };
    policy.layers().skip(1).find(|layer| is_ask(layer))?;
    let anchors = Anchors::new(policy.root()).with_optional_home(policy.home());
    let mut layers = policy.layers().cloned();
    let base = Policy::new(layers.next()?, &anchors).ok()?;
    layers.filter(|layer| !is_ask(layer)).try_fold(base, |policy, layer| policy.narrow(layer)).ok()
}

/// The start and the end of an output of any length.
#[derive(Default)]
struct Ends {
    start: Vec<u8>,
    end: VecDeque<u8>,
    total: usize,
}

impl Write for Ends {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.total += bytes.len();
        self.start.extend(bytes.iter().take(PAGE - self.start.len()));
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(PAGE));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Ends {
    fn text(mut self, most: usize) -> String {
        if self.total > most {
            self.start.truncate(most / 3);
            let kept = most - self.start.len();
            self.start.extend(format!("\n[{} bytes are left out here]\n", self.total - most).bytes());
            self.start.extend(self.end.range(self.end.len() - kept..));
        }
        String::from_utf8_lossy(&self.start).trim_end().to_owned()
    }
}
