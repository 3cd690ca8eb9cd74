//! `run`: its options, and the printing of the work as it goes.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;

use bailiwick_host::tools::{Severity, text_of};
use bailiwick_runtime::dispatch::{self, Errand, Finished, Kind, Order, Work};
use bailiwick_runtime::project::{Arguments, Error, Project, Sink};
use bailiwick_runtime::{Cancel, Entry};
use camino::Utf8PathBuf;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Host, conversation, interruption, picker};
use crate::confine::console::lines;
use crate::confine::console::prompt::approvals;
use crate::context::{Context, Failure, Outcome, note};

/// What a shell gives for a command that Ctrl-C ended.
pub(crate) const INTERRUPTED: u8 = 130;

#[derive(Debug, clap::Args)]
pub(crate) struct Run {
    /// A script (review, workspace:scout), a flow or an agent [default: choose from a list]
    name: Option<String>,
    /// A script's arguments, or a task; with none, a project's agent converses. Put one that is also an option of ours after `--`
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// Give a script an argument, as JSON or as plain text, or an agent's manifest an input; repeatable
    #[arg(short, long = "input", value_name = "NAME=VALUE")]
    inputs: Vec<String>,
    /// What NAME is, where it could be several things
    #[arg(long, value_parser = PossibleValuesParser::new(Kind::ALL.map(Kind::as_str)).try_map(|name| name.parse::<Kind>()))]
    kind: Option<Kind>,
    /// Go on with this thread of the project's agent
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Put this file in the uploads/ of an agent's image; repeatable
    #[arg(long = "upload", value_name = "FILE")]
    uploads: Vec<Utf8PathBuf>,
    /// Build an agent's image in this folder [default: in the run's folder]
    #[arg(long, value_name = "DIR")]
    into: Option<Utf8PathBuf>,
    #[command(flatten)]
    host: Host,
}

impl Run {
    pub(super) fn start(self, context: &Context) -> Outcome {
        let settings = self.host.settings(context, approvals(None))?;
        let mut order = match self.name {
            Some(name) => Order::new(name, self.words),
            None => {
                let mut targets = dispatch::targets(settings.clone()).map_err(refusal)?;
                targets.retain(|target| self.kind.is_none_or(|kind| kind == target.kind));
                let Some(order) = picker::order(targets)? else { return Ok(INTERRUPTED.into()) };
                order
            }
        };
        (order.kind, order.thread) = (order.kind.or(self.kind), self.thread);
        order.inputs = crate::workspace::pairs(&self.inputs)?;
        order.uploads = self.uploads.iter().map(|file| context.path(file)).collect();
        order.into = self.into.map(|folder| context.path(folder));
        order.stdin = Some(io::stdin().as_fd().try_clone_to_owned()?);

        match Work::find(settings, order).map_err(refusal)? {
            Work::Errand(project, errand) => {
                show_faults(&project);
                let cancel = interruption()?;
                attend(errand, &cancel, context, |errand, sink| {
                    errand.perform_and_close(&project, &cancel, sink)
                })
            }
            Work::Conversation(talk) if io::stdin().is_terminal() && !context.json => {
                show_faults(talk.project());
                conversation::hold(&talk, context)
            }
            Work::Conversation(_) => Err(refusal(dispatch::Error::NoTask)),
            Work::Run(job) => crate::runs::start(*job, context),
        }
    }
}

/// Prints an errand's text as it comes, and then its result. A script is passed what is typed meanwhile.
pub(super) fn attend(
    errand: Errand,
    cancel: &Cancel,
    context: &Context,
    perform: impl FnOnce(Errand, Option<Sink>) -> Result<Finished, Error>,
) -> Outcome {
    let unread = Cancel::new();
    let sink = (!context.json).then(|| printer(&unread, cancel));
    let finished = match errand {
        Errand::Script(name, arguments) => lines::relay(|typed| {
            perform(Errand::Script(name, typed.into_iter().fold(arguments, Arguments::with_stdin)), sink)
        })?,
        errand => perform(errand, sink),
    };
    if unread.is_cancelled() {
        return Ok(ExitCode::SUCCESS);
    }
    let finished = finished.map_err(failure)?;
    let rest = match &finished {
        Finished::Script(output) if output.value.is_null() => String::new(),
        Finished::Script(output) => text_of(&output.value) + "\n",
        _ => "\n".to_owned(),
    };
    context.print(&finished, rest)?;
    Ok(ExitCode::SUCCESS)
}

/// Those that may explain a failure to come.
fn show_faults(project: &Project) {
    let faults = project.diagnostics();
    faults
        .iter()
        .filter(|fault| {
            fault.severity == Severity::Error || matches!(fault.code, "unknown-key" | "git-unreadable")
        })
        .for_each(note);
}

fn refusal(error: dispatch::Error) -> Failure {
    if error.is_usage() { Failure::usage(error) } else { error.into() }
}

/// Prints text as it comes. If it cannot, the `work` ends; and `unread` is given if that is as after `| head`.
fn printer(unread: &Cancel, work: &Cancel) -> Sink {
    let (unread, work, is_terminal) = (unread.clone(), work.clone(), io::stdout().is_terminal());
    Arc::new(move |entry| {
        if let Entry::Retry { reason, .. } = entry {
            crate::tools::show_notice(&format!("\nnote: the reply starts again: {reason}"));
        }
        let Entry::Text(text) = entry else { return };
        // A model must not be able to redraw the terminal that a person is asked on.
        let plain = is_terminal.then(|| anstream::adapter::strip_str(text).to_string());
        let mut stdout = io::stdout().lock();
        if let Err(error) =
            stdout.write_all(plain.as_ref().unwrap_or(text).as_bytes()).and_then(|()| stdout.flush())
        {
            if error.kind() == io::ErrorKind::BrokenPipe {
                unread.cancel();
            }
            work.cancel();
        }
    })
}

fn failure(error: Error) -> Failure {
    let status = match &error {
        // What it complained of has been shown.
        Error::Status { file, status, .. } => {
            return Failure::new(format!("{file} ended with status {status}"))
                .with_status(u8::try_from(*status).unwrap_or(1));
        }
        Error::Cancelled => INTERRUPTED,
        _ => 1,
    };
    Failure::from(error).with_status(status)
}
