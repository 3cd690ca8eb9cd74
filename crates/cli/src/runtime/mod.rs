//! Commands that render prompts, run scripts and agents, and serve routes.

mod conversation;
mod host;
mod picker;
mod run;
mod serve;
mod words;

use std::io::{self, Write};
use std::process::ExitCode;

use bailiwick_host::tools::Diagnostic;
use bailiwick_host::workspace::Workspace;
use bailiwick_runtime::project::{self, Project, Settings};
use serde_json::json;

pub(crate) use self::host::{Host, interruption};
pub(crate) use self::run::INTERRUPTED;
pub(crate) use self::words::separate_script_words;
use crate::context::{Context, Failure, Outcome, printed};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Render a prompt as Markdown
    Prompt {
        /// Such as triage, github:issue or workspace:runbook; `boot` is the system prompt
        name: String,
        /// Give it a value, as JSON or as plain text; repeatable
        #[arg(short, long = "input", value_name = "NAME=VALUE")]
        inputs: Vec<String>,
        #[command(flatten)]
        host: Host,
    },
    /// Run a script, a flow or an agent
    Run(run::Run),
    /// Serve a project's routes, and the schedules and webhooks of a workspace or an account
    Serve(serve::Serve),
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Prompt { name, inputs, host } => {
            let (props, cancel) = (project::typed_values(crate::workspace::pairs(&inputs)?), interruption()?);
            let text = host.open(context)?.prompt(&name, &props, &cancel)?;
            match context.json {
                true => context.print(&json!({ "name": name, "text": text }), "")?,
                false => printed(writeln!(io::stdout(), "{text}"))?,
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Run(run) => run.start(context),
        Command::Serve(serve) => serve.start(context),
    }
}

/// The errors in the code of an agent project, if the workspace is one.
pub(crate) fn check(workspace: &Workspace, context: &Context) -> Result<Vec<Diagnostic>, Failure> {
    if !Project::is_configured(workspace) {
        return Ok(Vec::new());
    }
    let mut settings = Settings::new(workspace.surroundings().clone());
    settings.tools.variables = std::env::vars_os().collect();
    settings.cache = crate::image::cache_folder(context).ok();
    match Project::check(settings) {
        // The rest of `check` tells what is wrong with the config and the ladder.
        Err(project::Error::Open(_)) => Ok(Vec::new()),
        outcome => Ok(outcome?),
    }
}
