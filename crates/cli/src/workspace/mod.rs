//! Commands that read a workspace's files, and what the other commands need of a workspace.

mod diagnostics;
mod show;

use std::process::ExitCode;

use bailiwick_deploy::postgres::Address;
use bailiwick_host::tools;
use bailiwick_host::workspace::{self, Surroundings, Workspace};
use bailiwick_manifest::Format;
use bailiwick_policy::Layer;
use bailiwick_resolve::{Bound, Kind, Tier};
use camino::{Utf8Path, Utf8PathBuf};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

pub(crate) use self::diagnostics::report;
use self::show::Shown;
use crate::context::{Context, Failure, Outcome, counted, folder_variable};
use crate::deploy::follow;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Write a small working workspace; never overwrites
    Init {
        /// Where; the default is here
        dir: Option<Utf8PathBuf>,
    },
    /// Report every fault in a file, a workspace or an account
    Check {
        /// Files or folders; the default is the workspace or account around here
        paths: Vec<Utf8PathBuf>,
    },
    /// Print the JSON Schema of an authored format
    Schema {
        /// The format
        #[arg(value_parser = one_of(&Format::ALL, Format::as_str))]
        kind: Format,
    },
    /// Show what is on the ladder
    List(Scope),
    /// Show what a name resolves to, what it shadows, and where each value came from
    Resolve {
        /// NAME, NAME@1.2.0, NAME@^1 or NAME@latest
        #[arg(value_name = "REF")]
        reference: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Show who uses a shared file, and where a nearer copy overrides it
    Uses {
        /// Such as tool/crm or knowledge/prices.md
        #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
        resource: (Kind, String),
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Scope {
    /// Only this kind of resource
    #[arg(long, value_parser = one_of(&Kind::ALL, Kind::as_str))]
    kind: Option<Kind>,
    /// Look on this agent's ladder, with its own folder
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub(crate) fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let chosen =
        move |word: String| all.iter().copied().find(|each| name(*each) == word).ok_or("not a choice");
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(chosen)
}

fn kind_and_name(argument: &str) -> Result<(Kind, String), String> {
    let parsed =
        argument.split_once('/').and_then(|(kind, name)| Some((Kind::named(kind)?, name.to_owned())));
    parsed.ok_or_else(|| {
        format!("write KIND/NAME, where KIND is one of {}", Kind::ALL.map(Kind::as_str).join(", "))
    })
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Check { paths } => return check(context, &paths),
        Command::Init { dir } => {
            let scaffolded = workspace::init(&context.path(dir.unwrap_or_default()))?;
            context.print(&scaffolded, Shown(context, &scaffolded))?;
        }
        Command::Schema { kind } => {
            let schema = kind.schema();
            context.print(&schema, format_args!("{schema:#}\n"))?;
        }
        Command::List(Scope { kind, agent }) => {
            let listings = open(context)?.list(kind, agent.as_deref())?;
            context.print(&listings, Shown(context, &listings))?;
        }
        Command::Resolve { reference, scope: Scope { kind, agent } } => {
            let explanation = open(context)?.explain(&reference, kind, agent.as_deref())?;
            context.print(&explanation, Shown(context, &explanation))?;
        }
        Command::Uses { resource: (kind, name) } => {
            let uses = open(context)?.uses(kind, &name)?;
            context.print(&uses, Shown(context, &uses))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn check(context: &Context, paths: &[Utf8PathBuf]) -> Outcome {
    let workspace = open(context)?;
    // From the start as it was typed, so that a linked workspace keeps its account.
    let paths: Vec<Utf8PathBuf> = paths
        .iter()
        .map(|path| match path.components().any(|part| part.as_str() == "..") {
            true => context.path(path).canonicalize_utf8().unwrap_or_else(|_| context.path(path)),
            false => context.start.join(path).components().collect(),
        })
        .collect();
    let mut checked = workspace.check(&paths)?;
    evaluate_configs(&mut checked);
    if paths.is_empty() {
        checked.add_faults(&crate::runtime::check(&workspace, context)?);
    }
    let (files, errors) = (checked.files.len(), checked.errors());
    let warnings = checked.diagnostics.len() - errors;
    if files + warnings == 0 {
        return Err(Failure::new("there is nothing to check here; `bailiwick init` makes a workspace"));
    }
    if !context.json {
        report(context, &checked.diagnostics);
    }
    context.print(
        &json!({ "ok": errors == 0, "files": files, "errors": errors, "warnings": warnings, "diagnostics": checked.diagnostics }),
        format_args!("checked {}: {}, {}\n", counted(files, "file"), counted(errors, "error"), counted(warnings, "warning")),
    )?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(crate) fn evaluate_configs(checked: &mut workspace::Checked) {
    checked
        .evaluate_configs(&tools::Options { variables: std::env::vars_os().collect(), ..Default::default() });
}

/// A tier that can be given on the command line.
pub(crate) fn given_tier(name: &str) -> Option<Tier> {
    [Tier::User, Tier::Project, Tier::Org, Tier::Biome].into_iter().find(|tier| tier.as_str() == name)
}

pub(crate) fn surroundings(context: &Context) -> Result<Surroundings, Failure> {
    let mut surroundings = Surroundings::new(&context.start);
    (surroundings.home, surroundings.config) = (context.home.clone(), folder_variable("XDG_CONFIG_HOME"));
    for argument in &context.tiers {
        let (name, place) = argument.split_once('=').unwrap_or_default();
        match given_tier(name) {
            Some(tier) if Address::is_meant(place) => {
                surroundings.sources.push((tier, follow(context, tier, place)?))
            }
            Some(tier) if !place.is_empty() && !place.contains("://") => {
                surroundings.tiers.push((tier, context.path(place)))
            }
            _ => {
                // A URL may hold a password.
                let shown = argument.split_inclusive("://").next().unwrap_or_default();
                return Err(Failure::usage(format!(
                    "--tier takes TIER=DIR or TIER=postgres://..., where TIER is user, project, org or biome; not `{shown}`"
                )));
            }
        }
    }
    Ok(surroundings)
}

pub(crate) fn open(context: &Context) -> Result<Workspace, Failure> {
    Ok(Workspace::open(&surroundings(context)?)?)
}

/// Each `-i NAME=VALUE`.
pub(crate) fn pairs(inputs: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let pair = |argument: &String| match argument.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err(Failure::usage(format!("-i takes NAME=VALUE, not `{argument}`"))),
    };
    inputs.iter().map(pair).collect()
}

/// Composes `reference`, and binds it to each `NAME=VALUE` of `inputs`.
pub(crate) fn bind(context: &Context, reference: &str, inputs: &[String]) -> Result<Bound, Failure> {
    let pairs = pairs(inputs)?;
    let composition = open(context)?.compose(reference)?;
    Ok(composition.bind(&composition.parse_inputs(&pairs)?)?)
}

pub(crate) fn load_policy(context: &Context, path: &Utf8Path) -> Result<Layer, Failure> {
    Ok(workspace::read_policy(&context.path(path))?)
}
