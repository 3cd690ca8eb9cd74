//! Commands that plan, build and harvest images.

mod progress;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use bailiwick_mount::{ApplyOptions, Error, MountPlan, Mounter};
use camino::Utf8PathBuf;
use serde_json::json;

use self::progress::Bar;
use crate::context::{Context, Failure, Outcome, folder_variable, note};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show a manifest's mount plan and key, or what applying it would change
    Plan {
        #[command(flatten)]
        request: Request,
        /// Compare the plan with this image
        #[arg(long, value_name = "DIR")]
        into: Option<Utf8PathBuf>,
    },
    /// Build a manifest's image, or bring one up to date
    Apply {
        #[command(flatten)]
        request: Request,
        /// The image's folder
        #[arg(long, value_name = "DIR")]
        into: Utf8PathBuf,
    },
    /// Copy the agent's work out of an image and check it against the deliverable spec
    Harvest {
        /// The image's folder
        image: Utf8PathBuf,
        /// A new or empty folder, or an earlier harvest of the same session
        #[arg(long, value_name = "DIR")]
        out: Utf8PathBuf,
    },
    /// Remove what has not been used lately from the cache of repositories and digests
    Prune {
        /// Keep what was used in this many days; 0 empties the cache
        #[arg(long, default_value_t = 30)]
        days: u32,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Request {
    /// A manifest or an agent: name, name@1.2.0, name@^1 or name@latest
    #[arg(value_name = "REF")]
    reference: String,
    /// Bind an input; repeatable
    #[arg(short, long = "input", value_name = "NAME=VALUE")]
    inputs: Vec<String>,
    /// Attach a file or folder under uploads/; repeatable
    #[arg(long = "upload", value_name = "FILE")]
    uploads: Vec<Utf8PathBuf>,
    /// What a repository written as owner/repo follows [default: $BAILIWICK_REPO_BASE]
    #[arg(long, value_name = "URL")]
    repo_base: Option<String>,
    /// The session. Another than the image's resets all that is writable
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// The run, for context.json
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The job, for context.json
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// Throw away the agent's work where it would stop the apply
    #[arg(long)]
    discard: bool,
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    let bar = Bar::new();
    let mounter = Mounter::new(cache_folder(context)?).on_progress(bar.reporter());
    match command {
        Command::Plan { request, into: None } => {
            let (_, plan) = request.plan(context, mounter, &bar)?;
            context.print(&plan, text::plan(&plan))?;
        }
        Command::Plan { request, into: Some(folder) } => {
            let (mounter, plan) = request.plan(context, mounter, &bar)?;
            let preview = bar.during(|| mounter.preview(&plan, context.path(&folder), &request.options()))?;
            let value = Compared { plan: &plan, preview: &preview };
            context.print(&value, text::preview(&plan, &preview, &folder))?;
        }
        Command::Apply { request, into } => {
            let (mounter, plan) = request.plan(context, mounter, &bar)?;
            let applied = bar.during(|| mounter.apply(&plan, context.path(&into), &request.options()))?;
            for path in &applied.rescued {
                note(format_args!(
                    "warning: work that appeared during the apply is now in {}",
                    path.display()
                ));
            }
            let value = json!({
                "key": plan.key(),
                "outcome": applied.outcome,
                "image": applied.image.folder(),
                "session": applied.image.session(),
                "changes": applied.changes,
                "leftOut": plan.left_out(),
            });
            context.print(&value, text::applied(&plan, &applied, &into))?;
        }
        Command::Harvest { image, out } => {
            return harvest(
                context,
                bar.during(|| mounter.harvest(context.path(image), context.path(&out))),
                &out,
            );
        }
        Command::Prune { days } => {
            let pruned = mounter.prune(Duration::from_hours(24 * u64::from(days)))?;
            context.print(&pruned, text::pruned(pruned))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(serde::Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    plan: &'a MountPlan,
    #[serde(flatten)]
    preview: &'a bailiwick_mount::Preview,
}

impl Request {
    fn plan(&self, context: &Context, mounter: Mounter, bar: &Bar) -> Result<(Mounter, MountPlan), Failure> {
        let bound = crate::workspace::bind(context, &self.reference, &self.inputs)?;
        // Whoever types the command is the operator, and may name any repository.
        let mut mounter = mounter.permit_repositories(|_| true).start_in(&context.directory);
        if let Some(home) = &context.home {
            mounter = mounter.home(home);
        }
        let base = self.repo_base.clone().or_else(|| std::env::var("BAILIWICK_REPO_BASE").ok());
        if let Some(base) = base.filter(|base| !base.is_empty()) {
            mounter =
                mounter.repository_base(if base.contains(':') { base } else { context.path(base).into() });
        }
        let uploads: Vec<_> = self.uploads.iter().map(|upload| context.path(upload)).collect();
        let plan = bar.during(|| mounter.plan(&bound, &uploads))?;
        plan.left_out().iter().for_each(|left| note(format_args!("warning: left out {left}")));
        Ok((mounter, plan))
    }

    fn options(&self) -> ApplyOptions {
        ApplyOptions {
            session: self.session.clone(),
            run: self.run.clone(),
            job: self.job.clone(),
            discard: self.discard,
        }
    }
}

/// A harvest with misses is still a result, and is printed as one.
fn harvest(context: &Context, result: Result<bailiwick_mount::Harvest, Error>, out: &Utf8PathBuf) -> Outcome {
    let harvest = match &result {
        Ok(harvest) => harvest,
        Err(Error::Misses(harvest)) => harvest,
        Err(error) => return Err(Failure::new(error)),
    };
    for left in text::abridged(harvest.left_out.iter().map(|left| format!("left out {left}"))) {
        note(format_args!("warning: {left}"));
    }
    context.print(harvest, text::harvest(harvest, out))?;
    Ok(result.map_or_else(|error| Failure::new(error).report(false), |_| ExitCode::SUCCESS))
}

pub(crate) fn cache_folder(context: &Context) -> Result<Utf8PathBuf, Failure> {
    let chosen = std::env::var("BAILIWICK_CACHE").ok().filter(|folder| !folder.is_empty());
    let usual = || {
        Some(
            folder_variable("XDG_CACHE_HOME")
                .or_else(|| Some(context.home.as_ref()?.join(".cache")))?
                .join("bailiwick"),
        )
    };
    (chosen.map(|folder| context.path(folder)).or_else(usual))
        .ok_or_else(|| Failure::new("there is no home folder for the cache; set BAILIWICK_CACHE"))
}
