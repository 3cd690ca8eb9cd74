//! The files that say what is run next, and with which grants and secrets. An agent that could write or make one would
//! have those in a later step.

use std::collections::BTreeSet;

use bailiwick_policy::{Access, Decision, Document, Layer, Policy, escape_path};
use bailiwick_resolve::{Agent, Kind, Tier};
use camino::Utf8PathBuf;

use super::Error;

/// Their names in any tier, apart from the agents' own.
pub(crate) const AUTHORITY: &str = "AGENTS.md axon.config.ts evals flows manifests modules policy.json policy.yaml \
    policy.yml secrets.json tools workspace-manifests";

/// The agent's policy with no leave to add an agent, and the paths to protect from it.
pub(super) fn kept_from(agent: &Agent, policy: Policy) -> Result<(Policy, BTreeSet<Utf8PathBuf>), Error> {
    // The usual grants reach none of them.
    if agent.definition.policy.is_none() {
        return Ok((policy, BTreeSet::new()));
    }
    let ladder = agent.ladder.with_shared();
    let mut paths = BTreeSet::from_iter(ladder.tiers().markers());
    for (tier, folder) in ladder.folders() {
        paths.extend(AUTHORITY.split_whitespace().map(|name| folder.join(name)));
        paths.extend((tier != Tier::Project).then(|| folder.join("agents")));
    }
    let mut folders = Vec::new();
    for file in agent.ladder.winners(Kind::Agent)? {
        let folder = policy.root().join("agents").join(file.name());
        paths.extend(["agent.md", "modules", "tools"].map(|name| folder.join(name)));
        folders.push(folder);
        let Ok(other) = agent.ladder.agent_from(file) else { continue };
        let programs = other.tools.iter().filter_map(|tool| other.ladder.program(&tool.resource));
        paths.extend(programs.flat_map(|program| program.searched).chain(file.path()));
    }
    Ok((with_no_agent_but(folders, policy)?, paths))
}

/// Protecting all of `agents/` would take each agent's memory and outputs too.
fn with_no_agent_but(folders: Vec<Utf8PathBuf>, policy: Policy) -> Result<Policy, Error> {
    let all = policy.root().join("agents");
    if policy.names_exactly(Access::Write, &all)
        || policy.write(&all.join("any-name/agent.md")).decision() == Decision::Deny
    {
        return Ok(policy);
    }
    let mut document = Document::default();
    let rules = &mut document.fs.get_or_insert_default().deny.write.0;
    rules.push("./agents/*".to_owned());
    rules.extend(folders.iter().map(|folder| format!("!{}", escape_path(folder.as_str()))));
    let layer = Layer::new("the guard against new agents, which a grant of `./agents` lifts", document);
    Ok(policy.narrow(layer).map_err(bailiwick_resolve::Error::from)?)
}
