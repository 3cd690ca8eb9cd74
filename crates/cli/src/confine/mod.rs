//! Commands that run a program under a policy.

pub(crate) mod console;
mod doctor;
mod options;
pub(crate) mod refusals;
mod run;

use std::ffi::OsString;

use bailiwick_sandbox::HeadStart;

pub(crate) use self::options::Options;
use crate::context::{Context, GlobalOptions, Outcome};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Run a command that the kernel holds to a policy
    ///
    /// Exits with the command's own status; 126 if the policy refuses the command, 127 if there is no such
    /// program, 125 if it cannot be confined, and 124 if it runs out of time.
    Exec(Invocation),
    /// Run an existing agent program confined: it needs no grant, and all that it starts does
    ///
    /// As `exec`, but the program is looked up on the host, and its install folder is readable inside.
    Launch(Invocation),
    /// Show what this machine can enforce, and the fix for what it cannot
    Doctor,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Invocation {
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
    #[arg(skip)]
    head_start: Option<HeadStart>,
}

/// A well-formed `exec`, parsed without building the grammar of every other command, which would take a tenth of
/// its start. Its namespaces are being made from the first word on.
pub(crate) fn parse_exec(words: &[OsString]) -> Option<(Command, GlobalOptions)> {
    #[derive(clap::Parser)]
    struct Exec {
        #[command(flatten)]
        invocation: Invocation,
        #[command(flatten)]
        options: GlobalOptions,
    }
    let words = words.get(1..).filter(|words| words.first().is_some_and(|word| word == "exec"))?;
    let head_start = HeadStart::begin();
    let Exec { invocation, options } = clap::Parser::try_parse_from(words).ok()?;

    Some((Command::Exec(Invocation { head_start: Some(head_start), ..invocation }), options))
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Exec(invocation) => run::exec(invocation, context),
        Command::Launch(invocation) => run::launch(&invocation, context),
        Command::Doctor => doctor::run(context),
    }
}
