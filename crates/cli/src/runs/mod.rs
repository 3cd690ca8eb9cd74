//! Commands that start, list, show, answer, resume and cancel runs.

mod list;
pub(crate) mod text;

use std::process::ExitCode;
use std::time::Duration;

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::Event;
use bailiwick_resolve::Tier;
use bailiwick_runtime::flow::{self, Job, Options, Runner};
use bailiwick_runtime::notify::Delivery;
use bailiwick_runtime::runs::{self, Answer, Detail, Run, Runs, Status};
use bailiwick_runtime::trigger::Report;
use camino::Utf8Path;

use self::list::Filter;
pub(crate) use self::list::age;
use crate::confine::console::prompt::approvals;
use crate::context::{Context, Failure, Outcome, note};
use crate::runtime::{Host, INTERRUPTED, interruption};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List runs, or show one: its steps, cost, tool calls and refusals
    #[command(args_conflicts_with_subcommands = true)]
    Runs {
        #[command(subcommand)]
        action: Option<Action>,
        /// The run to show: its id, or the end of it
        #[arg(conflicts_with = "Filter")]
        run: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Answer the gate at which a run waits, and go on with the run
    Approve {
        /// The run: its id, or the end of it
        run: String,
        /// The answer to the step's `ask`, or a note for it
        answer: Option<String>,
        /// Say no, which ends the run unless the step may fail
        #[arg(long)]
        reject: bool,
        /// The step whose gate this answers, where the run waits at several
        #[arg(long, value_name = "KEY")]
        step: Option<String>,
        /// Record the answer, and leave the work to `bailiwick serve`
        #[arg(long)]
        detach: bool,
        #[command(flatten)]
        host: Box<Host>,
    },
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Go on with a run that was interrupted, or try one that failed again; finished steps are not repeated
    Resume {
        /// The run: its id, or the end of it
        run: String,
        #[command(flatten)]
        host: Box<Host>,
    },
    /// End a run, whichever process is working on it
    Cancel {
        /// The run: its id, or the end of it
        run: String,
    },
    /// Delete the runs that ended long ago, with their outputs; what they spent still counts
    Prune {
        /// How long ago, such as 30d or 12h
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Duration,
        /// List them, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    #[command(hide = true)]
    Show { run: String },
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Runs { action: Some(Action::Show { run }), .. } | Command::Runs { run: Some(run), .. } => {
            let workspace = holder_of(&run, context)?;
            let detail = Runs::of(workspace.root()).show(&run)?;
            context.print(&detail, text::detail(&detail, workspace.root()))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Runs { action: None, filter, .. } => list::list(&filter, context),
        Command::Runs { action: Some(Action::Resume { run, host }), .. } => {
            let runner = Runner::new(holder_of(&run, context)?, attended(&host, context)?);
            Ok(status_of(&attend(runner.resume(&run)?, context)?))
        }
        Command::Runs { action: Some(Action::Cancel { run }), .. } => {
            let run = Runner::new(holder_of(&run, context)?, Options::default()).cancel(&run)?;
            let pending = if run.status.has_ended() { "" } else { "; its process has been asked to stop" };
            context.print(&run, format_args!("{}{pending}\n", text::outcome(&run)))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Runs { action: Some(Action::Prune { older_than, dry_run }), .. } => {
            list::prune(older_than, dry_run, context)
        }
        Command::Approve { run, answer, reject, step, detach, host } => {
            let runner = Runner::new(holder_of(&run, context)?, attended(&host, context)?);
            let answer = if reject { Answer::reject(answer) } else { Answer::approve(answer) };
            let gates = runner.runs().show(&run)?.run.gates;
            if !reject && !detach && !gates.is_empty() {
                let advice = "nothing is approved yet; to leave the work to `bailiwick serve`, add --detach";
                runner.check_models(&run).map_err(|error| match error {
                    flow::Error::Invalid(_) => Failure::new(format!("{error}\n{advice}")),
                    other => other.into(),
                })?;
            }

            for file in gates.iter().flat_map(|gate| gate.changed(runner.runs().workspace())) {
                note(format_args!("warning: {}", text::change(file)));
            }
            let job = runner.answer(&run, step.as_deref(), answer)?;
            if detach {
                context.print(job.run(), format_args!("{}\n", text::outcome(job.run())))?;
                return Ok(ExitCode::SUCCESS);
            }
            let run = attend(job, context)?;
            Ok(if reject && run.status == Status::Rejected { ExitCode::SUCCESS } else { status_of(&run) })
        }
    }
}

/// `bailiwick run`, for a flow or a workspace's agent.
pub(crate) fn start(job: Job, context: &Context) -> Outcome {
    Ok(status_of(&attend(job, context)?))
}

/// Escalations are asked at the terminal, if there is one.
pub(crate) fn attended(host: &Host, context: &Context) -> Result<Options, Failure> {
    Ok(Options::from(&host.settings(context, approvals(None))?))
}

/// A line of `bailiwick serve`'s log.
pub(crate) fn report(report: Report<'_>) {
    note(text::plain(&report.to_string()));
}

/// Works on a run and prints where it comes to rest.
fn attend(job: Job, context: &Context) -> Result<Run, Failure> {
    let (id, stop) = (job.run().id.clone(), interruption()?);
    match job.waits_for()? {
        Some(other) => note(format_args!("run {id} waits for the run {other}")),
        None if job.run().status.has_ended() => {}
        None => note(format_args!("run {id}")),
    }
    for flow in job.edited_flows().unwrap_or_default() {
        note(format_args!(
            "note: the flow `{flow}` has changed; this run keeps the steps that it began with"
        ));
    }
    let root = job.workspace().root().to_owned();
    let detail = job.work(&stop, &|update| text::update(update).into_iter().for_each(note))?;
    print_rest(&detail, &root, context)?;
    Ok(detail.run)
}

fn print_rest(detail: &Detail, root: &Utf8Path, context: &Context) -> Result<(), Failure> {
    let Detail { run, reply, notifications, .. } = detail;
    let is_current =
        |delivery: &&Delivery| (delivery.event == Event::AwaitingApproval) != run.status.has_ended();
    for unsent in notifications.iter().filter(is_current).filter(|delivery| !delivery.delivered) {
        note(format_args!("warning: {}", text::delivery(unsent).trim()));
    }
    note(text::outcome(run));
    if matches!(run.status, Status::Interrupted | Status::Queued) {
        note(format_args!(
            "go on with `bailiwick runs resume {0}`, or end it with `bailiwick runs cancel {0}`",
            run.id
        ));
    }
    if !run.status.has_ended() && !context.tiers.is_empty() {
        note("the command that goes on with it needs the same --tier options");
    }
    let reply = reply.iter().map(|reply| text::plain(reply.trim_end()) + "\n");
    context.print(detail, reply.collect::<String>() + text::gates(run, root).trim_start())
}

fn status_of(run: &Run) -> ExitCode {
    match run.status {
        Status::Completed | Status::AwaitingApproval => ExitCode::SUCCESS,
        Status::Interrupted | Status::Queued => INTERRUPTED.into(),
        _ => ExitCode::FAILURE,
    }
}

/// The workspace; or, at the top of an account, all of its workspaces.
fn workspaces(context: &Context) -> Result<Vec<Workspace>, Failure> {
    let here = crate::workspace::open(context)?;
    Ok(if here.tiers().folder(Tier::Project).is_some() { vec![here] } else { here.siblings()? })
}

fn holder_of(run: &str, context: &Context) -> Result<Workspace, Failure> {
    let mut holders = workspaces(context)?;
    holders
        .retain(|workspace| !matches!(Runs::of(workspace.root()).find(run), Err(runs::Error::NotFound(_))));
    match (holders.pop(), holders.is_empty()) {
        (Some(workspace), true) => Ok(workspace),
        (Some(_), false) => {
            Err(Failure::new(format!("several workspaces have a run `{run}`; choose one with -C")))
        }
        (None, _) => Err(runs::Error::NotFound(run.to_owned()).into()),
    }
}
