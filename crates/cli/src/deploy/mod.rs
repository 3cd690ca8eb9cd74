//! `deploy`: publishing to an account or a database, and what else is done with revisions.

mod database;
mod hook;
mod show;

use std::process::ExitCode;

use bailiwick_deploy::git::Remote;
use bailiwick_deploy::postgres::Address;
use bailiwick_host::deploy::{self, Deployer, Options, Report, Target};
use bailiwick_resolve::Tier;
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

pub(crate) use self::database::follow;
use self::show::Shown;
use crate::context::{Context, Failure, Outcome, note};
use crate::workspace::{self, given_tier, report};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Publish a workspace to an account, or any tier to PostgreSQL
    Deploy(Deploy),
    /// What the hooks of a `deploy --remote` repository run
    #[command(name = hook::COMMAND, hide = true)]
    Hook { hook: hook::Hook },
}

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("action").args(["history", "rollback", "remove", "remote"])))]
pub(crate) struct Deploy {
    /// What to publish [default: the workspace around here]
    dir: Option<Utf8PathBuf>,
    /// An account's folder, or a postgres:// URL
    #[arg(long, value_name = "ACCOUNT")]
    to: String,
    /// The workspace's name there [default: its folder's]
    #[arg(long)]
    name: Option<String>,
    /// Deploy a preview of this branch, unless it is main. With --remote: the branch that is main
    #[arg(long, value_name = "BRANCH")]
    branch: Option<String>,
    /// List what would be added, changed and removed, and change nothing
    #[arg(long, conflicts_with_all = ["history", "remove", "remote"])]
    dry_run: bool,
    /// Switch at once, without waiting for runs; they keep their revision
    #[arg(long)]
    now: bool,
    /// A line for the history
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// List the revisions
    #[arg(long)]
    history: bool,
    /// Go back to this revision, or undo the last deploy
    #[arg(long, value_name = "REVISION")]
    rollback: Option<Option<u64>>,
    /// Delete the preview of --branch, with its data
    #[arg(long, requires = "branch")]
    remove: bool,
    /// Make a bare git repository here that deploys what is pushed to it
    #[arg(long, value_name = "DIR")]
    remote: Option<Utf8PathBuf>,
    /// For PostgreSQL: user, project, org or biome [default: project for a workspace, else org]
    #[arg(long = "as", value_name = "TIER", value_parser = |name: &str| given_tier(name).ok_or("not user, project, org or biome"))]
    tier: Option<Tier>,
}

impl Deploy {
    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.dry_run, options.now, options.note) = (self.dry_run, self.now, self.note.clone());
        options
    }

    /// The folder to publish.
    fn source(&self, context: &Context) -> Result<Utf8PathBuf, Failure> {
        let start = match &self.dir {
            Some(dir) => context.path(dir),
            None => workspace::open(context)?.root().to_owned(),
        };
        start.canonicalize_utf8().map_err(|error| Failure::new(format!("cannot open {start}: {error}")))
    }

    fn name<'a>(&'a self, folder: &'a Utf8Path) -> &'a str {
        self.name.as_deref().unwrap_or_else(|| deploy::name_of(folder))
    }
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Hook { hook } => return hook::run(hook, context),
        Command::Deploy(deploy) if Address::is_meant(&deploy.to) => database::run(&deploy, context)?,
        Command::Deploy(deploy) if !is_folder_name(&deploy.to) => {
            return Err(Failure::usage("--to takes an account's folder, or a postgres:// URL"));
        }
        Command::Deploy(deploy) => to_account(&deploy, context)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Neither a URL nor libpq's `key=value` form, either of which may hold a password.
fn is_folder_name(text: &str) -> bool {
    !text.is_empty() && !["://", "host=", "dbname=", "password="].iter().any(|mark| text.contains(mark))
}

fn to_account(deploy: &Deploy, context: &Context) -> Result<(), Failure> {
    if deploy.tier.is_some_and(|tier| tier != Tier::Project) {
        return Err(Failure::usage(
            "an account's folder takes only workspaces; --as is for a postgres:// URL",
        ));
    }
    let source = deploy.source(context)?;
    let workspace = Target::workspace(&context.path(&deploy.to), deploy.name(&source))?;
    let branch = deploy.branch.as_deref().unwrap_or("main");
    if let Some(folder) = &deploy.remote {
        return make_remote(context, &context.path(folder), &workspace, branch);
    }
    let target = if branch == "main" { workspace } else { workspace.preview(branch)? };
    if deploy.history {
        let history = target.history()?;
        context.print(&history, Shown(&history))
    } else if deploy.remove {
        let removal = target.remove()?;
        context.print(&json!({ "name": target.name(), "outcome": removal }), Shown(&(target.name(), removal)))
    } else if let Some(number) = deploy.rollback {
        let report = deployer(context)?
            .rollback(&target, number, &deploy.options())
            .map_err(|error| refusal(context, error))?;
        context.print(&report, Shown(&report))
    } else {
        let is_new = !target.account().exists() && !deploy.dry_run;
        let report = deployer(context)?
            .deploy(&source, &target, &deploy.options())
            .map_err(|error| refusal(context, error))?;
        if is_new {
            note(format_args!("made the account {}", target.account()));
        }
        announce(context, &target, &report)
    }
}

/// It checks all that `bailiwick check` does.
fn deployer(context: &Context) -> Result<Deployer, Failure> {
    Ok(Deployer::new(workspace::surroundings(context)?).also_checking(workspace::evaluate_configs))
}

/// Prints what a deploy did, and then runs a preview's evals. The preview stays whatever they say.
fn announce(context: &Context, target: &Target, report: &Report) -> Result<(), Failure> {
    if !target.is_preview() || report.outcome == deploy::Outcome::DryRun {
        return context.print(report, Shown(report));
    }
    if !context.json {
        context.print(report, Shown(report))?;
    }
    let evaluate = || {
        let preview = deployer(context)?.open(target, report)?;
        // Only now is it bound by the hosts of its source.
        let mut faults = preview.check(&[])?.diagnostics;
        faults.retain(|fault| fault.is_error());
        workspace::report(context, &faults);
        crate::eval::run_all(&preview, context)
    };
    let evals = match evaluate().map_err(Failure::into_message) {
        Ok(evals) => json!(evals),
        Err(error) => {
            note(format_args!("warning: the preview's evals did not run: {error}"));
            json!({ "ok": false, "error": error })
        }
    };
    context.print(&Previewed { report, evals }, "")
}

#[derive(serde::Serialize)]
struct Previewed<'a> {
    #[serde(flatten)]
    report: &'a Report,
    evals: serde_json::Value,
}

fn make_remote(context: &Context, folder: &Utf8Path, target: &Target, main: &str) -> Result<(), Failure> {
    let program = Utf8PathBuf::try_from(std::env::current_exe()?)?;
    Remote::create(folder, target, main, &[program.as_str(), hook::COMMAND])?;
    context.print(
        &json!({ "remote": folder, "workspace": target.folder(), "main": main }),
        format_args!(
            "{folder} is a git remote: `{main}` deploys {}, and other branches make previews\n",
            target.folder()
        ),
    )
}

/// Shows the errors that a check found, if those are the cause.
fn refusal(context: &Context, error: deploy::Error) -> Failure {
    if let deploy::Error::Refused(diagnostics) = &error {
        report(context, diagnostics);
    }
    error.into()
}
