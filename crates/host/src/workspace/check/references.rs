//! The faults that one file cannot show by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_manifest::{
    Code, Diagnostic, Flow, Frontmatter, Group, Located, Notify, Origin, Pin, Report, Severity, Target, Tool,
    Transport, WrittenPolicy, nearest,
};
use bailiwick_mount::{check_deliverable, check_seeds};
use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_resolve::{Agent, Definition, Error, Kind, Resource, Snapshot};
use camino::Utf8Path;

pub(super) struct Checker<'a> {
    pub(super) ladder: &'a Snapshot,
    /// How grave a name is that nothing defines.
    pub(super) missing: Severity,
    pub(super) root: &'a Utf8Path,
    pub(super) home: Option<&'a Utf8Path>,
}

impl Checker<'_> {
    pub(super) fn check(&self, resource: &Arc<Resource>) -> Vec<Diagnostic> {
        let mut found = resource.diagnostics().to_vec();
        #[cfg(all(feature = "tools", unix))]
        found.extend(crate::tools::check::tool_file(resource));
        let pin = resource
            .version()
            .filter(|_| resource.kind() == Kind::Manifest)
            .map_or(Pin::Any, |own| Pin::Exact(own.clone()));
        if let Err(error @ Error::Ambiguous { .. }) =
            self.ladder.lookup_pinned(resource.kind(), resource.name(), &pin)
        {
            found.extend(error.at(&resource.origin()));
        }
        let Ok(definition) = resource.definition() else { return found };
        let mut mentioned = match definition {
            Definition::Manifest(_) => match self.ladder.compose_manifest(resource) {
                Ok(composition) => {
                    let Report { value, diagnostics } = composition.rehearse();
                    value.iter().flat_map(check_seeds).chain(diagnostics).collect()
                }
                Err(error) => return found.into_iter().chain(error.at(&resource.origin())).collect(),
            },
            Definition::Agent(agent) => self.agent(resource, agent),
            Definition::Skill(skill) => {
                other_name(resource, skill.name.as_deref(), &skill.frontmatter).into_iter().collect()
            }
            Definition::Tool(tool) => self.missing_program(resource, tool).into_iter().collect(),
            Definition::Flow(flow) => self.endless_calls(resource.name(), flow).into_iter().collect(),
            Definition::DeliverableSpec(spec) => {
                check_deliverable(spec, &resource.origin()).into_iter().collect()
            }
            Definition::Policy(policy) => self.linked_grants(policy),
            _ => Vec::new(),
        };
        for (kind, name) in crate::workspace::uses::named_by(definition) {
            mentioned.extend(
                self.ladder
                    .find(kind, &name, &Pin::Any)
                    .err()
                    .into_iter()
                    .flat_map(|error| error.at(&name.origin)),
            );
        }
        mentioned
            .iter_mut()
            .filter(|fault| fault.code == "not-found")
            .for_each(|fault| fault.severity = self.missing);
        found.append(&mut mentioned);
        found
    }

    /// A workspace's tool may leave its program to each agent that has the tool.
    fn missing_program(&self, resource: &Resource, tool: &Tool) -> Option<Diagnostic> {
        let agents = || self.ladder.winners(Kind::Agent).unwrap_or_default();
        let finds_it = |agent: &Arc<Resource>| {
            self.ladder.ladder_of(agent).is_ok_and(|own| own.program(resource).is_some())
        };
        missing_program(self.ladder, resource, tool).filter(|_| !agents().into_iter().any(finds_it))
    }

    /// Each of an agent's `secrets` that a ceiling keeps out, which stops its runs.
    fn withheld_secrets(&self, agent: &Agent) -> Vec<Diagnostic> {
        let names = &agent.definition.secrets;
        let Some(Ok(policy)) = (!names.is_empty()).then(|| agent.policy(self.home)) else {
            return Vec::new();
        };
        let warn = |name: &Located<String>| {
            let layer = &policy.env_withheld_by(name)?.name;
            let message = format!(
                "`env.allow` in {layer} keeps the secret `{}` out, so the agent cannot run",
                name.value
            );
            Some(name.origin.warning("no-effect", message, "add the name there, or remove it here"))
        };
        names.iter().filter_map(warn).collect()
    }

    fn agent(&self, resource: &Arc<Resource>, agent: &bailiwick_manifest::Agent) -> Vec<Diagnostic> {
        let resolved = self.ladder.agent_from(resource);
        let is_preview = self.ladder.tiers().preview().is_ok_and(|preview| preview.is_some());
        let refused = resolved.iter().filter(|_| is_preview).find_map(|agent| agent.policy(self.home).err());
        let tools = resolved.iter().flat_map(|agent| agent.tools.iter().map(|tool| (&agent.ladder, tool)));
        let programs: Vec<_> = tools
            .filter_map(|(ladder, tool)| missing_program(ladder, &tool.resource, tool.declared()?))
            .collect();
        let withheld: Vec<_> = resolved.iter().flat_map(|agent| self.withheld_secrets(agent)).collect();
        let errors = [resolved.err(), self.ladder.compose_agent(resource).err()];
        let mut found: Vec<_> =
            errors.into_iter().flatten().flat_map(|error| error.at(&resource.origin())).collect();
        let refused = refused.into_iter().flat_map(|error| error.at(&resource.origin()));
        found.extend(refused.filter(|fault| fault.code == "preview-host"));
        found.extend(programs.into_iter().chain(withheld));
        found.extend(agent.policy.iter().flat_map(|policy| self.linked_grants(policy)));
        let Ok(ladder) = self.ladder.ladder_of(resource) else { return found };
        let is_tool = |name: &str| ladder.lookup(Kind::Tool, name).is_ok_and(|tool| tool.is_some());
        for grant in agent
            .tools
            .iter()
            .flatten()
            .filter(|grant| Group::named(&grant.name) == Some(Group::Hosted) && !is_tool(&grant.name))
        {
            let message =
                format!("`{}` is a group of foldrun's own service, and grants nothing here", grant.name);
            found.push(grant.origin.warning("no-effect", message, "remove it, or add a tool of that name"));
        }
        for name in
            agent.disallowed_tools.iter().filter(|name| Group::named(name).is_none() && !is_tool(name))
        {
            let tools = ladder.winners(Kind::Tool).unwrap_or_default();
            if let Some(meant) = nearest(
                name,
                tools.iter().map(|tool| tool.name()).chain(["read", "write", "code", "bash", "web"]),
            ) {
                let message = format!("there is no tool `{}` to disallow", name.value);
                found.push(name.origin.error("not-found", message, format!("did you mean `{meant}`?")));
            }
        }
        found
    }

    /// Follows the flows that a flow calls, a level at a time, each with the step of its own that leads there.
    fn endless_calls(&self, name: &str, flow: &Flow) -> Option<Diagnostic> {
        let mut level: BTreeMap<_, _> = called_by(flow).collect();
        for _ in 0..Flow::MAX_DEPTH {
            if let Some(step) = level.get(name) {
                let message = format!("this step leads back to the flow `{name}`");
                return Some(step.error("flow-cycle", message, "repeat with `loop` instead"));
            }
            let mut next = BTreeMap::new();
            for (callee, step) in level {
                let inner =
                    self.ladder.lookup(Kind::Flow, &callee).ok().flatten().and_then(|it| it.get().ok());
                next.extend(
                    inner.iter().flat_map(|it| called_by(it)).map(|(callee, _)| (callee, step.clone())),
                );
            }
            level = next;
        }
        let message = format!("from this step, flows call each other over {} deep", Flow::MAX_DEPTH);
        Some(level.values().next()?.error("too-deep", message, "join some of them, or end their cycle"))
    }

    fn linked_grants(&self, written: &WrittenPolicy) -> Vec<Diagnostic> {
        let anchors = Anchors::new(self.root).with_optional_home(self.home);
        let Ok(policy) = Policy::new(Layer::new("", written.document.clone()), &anchors) else {
            return Vec::new();
        };
        let findings = policy.on_disk().linked_grants().into_iter().map(|(_, finding)| finding);
        findings
            .map(|finding| {
                written.origin_of(&finding.key).warning(finding.code, finding.message, finding.fix)
            })
            .collect()
    }
}

