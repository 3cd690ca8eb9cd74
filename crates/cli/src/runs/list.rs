//! The commands that go through many runs: listing and pruning.

use std::process::ExitCode;
use std::time::Duration;

use bailiwick_host::workspace::Workspace;
use bailiwick_runtime::runs::{Run, Runs, Status};
use serde::Serialize;

use super::{text, workspaces};
use crate::context::{Context, Outcome, counted, note};
use crate::workspace::one_of;

#[derive(Debug, clap::Args)]
pub(crate) struct Filter {
    /// Only runs that stand so; repeatable
    #[arg(long, value_delimiter = ',', value_parser = one_of(&Status::ALL, Status::as_str))]
    status: Vec<Status>,
    /// Only runs of this flow or agent
    #[arg(long)]
    name: Option<String>,
    /// List this many, newest first
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    workspace: &'a str,
    #[serde(flatten)]
    run: Run,
}

impl<'a> Listed<'a> {
    fn new(workspace: &'a Workspace, run: Run) -> Self {
        Self { workspace: workspace.root().file_name().unwrap_or_default(), run }
    }
}

pub(super) fn list(filter: &Filter, context: &Context) -> Outcome {
    let (workspaces, mut listed) = (workspaces(context)?, Vec::new());
    let most = if filter.all { usize::MAX } else { filter.limit };
    let statuses = if filter.status.is_empty() { &Status::ALL[..] } else { &filter.status };
    let is_wanted = |run: &Run| filter.name.as_ref().is_none_or(|name| name == run.target.name());
    for workspace in &workspaces {
        let runs = Runs::of(workspace.root());
        let readable = runs
            .list_of(statuses)?
            .filter_map(|run| run.map_err(|error| note(format_args!("warning: {error}"))).ok());
        listed.extend(
            readable.filter(is_wanted).take(most.saturating_add(1)).map(|run| Listed::new(workspace, run)),
        );
    }
    listed.sort_by(|one, other| other.run.id.cmp(&one.run.id));
    let has_more = listed.len() > most;
    listed.truncate(most);
    context.print(&listed, if context.json { String::new() } else { table(&listed, &workspaces) })?;
    if has_more {
        note("there are more; see --limit and --all");
    } else if listed.is_empty() {
        note("no runs");
    }
    Ok(ExitCode::SUCCESS)
}

/// Someone who means months by `6m` must not lose all but the last six minutes.
pub(crate) fn age(text: &str) -> Result<Duration, &'static str> {
    let is_unclear =
        text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m"));
    humantime::parse_duration(text)
        .ok()
        .filter(|_| !is_unclear)
        .ok_or("give a time such as 30d, 12h, 6months or 90min")
}

pub(super) fn prune(age: Duration, is_dry: bool, context: &Context) -> Outcome {
    let (workspaces, mut listed) = (workspaces(context)?, Vec::new());
    for workspace in &workspaces {
        let runs = Runs::of(workspace.root());
        let old = if is_dry { runs.prunable(age)? } else { runs.prune(age)? };
        if let awaited @ 1.. = runs.count_awaited(age)? {
            let awaited = counted(awaited, "run");
            note(format_args!(
                "kept {awaited} with a notification to send or a follower to start, for two days"
            ));
        }
        listed.extend(old.into_iter().map(|run| Listed::new(workspace, run)));
    }
    let count = counted(listed.len(), "run");
    let said = if is_dry {
        format!("{}would delete {count}\n", table(&listed, &workspaces))
    } else {
        format!("deleted {count}\n")
    };
    context.print(&listed, said)?;
    Ok(ExitCode::SUCCESS)
}

fn table(listed: &[Listed<'_>], workspaces: &[Workspace]) -> String {
    let rows: Vec<_> =
        listed.iter().map(|each| ((workspaces.len() > 1).then_some(each.workspace), &each.run)).collect();
    if rows.is_empty() { String::new() } else { text::list(&rows) }
}
