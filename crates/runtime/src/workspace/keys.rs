//! An agent's engine, and keeping its key from its tools.

use std::sync::Arc;

use bailiwick_host::image::Image;
use bailiwick_host::secrets::Variables;
use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::Transport;
use bailiwick_resolve::{Agent, AgentTool};

use super::{Chain, Error, Options};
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

/// The host's variables for the agent's tools, without any that holds the key of an engine in the chain. A tool
/// whose requests the host makes may share the key; a program may not.
pub(super) fn without_keys(
    workspace: &Workspace,
    agent: &Agent,
    image: Option<&Image>,
    chain: &Chain,
    variables: &Variables,
) -> Result<Variables, Error> {
    let is_key = |value: &str| chain.iter().any(|(_, engine)| engine.redact(value.to_owned()) != value);
    let (of_host, of_programs): (Vec<_>, Vec<_>) = agent
        .tools
        .iter()
        .filter_map(AgentTool::declared)
        .partition(|tool| matches!(tool.transport, Transport::Http { .. } | Transport::McpUrl { .. }));

    let credentials =
        image.iter().flat_map(|image| &image.terms().credentials).map(|credential| credential.name.as_str());
    let named = agent.definition.secrets.iter().map(|name| name.as_str()).chain(credentials);
    let secrets = workspace.secrets(variables)?;
    for name in named.chain(of_programs.iter().flat_map(|tool| tool.secrets())) {
        if secrets.get(name)?.is_some_and(|value| is_key(&value)) {
            return Err(Error::KeyAsSecret(name.to_owned()));
        }
    }

    let policy = agent.policy(workspace.surroundings().home.as_deref())?;
    let stays_in_host = |name: &str| {
        image.is_none()
            && !policy.passes_env(name)
            && of_host.iter().any(|tool| tool.secrets().contains(&name))
    };
    let mut variables = variables.clone();
    variables.retain(|name, value| {
        name != Choice::KEY_VARIABLE
            && (!is_key(&value.to_string_lossy()) || name.to_str().is_some_and(stays_in_host))
    });
    Ok(variables)
}
