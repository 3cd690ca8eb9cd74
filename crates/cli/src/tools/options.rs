//! The options that say whose tools are meant, and how to run them.

use std::sync::Arc;
use std::time::Duration;

use bailiwick_host::tools::{self, Event, Holder, Runtime, Tools};
use bailiwick_host::workspace::Surroundings;
use bailiwick_policy::Approvals;

use crate::confine;
use crate::context::{Context, Failure};

#[derive(Debug, clap::Args)]
#[group(id = "tool-options")]
#[command(
    mut_group("source", |group| group.required(false)),
    mut_arg("image", |image| image.hide(true)),
    mut_arg("policy", |policy| policy.help("The policy, as YAML or JSON. It narrows that of an axon.config.ts")),
    mut_arg("agent", |agent| agent.help("Use this agent's tools and policy")),
    mut_arg("root", |root| root.help("The folder that holds tools/ [default: the workspace, else the current folder]")),
)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(crate) confinement: confine::Options,
    /// What runs TypeScript tools [default: bun if it is installed, else node]
    #[arg(long, value_parser = ["bun", "node"])]
    runtime: Option<String>,
    /// How long a call may take, unless its tool's file says [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl Options {
    /// Escalations are asked at the terminal, if there is one.
    pub(super) fn open(&self, context: &Context, on_event: fn(&Event)) -> Result<Tools, Failure> {
        self.open_with(context, on_event, confine::console::prompt::approvals(None))
    }

    /// Where the tools are, and what this process brings to them.
    pub(crate) fn read(
        &self,
        context: &Context,
        on_event: fn(&Event),
        approvals: Approvals,
    ) -> Result<(Surroundings, tools::Options), Failure> {
        let confine::Options { image, root, .. } = &self.confinement;
        if image.is_some() {
            return Err(Failure::usage("an image has no tools; give --agent or --policy"));
        }
        let mut surroundings = crate::workspace::surroundings(context)?;
        if let Some(root) = root {
            surroundings.start = context.path(root);
        }

        let options = tools::Options {
            variables: std::env::vars_os().collect(),
            narrowings: self.confinement.narrowings(context)?,
            runtime: self.runtime.as_deref().map(runtime).transpose()?,
            approvals,
            timeout: self.timeout,
            on_event: Some(Arc::new(on_event)),
            ..tools::Options::default()
        };
        Ok((surroundings, options))
    }

    pub(super) fn open_with(
        &self,
        context: &Context,
        on_event: fn(&Event),
        approvals: Approvals,
    ) -> Result<Tools, Failure> {
        let (surroundings, options) = self.read(context, on_event, approvals)?;
        let policy = self.confinement.given_policy(context)?;
        let holder = self.confinement.agent.clone().map_or(Holder::Project { policy }, Holder::Agent);
        let equip = |sandbox| Ok(self.confinement.equip(sandbox, context).map_err(Failure::into_message)?);
        Ok(Tools::open_with(&surroundings, holder, options, &equip)?)
    }
}

fn runtime(name: &str) -> Result<Runtime, Failure> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = if name == "bun" { Runtime::bun(&path) } else { Runtime::node(&path) };
    found.ok_or_else(|| Failure::new(format!("{name} is not on PATH")))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text
        .strip_suffix('s')
        .unwrap_or(text)
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a number of seconds above 0")
}