fn called_by(flow: &Flow) -> impl Iterator<Item = (String, Origin)> {
    flow.steps.iter().filter_map(|step| match &step.target.value {
        Target::Flow(name) => Some((name.clone(), step.target.origin.clone())),
        Target::Agent(_) => None,
    })
}

fn other_name(resource: &Resource, name: Option<&str>, frontmatter: &Frontmatter) -> Option<Diagnostic> {
    let message = format!(
        "this skill is known as `{}`, not `{}`",
        resource.name(),
        name.filter(|name| *name != resource.name())?
    );
    Some(frontmatter.origin_of("name").warning(
        "invalid-name",
        message,
        "give the skill and its folder one name",
    ))
}

fn missing_program(ladder: &Snapshot, resource: &Resource, tool: &Tool) -> Option<Diagnostic> {
    let Transport::Script { code: Code::File(program), .. } = &tool.transport else { return None };
    let is_missing = resource.path().is_some() && ladder.program(resource).is_none();
    let (message, fix) = (
        format!("there is no program `{program}`"),
        "give its path from this file's folder, or put it in `scripts/`",
    );
    is_missing.then(|| tool.frontmatter.origin_of("run").error("not-found", message, fix))
}

/// The faults of ceilings further up, and each `notify:` that drops what a farther one had.
pub(super) fn inheritance(ladder: &Snapshot) -> Vec<Diagnostic> {
    let inheritance = match ladder.inheritance() {
        Ok(inheritance) => inheritance,
        Err(error) => return error.at(&Origin::start("", "")),
    };
    let notifying: Vec<_> =
        inheritance.defaults().filter_map(|file| Some((file.notify.as_ref()?, &file.frontmatter))).collect();
    let warn = |((farther, of_farther), (nearer, of_nearer)): (
        &(&Notify, &Frontmatter),
        &(&Notify, &Frontmatter),
    )| {
        let kept = parts(nearer);
        let dropped: Vec<_> = parts(farther).into_iter().filter(|part| !kept.contains(part)).collect();
        let message = format!(
            "this replaces all of the `notify` at {}, and drops `{}`",
            of_farther.origin_of("notify"),
            dropped.join("`, `")
        );
        let fix = "repeat here what should stay, or remove the key to inherit it";
        (!dropped.is_empty()).then(|| of_nearer.origin_of("notify").warning("notify-dropped", message, fix))
    };
    notifying.iter().zip(notifying.iter().skip(1)).filter_map(warn).collect()
}

fn parts(notify: &Notify) -> Vec<&str> {
    let targets = notify.email.iter().map(String::as_str).chain(notify.url.iter().map(|url| url.as_str()));
    targets.chain(notify.events.iter().map(|event| event.as_str())).collect()
}
