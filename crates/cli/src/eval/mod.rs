//! `eval`, and the evals that follow the deploy of a preview.

mod text;

use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::Tier;
use bailiwick_runtime::eval::{CaseReport, Report, Suite};
use clap::Parser;

use crate::context::{Context, Failure, Outcome};
use crate::runs::attended;
use crate::runtime::{Host, interruption};

#[derive(Debug, Parser)]
pub(crate) struct Eval {
    /// Evals, by name or as evals/NAME.md [default: all]
    names: Vec<String>,
    /// Only the cases whose heading holds this text
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// How many cases to run at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = |text: &str| text.parse::<NonZeroUsize>().or(Err("give 1 or more")))]
    jobs: NonZeroUsize,
    #[command(flatten)]
    host: Host,
}

impl Eval {
    pub(crate) fn run(&self, context: &Context) -> Outcome {
        let workspace = crate::workspace::open(context)?;
        if workspace.tiers().folder(Tier::Project).is_none() {
            return Err(Failure::new("this is an account; start in one of its workspaces, or give -C"));
        }
        let report = self.evaluate(&workspace, context)?.ok_or_else(|| match &self.case {
            Some(text) => Failure::new(format!("no case's heading holds `{text}`")),
            None => Failure::new("there are no evals here; write one as evals/NAME.md"),
        })?;
        context.print(&report, "")?;
        Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Runs the cases, if there are any. Unless JSON is wanted, each is printed as it ends.
    fn evaluate(&self, workspace: &Workspace, context: &Context) -> Result<Option<Report>, Failure> {
        let name = |word: &String| {
            word.strip_suffix(".md").and_then(|path| path.rsplit('/').next()).unwrap_or(word).to_owned()
        };
        let suite = Suite::of(workspace, &self.names.iter().map(name).collect::<Vec<_>>())?;
        let suite = suite.matching(self.case.as_deref().unwrap_or_default()).parallel(self.jobs);
        if suite.is_empty() {
            return Ok(None);
        }
        // A reader that has gone is no reason to leave a case half done.
        let show =
            |text: String| drop((!context.json).then(|| anstream::stdout().write_all(text.as_bytes())));
        let listener = |case: &CaseReport| show(text::case(case));
        let report = suite.run(&attended(&self.host, context)?, &interruption()?, &listener);
        show(text::summary(&report));
        Ok(Some(report))
    }
}

/// As `bailiwick eval` with no arguments, in `workspace`.
pub(crate) fn run_all(workspace: &Workspace, context: &Context) -> Result<Option<Report>, Failure> {
    Eval::try_parse_from(["eval"])?.evaluate(workspace, context)
}
