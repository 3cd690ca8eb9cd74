//! `exec` and `launch`: from the start of a confined command to this process's exit status.

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;

use bailiwick_host::confine::Installation;
use bailiwick_sandbox::{Command, Error, Exit, Sandbox};

use super::console::Console;
use super::refusals::Refusals;
use super::{Invocation, Options};
use crate::context::{Context, Failure, Outcome, note};

const CANNOT_CONFINE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(super) fn exec(Invocation { options, words, head_start }: Invocation, context: &Context) -> Outcome {
    let (program, arguments) = words.split_first().ok_or_else(|| Failure::usage("give a command"))?;
    let sandbox = options.sandbox(context).map_err(|failure| failure.with_status(CANNOT_CONFINE))?;
    let command = head_start.into_iter().fold(Command::new(program).args(arguments), Command::head_start);
    run(sandbox, command, &options, context, false)
}

pub(super) fn launch(invocation: &Invocation, context: &Context) -> Outcome {
    let (program, arguments) =
        invocation.words.split_first().ok_or_else(|| Failure::usage("give a program"))?;
    let sandbox =
        invocation.options.sandbox(context).map_err(|failure| failure.with_status(CANNOT_CONFINE))?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let installation =
        Installation::find(program, context.directory.as_std_path(), &path).ok_or_else(|| {
            Failure::new(format!("cannot find the program {}", program.display())).with_status(NOT_FOUND)
        })?;
    run(
        installation.expose_to(sandbox),
        installation.command().args(arguments),
        &invocation.options,
        context,
        true,
    )
}

fn run(
    sandbox: Sandbox,
    command: Command,
    options: &Options,
    context: &Context,
    draws_on_screen: bool,
) -> Outcome {
    let cannot_confine = |error: std::io::Error| Failure::from(error).with_status(CANNOT_CONFINE);
    let (console, sandbox, command) = Console::attach(sandbox, command).map_err(cannot_confine)?;
    let is_deferred = draws_on_screen && console.has_terminal();
    let refusals = Arc::new(Refusals::new(context.json, is_deferred, options.watch.is_some()));
    let listener = refusals.clone();
    let started = sandbox.on_refusal(move |refusal| listener.add(refusal)).spawn(command);
    let ended = started.map(|child| console.wait(&child));
    refusals.finish(!matches!(&ended, Ok(Ok(exit)) if exit.success()));
    match ended {
        Ok(exit) => {
            let exit = exit.map_err(cannot_confine)?;
            if matches!(exit, Exit::TimedOut | Exit::OutOfMemory) {
                note(format_args!("bailiwick: the command {exit}"));
            }
            Ok(ExitCode::from(exit.status()))
        }
        // The listener has shown it.
        Err(Error::Refused(_)) => Ok(ExitCode::from(CANNOT_RUN)),
        Err(error) => Err(explain(error)),
    }
}

fn explain(error: Error) -> Failure {
    match &error {
        Error::Program { source, .. } if source.kind() == ErrorKind::NotFound => {
            Failure::new(format!("{error}, as seen inside the sandbox")).with_status(NOT_FOUND)
        }
        Error::Program { .. } => Failure::from(error).with_status(CANNOT_RUN),
        Error::Gaps(gaps) => {
            let names: Vec<_> = gaps.iter().map(|gap| gap.kind.name()).collect();
            let message = format!("{error}\nTo start all the same, add --accept-gap {}", names.join(","));
            Failure::new(message).with_status(CANNOT_CONFINE)
        }
        _ => Failure::from(error).with_status(CANNOT_CONFINE),
    }
}
