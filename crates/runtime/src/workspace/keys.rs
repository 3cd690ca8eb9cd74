//! An agent's engine, and keeping its key from its tools.

use std::cell::LazyCell;
use std::sync::Arc;

use bailiwick_host::image::Image;
use bailiwick_host::secrets::{Secrets, Variables};
use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{SecretText, Transport};
use bailiwick_resolve::{Agent, AgentTool, Kind};

use super::{Error, Options};
use crate::engine::{Choice, Engine, Provider};

pub(super) fn engine(
    workspace: &Workspace,
    agent: &Agent,
    options: &Options,
) -> Result<Arc<dyn Engine>, Error> {
    let own = agent.definition.provider.as_ref();
    let written = own.or_else(|| agent.inheritance.nearest(|defaults| defaults.provider.as_ref()));
    let provider = |written| Provider::written(written, workspace, &options.tools.variables);
    Ok(options.engine.resolve(|| written.map(provider).transpose())?)
}

/// The host's variables for the agent's tools, without any that holds its key or another agent's. A tool
/// whose requests the host makes may share the key; a program may not.
pub(super) fn without_keys(
    workspace: &Workspace,
    agent: &Agent,
    image: Option<&Image>,
    engine: &dyn Engine,
    variables: &Variables,
) -> Result<Variables, Error> {
    // Most agents name no secret, and a policy takes a look at every skill.
    let policy = LazyCell::new(|| agent.policy(workspace.surroundings().home.as_deref()));
    let granted = workspace.secrets(variables)?;
    // These values are only compared, so any variable may be looked at.
    let secrets = granted.allowing(|_| true);
    let (names, keys) = workspace_keys(workspace, agent, &secrets)?;
    let is_key =
        |value: &str| keys.iter().any(|key| key == value.trim()) || engine.redact(value.to_owned()) != value;
    let (of_host, of_programs): (Vec<_>, Vec<_>) = agent
        .tools
        .iter()
        .filter_map(AgentTool::declared)
        .partition(|tool| matches!(tool.transport, Transport::Http { .. } | Transport::McpUrl { .. }));

    let credentials =
        image.iter().flat_map(|image| &image.terms().credentials).map(|credential| credential.name.as_str());
    let named = agent.definition.secrets.iter().map(|name| name.as_str()).chain(credentials);
    for name in named.chain(of_programs.iter().flat_map(|tool| tool.secrets())) {
        if secrets.get(name)?.is_some_and(|value| is_key(&value)) {
            return Err(Error::KeyAsSecret(name.to_owned()));
        }
    }

    for name in &agent.definition.secrets {
        granted.require_under(policy.as_ref().map_err(Clone::clone)?, name)?;
    }

    let stays_in_host = |name: &str| {
        image.is_none()
            && of_host.iter().any(|tool| tool.secrets().contains(&name))
            && policy.as_ref().is_ok_and(|policy| !policy.passes_env(name))
    };
    let mut variables = variables.clone();
    variables.retain(|name, value| {
        let holds_key = names.iter().any(|key| name == key.as_str()) || is_key(&value.to_string_lossy());
        name != Choice::KEY_VARIABLE && (!holds_key || name.to_str().is_some_and(stays_in_host))
    });
    Ok(variables)
}

/// The names in the `token` of every provider that the workspace declares, and the values of those that have one.
fn workspace_keys(
    workspace: &Workspace,
    agent: &Agent,
    secrets: &Secrets,
) -> Result<(Vec<String>, Vec<String>), Error> {
    let ladder = workspace.snapshot()?;
    let agents = ladder
        .winners(Kind::Agent)?
        .into_iter()
        .filter_map(|file| file.get::<bailiwick_manifest::Agent>().ok());
    let inherited = agent.inheritance.defaults().filter_map(|defaults| defaults.provider.clone());
    let providers = agents.filter_map(|agent| agent.provider.clone()).chain(inherited);
    let tokens: Vec<_> = providers.filter_map(|provider| provider.token).collect();
    let names: Vec<_> = tokens.iter().flat_map(SecretText::secrets).map(str::to_owned).collect();
    let values = names
        .iter()
        .filter_map(|name| secrets.get(name).ok()?)
        .map(|value| value.trim().to_owned())
        .collect();
    Ok((names, values))
}
