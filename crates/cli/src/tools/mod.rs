//! Commands that list, describe, call and serve tools.

mod options;

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

use bailiwick_host::tools::{BadWords, CallError, ErrorKind, Event, McpApprover, Severity, Tool, Tools};
use bailiwick_manifest::{Group, nearest};
use bailiwick_runtime::project::{self, Prepared};
use serde_json::json;

pub(crate) use self::options::Options;
use crate::context::{Context, Failure, Outcome, counted, note, printed};

const BUILT_IN: &str = "the built-in groups (read, write, code, web) come only with `run`";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the tools that the policy offers
    Tools(Options),
    /// Write TypeScript declarations to .agent/, and install Vue if the prompts need it
    Prepare(Options),
    /// Call a tool, and print its result as JSON
    Call {
        #[command(flatten)]
        options: Options,
        /// The tool's dotted name
        name: String,
        /// One argument a word, as JSON or as plain text; for a tool that a Markdown file declares, one JSON object
        #[arg(value_name = "JSON", allow_negative_numbers = true)]
        arguments: Vec<String>,
    },
    /// Serve the tools over MCP, on standard input and output
    Mcp(Options),
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Tools(options) => list(&options.open(context, show_event)?, context),
        Command::Prepare(options) => prepare(&options.open(context, show_event)?, context),
        Command::Call { options, name, arguments } => {
            call(&options.open(context, show_event)?, &name, &arguments, context)
        }
        Command::Mcp(options) => {
            // The terminal, if there is one, is the client's.
            let approver = McpApprover::default();
            serve(&options.open_with(context, show_event, approver.approvals())?, &approver)
        }
    }
}

fn list(tools: &Tools, context: &Context) -> Outcome {
    let (listed, mut text) = (tools.capsule().tools(), String::new());
    let width = listed.iter().map(|tool| tool.name().chars().count()).max().unwrap_or_default();
    for tool in &listed {
        let line =
            format!("{:width$}  {}", tool.name(), tool.description().lines().next().unwrap_or_default());
        writeln!(text, "{}", line.trim_end())?;
    }
    note_if_empty(tools);
    context.print(&listed, text)?;
    Ok(report(tools))
}

fn prepare(tools: &Tools, context: &Context) -> Outcome {
    let (file, count) = (tools.prepare()?, tools.capsule().tools().len());
    let cache = crate::image::cache_folder(context).ok();
    let Prepared { types, vue, .. } =
        project::prepare(tools, cache.as_deref(), &std::env::vars_os().collect())?;
    note_if_empty(tools);
    let mut text = format!("declared {} in {file}\n", counted(count, "tool"));
    text.extend(vue.iter().map(|vue| format!("prompts use the Vue in {vue}\n")));
    context.print(&json!({ "file": file, "tools": count, "types": types, "vue": vue }), text)?;
    Ok(report(tools))
}

fn note_if_empty(tools: &Tools) {
    if tools.capsule().tools().is_empty() {
        note(format_args!("note: no tool file offers a tool in {}; {BUILT_IN}", tools.root()));
        if tools.config().sources.is_empty() {
            note("note: for an agent project elsewhere, give its folder with -C");
        }
    }
}

fn call(tools: &Tools, name: &str, words: &[String], context: &Context) -> Outcome {
    tools.diagnostics().iter().filter(|fault| fault.code == "secret").for_each(note);
    let input = tools.input(name, words).map_err(|error| match error {
        BadWords::TooMany(_) => Failure::new(error),
        _ => Failure::usage(error),
    })?;
    let error = match tools.capsule().call(name, &input) {
        Ok(result) => return printed(writeln!(io::stdout(), "{result}")).map(|()| ExitCode::SUCCESS),
        Err(error) => error,
    };
    if error.kind() == ErrorKind::UnknownTool {
        tools.diagnostics().iter().filter(|fault| fault.severity == Severity::Error).for_each(note);
    }
    note(format_args!("error: {error}"));
    hint(tools, name, &error).into_iter().for_each(|hint| note(format_args!("  {hint}")));
    if context.json {
        writeln!(
            io::stdout(),
            "{}",
            json!({ "error": error.to_string(), "kind": error.kind(), "details": error })
        )?;
    }
    Ok(ExitCode::FAILURE)
}

fn hint(tools: &Tools, name: &str, error: &CallError) -> Option<String> {
    match error.kind() {
        ErrorKind::InvalidInput if error.to_string().contains(r#"not of type "string""#) => {
            Some(r#"a word such as 123 or true is read as JSON; as text, write '"123"'"#.to_owned())
        }
        ErrorKind::UnknownTool => {
            let listed = tools.capsule().tools();
            let meant =
                nearest(name, listed.iter().map(Tool::name)).map(|meant| format!("did you mean `{meant}`?"));
            let group = name.split('.').next().and_then(Group::named).filter(|group| *group != Group::Hosted);
            meant.or(group.map(|_| BUILT_IN.to_owned()))
        }
        _ => None,
    }
}

fn serve(tools: &Tools, approver: &McpApprover) -> Outcome {
    report(tools);
    let on_reload = |outcome: Result<&Tools, _>| match outcome {
        Ok(tools) => drop(report(tools)),
        Err(error) => note(format_args!("error: the tools stay as they were: {error}")),
    };
    tools.serve_mcp(io::stdin().lock(), io::stdout(), approver, on_reload).map_err(Failure::from)?;
    Ok(ExitCode::SUCCESS)
}

/// Shows the faults in the tools' files, and gives the status that they call for.
fn report(tools: &Tools) -> ExitCode {
    let faults = tools.diagnostics();
    faults.iter().for_each(note);
    u8::from(faults.iter().any(|fault| fault.severity == Severity::Error)).into()
}

/// Standard output is for results, so what tools print goes to standard error, as do the rules behind refusals.
pub(crate) fn show_event(event: &Event) {
    let text = match event {
        Event::Output { text, .. } => text,
        Event::Refused { refusal, .. } => &format!("bailiwick: {refusal}\n"),
        _ => return,
    };
    show(text);
}

/// A line that may quote what a tool said.
pub(crate) fn show_notice(line: &str) {
    show(&format!("{line}\n"));
}

fn show(text: &str) {
    // A tool must not be able to redraw the terminal that a person is asked on.
    let _ = io::stderr().write_all(crate::runs::text::plain(text).as_bytes());
}
