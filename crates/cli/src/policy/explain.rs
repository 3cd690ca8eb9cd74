//! `policy explain`: one verdict, for a person.

use std::process::ExitCode;

use bailiwick_manifest::WrittenPolicy;
use bailiwick_policy::{Request, Verdict};
use camino::Utf8PathBuf;

use super::Files;
use crate::context::{Context, Outcome};

#[derive(Debug, clap::Args)]
#[command(
    subcommand_value_name = "REQUEST",
    subcommand_help_heading = "Requests",
    disable_help_subcommand = true
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    files: Files,
    /// Where the request's relative paths start [default: the root]
    #[arg(long, value_name = "DIR", global = true)]
    cwd: Option<Utf8PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Read a path
    Read { path: Utf8PathBuf },
    /// Write a path
    Write { path: Utf8PathBuf },
    /// Connect to a host
    Connect {
        #[arg(value_name = "HOST:PORT")]
        endpoint: String,
    },
    /// Run a line of bash, given as one argument
    Shell { line: String },
    /// Run a program with these arguments
    Argv {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Call a tool
    Tool { name: String },
}

/// The file and line of the rule that decided.
fn place(verdict: &Verdict<'_>) -> Option<String> {
    let text = std::fs::read_to_string(verdict.layer()).ok()?;
    let written = WrittenPolicy::read(verdict.layer(), &text).value?;
    Some(written.origin_of(&verdict.rule()?.key()).to_string())
}

pub(super) fn run(Arguments { files, cwd, action }: Arguments, context: &Context) -> Outcome {
    let view = files.view(context)?;
    let followed = |path: Utf8PathBuf| {
        view.as_ref().filter(|_| cwd.is_none()).and_then(|view| view.through_link(&path)).unwrap_or(path)
    };
    let request = match action {
        Action::Read { path } => Request::Read(followed(path)),
        Action::Write { path } => Request::Write(followed(path)),
        Action::Connect { endpoint } => Request::Connect(endpoint),
        Action::Shell { line } => Request::Shell(line),
        Action::Argv { words } => Request::Argv(words),
        Action::Tool { name } => Request::Tool(name),
    };
    let policy = files.load_for(view.as_ref(), context)?.on_disk();
    let cwd = cwd.map_or_else(|| policy.policy().root().to_owned(), |cwd| context.path(cwd));
    let verdict = policy.decide_in(&cwd, &request);

    let mut text = format!("{}\n  why:   {verdict}\n", verdict.decision());
    if let Some(rule) = verdict.rule() {
        text += &format!("  rule:  {} ({})\n", rule.text(), rule.key());
    }
    text += &format!("  layer: {}\n", place(&verdict).unwrap_or_else(|| verdict.layer().to_owned()));
    context.print(&verdict.to_ruling(), text)?;
    Ok(if verdict.is_allowed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
