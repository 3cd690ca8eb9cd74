//! Commands that read a workspace's files, and what the other commands need of a workspace.
#![allow(dead_code, unused_imports, reason = "used by the other command groups as they land")]

mod diagnostics;

use bailiwick_host::workspace::{self, Surroundings, Workspace};
use bailiwick_policy::Layer;
use bailiwick_resolve::{Bound, Tier};
use camino::Utf8Path;

pub(crate) use self::diagnostics::report;
use crate::context::{Context, Failure, Outcome, folder_variable};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(command: Command, _context: &Context) -> Outcome {
    match command {}
}

fn surroundings(context: &Context) -> Result<Surroundings, Failure> {
    let tier = |argument: &String| {
        let (name, folder) = argument.split_once('=').unwrap_or_default();
        let tier = [Tier::User, Tier::Project, Tier::Org, Tier::Biome]
            .into_iter()
            .find(|tier| tier.as_str() == name);
        let usage = || {
            Failure::usage(format!(
                "--tier takes TIER=DIR, where TIER is user, project, org or biome; not `{argument}`"
            ))
        };
        tier.filter(|_| !folder.is_empty()).map(|tier| (tier, context.path(folder))).ok_or_else(usage)
    };
    Ok(Surroundings {
        start: context.start.clone(),
        home: context.home.clone(),
        config: folder_variable("XDG_CONFIG_HOME"),
        tiers: context.tiers.iter().map(tier).collect::<Result<_, _>>()?,
    })
}

pub(crate) fn open(context: &Context) -> Result<Workspace, Failure> {
    Ok(Workspace::open(&surroundings(context)?)?)
}

/// Composes `reference`, and binds it to each `NAME=VALUE` of `inputs`.
pub(crate) fn bind(context: &Context, reference: &str, inputs: &[String]) -> Result<Bound, Failure> {
    let pair = |argument: &String| match argument.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err(Failure::usage(format!("-i takes NAME=VALUE, not `{argument}`"))),
    };
    let pairs: Vec<_> = inputs.iter().map(pair).collect::<Result<_, _>>()?;
    let composition = open(context)?.compose(reference)?;
    Ok(composition.bind(&composition.parse_inputs(&pairs)?)?)
}

pub(crate) fn load_policy(context: &Context, path: &Utf8Path) -> Result<Layer, Failure> {
    Ok(workspace::read_policy(&context.path(path))?)
}
