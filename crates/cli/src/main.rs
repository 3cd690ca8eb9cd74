//! The `bailiwick` command: arguments and printing over the libraries.

mod completions;
mod confine;
mod context;
mod deploy;
mod eval;
mod image;
mod policy;
mod runs;
mod runtime;
mod secret;
mod tools;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::context::{Context, Failure, GlobalOptions, Outcome};

/// Give an AI agent a declared workspace and hold it to a policy.
#[derive(Debug, Parser)]
#[command(name = "bailiwick", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Workspace(workspace::Command),
    #[command(flatten)]
    Image(image::Command),
    #[command(flatten)]
    Confine(confine::Command),
    #[command(flatten)]
    Tools(tools::Command),
    #[command(flatten)]
    Runtime(runtime::Command),
    #[command(flatten)]
    Runs(runs::Command),
    /// Run the workspace's evals, on a copy of its data
    Eval(eval::Eval),
    #[command(flatten)]
    Deploy(deploy::Command),
    /// Store, list and remove secrets
    #[command(subcommand)]
    Secret(secret::Command),
    /// Ask a policy for verdicts
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Workspace(command) => workspace::run(command, context),
        Command::Image(command) => image::run(command, context),
        Command::Confine(command) => confine::run(command, context),
        Command::Tools(command) => tools::run(command, context),
        Command::Runtime(command) => runtime::run(command, context),
        Command::Runs(command) => runs::run(command, context),
        Command::Eval(eval) => eval.run(context),
        Command::Deploy(command) => deploy::run(command, context),
        Command::Secret(command) => secret::run(command, context),
        Command::Policy(command) => policy::run(command, context),
        Command::Completions { shell } => completions::run(shell, Arguments::command()),
    }
}

fn parse(words: Vec<OsString>) -> Arguments {
    match confine::parse_exec(&words) {
        Some((command, options)) => Arguments { command: Command::Confine(command), options },
        None => Arguments::parse_from(runtime::separate_script_words(Arguments::command, words)),
    }
}

fn main() -> ExitCode {
    let Arguments { command, options } = parse(std::env::args_os().collect());
    let json = options.json;
    let status = if let Command::Policy(command) = &command { command.failure_status() } else { None };
    Context::new(options)
        .and_then(|context| run(command, &context))
        .unwrap_or_else(|failure| status.into_iter().fold(failure, Failure::with_status).report(json))
}
