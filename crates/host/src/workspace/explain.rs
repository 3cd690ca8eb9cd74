//! What is on the ladder, and why one thing wins.

use std::sync::Arc;

use bailiwick_manifest::{Pin, Reference, Setting};
use bailiwick_resolve::{
    Agent, Ceiling, Composition, Definition, Inheritance, Kind, Prose, Resource, Snapshot, Tier,
};
use rayon::prelude::*;
use semver::Version;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Error, Workspace};

/// One resource, for showing to a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// What it is.
    pub kind: Kind,
    /// Its name on the ladder.
    pub name: String,
    /// Its version, if it has one.
    pub version: Option<Version>,
    /// Where it lives.
    pub tier: Tier,
    /// Its file.
    pub path: String,
    /// What it says that it is for.
    pub description: Option<String>,
    /// Whether its file has errors.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub broken: bool,
}

impl Listing {
    pub(super) fn new(resource: &Resource) -> Self {
        let definition = resource.definition().ok();
        Self {
            kind: resource.kind(),
            name: resource.name().to_owned(),
            version: resource.version().cloned(),
            tier: resource.tier(),
            path: resource.file(),
            description: definition.and_then(Definition::description).map(str::to_owned),
            broken: definition.is_none(),
        }
    }

    fn all(resources: &[Arc<Resource>]) -> Vec<Self> {
        resources.iter().map(|resource| Self::new(resource)).collect()
    }
}

/// What a reference resolves to, and where each part of it came from.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The resource that wins.
    #[serde(flatten)]
    pub winner: Listing,
    /// The others of its name that it hides.
    pub shadows: Vec<Listing>,
    /// Nearer ones that the pin ruled out.
    pub passed_over: Vec<Listing>,
    /// A manifest's bases, nearest first.
    pub bases: Vec<Listing>,
    /// The composed value.
    pub value: Value,
    /// Each key, with its file and line and what it replaced.
    pub origins: Vec<Setting>,
    /// The tools, skills, knowledge and memory that an agent gets.
    pub resources: Vec<Listing>,
    /// The prose that goes before an agent's prompt, farthest first.
    pub prose: Vec<Prose>,
    /// The layers that narrow its policy.
    pub ceilings: Vec<Ceiling>,
}

impl Workspace {
    /// What a reference can reach, of one kind or of all. With `agent`, on that agent's own ladder.
    ///
    /// # Errors
    /// If a folder cannot be listed, or there is no such agent.
    pub fn list(&self, kind: Option<Kind>, agent: Option<&str>) -> Result<Vec<Listing>, Error> {
        let ladder = self.ladder(agent, kind)?;
        let mut all = Vec::new();
        for kind in
            Kind::ALL.into_iter().filter(|each| kind.map_or(!each.accumulates(), |kind| kind == *each))
        {
            let is_reachable = |resource: &&Arc<Resource>| {
                let pin = resource.version().map_or(Pin::Any, |version| Pin::Exact(version.clone()));
                let winner = ladder.lookup_pinned(kind, resource.name(), &pin).ok().flatten();
                kind.accumulates() || winner.is_none_or(|winner| Arc::ptr_eq(winner, resource))
            };
            all.par_extend(
                ladder
                    .resources(kind)?
                    .into_par_iter()
                    .filter(is_reachable)
                    .map(|resource| Listing::new(resource)),
            );
        }
        Ok(all)
    }

    /// Explains a reference. Without `kind` it is a manifest, else an agent, else the first kind that has the name.
    ///
    /// # Errors
    /// If nothing has the name, or the winner or something that it needs is broken.
    pub fn explain(
        &self,
        reference: &str,
        kind: Option<Kind>,
        agent: Option<&str>,
    ) -> Result<Explanation, Error> {
        let plain = self.ladder(agent, Some(Kind::Manifest))?;
        let is_manifest =
            |name: Reference| plain.namesakes(Kind::Manifest, &name.name).is_ok_and(|all| !all.is_empty());
        let kind = kind.or_else(|| reference.parse().is_ok_and(is_manifest).then_some(Kind::Manifest));
        let ladder = if kind == Some(Kind::Manifest) { plain } else { self.ladder(agent, kind)? };
        let has_name = |kind: &Kind| {
            parse(reference, *kind)
                .is_ok_and(|it| ladder.namesakes(*kind, &it.name).is_ok_and(|all| !all.is_empty()))
        };
        let kind = kind.or_else(|| Kind::ALL.into_iter().find(has_name));
        let is_near = |kind: &Kind| ladder.nearest_name(*kind, reference).is_some();
        let Some(kind) = kind.or_else(|| Kind::ALL.into_iter().find(is_near)) else {
            return Err(Error::Unknown(reference.to_owned()));
        };
        Ok(Explanation::new(&ladder, kind, &parse(reference, kind)?)?)
    }

    fn ladder(&self, agent: Option<&str>, kind: Option<Kind>) -> Result<Snapshot, Error> {
        let snapshot = self.snapshot()?;
        Ok(match agent {
            Some(name) => snapshot.ladder_of(snapshot.find(Kind::Agent, name, &Pin::Any)?)?,
            None if matches!(kind, Some(Kind::Manifest | Kind::Agent)) => snapshot,
            None => in_use(&snapshot)?,
        })
    }
}

/// The ladder, with `.agents/` if any agent opts in to it.
pub(super) fn in_use(snapshot: &Snapshot) -> Result<Snapshot, bailiwick_resolve::Error> {
    let opts_in =
        |agent: &&Arc<Resource>| agent.get::<bailiwick_manifest::Agent>().is_ok_and(|agent| agent.workspace);
    Ok(if snapshot.winners(Kind::Agent)?.iter().any(opts_in) {
        snapshot.with_shared()
    } else {
        snapshot.clone()
    })
}

fn parse(reference: &str, kind: Kind) -> Result<Reference, bailiwick_resolve::Error> {
    let name = reference.strip_suffix("@latest").unwrap_or(reference);
    Ok(if kind.is_versioned() { reference.parse()? } else { Reference::named(name) })
}

impl Explanation {
    fn new(ladder: &Snapshot, kind: Kind, reference: &Reference) -> Result<Self, bailiwick_resolve::Error> {
        let resolution = ladder.explain(kind, reference)?;
        let definition = resolution.winner.definition()?;
        let mut explanation = Self {
            winner: Listing::new(&resolution.winner),
            shadows: if kind.accumulates() { Vec::new() } else { Listing::all(&resolution.shadows) },
            passed_over: Listing::all(&resolution.passed_over),
            bases: Vec::new(),
            value: value_of(&resolution.winner, definition),
            origins: definition
                .frontmatter()
                .map(|frontmatter| frontmatter.settings.clone())
                .unwrap_or_default(),
            resources: Vec::new(),
            prose: Vec::new(),
            ceilings: Vec::new(),
        };
        match kind {
            Kind::Manifest => explanation
                .add_composition(&ladder.compose_manifest(&resolution.winner)?, &ladder.inheritance()?),
            Kind::Agent => explanation.add_agent(&ladder.agent_from(&resolution.winner)?)?,
            Kind::AgentsMd | Kind::Policy => explanation.add_inheritance(&ladder.inheritance()?),
            _ => {}
        }
        Ok(explanation)
    }

    fn add_inheritance(&mut self, inheritance: &Inheritance) {
        (self.origins, self.prose, self.ceilings) =
            (inheritance.settings(), inheritance.prose(), inheritance.ceilings(&[]));
    }

    fn add_composition(&mut self, composition: &Composition, inheritance: &Inheritance) {
        self.add_inheritance(inheritance);
        self.bases = Listing::all(composition.lineage().get(1..).unwrap_or_default());
        self.value = composition.merged().to_json();
        self.origins.splice(..0, composition.merged().settings());
    }

    fn add_agent(&mut self, agent: &Agent) -> Result<(), bailiwick_resolve::Error> {
        let tools: Vec<_> = agent.tools.iter().map(|tool| &tool.resource).collect();
        let (knowledge, memory) =
            (agent.ladder.winners(Kind::Knowledge)?, agent.ladder.winners(Kind::Memory)?);
        let resources = tools.into_iter().chain(agent.skills()).chain(knowledge).chain(memory);
        self.resources = resources.map(|resource| Listing::new(resource)).collect();
        (self.origins, self.prose, self.ceilings) =
            (agent.settings(), agent.inheritance.prose(), agent.ceilings());

        let names =
            |kind| self.resources.iter().filter(move |each| each.kind == kind).map(|each| each.name.as_str());
        let (own, inherited) = (&agent.definition, &agent.inheritance);
        let composed = json!({
            "name": agent.name(),
            "prompt": agent.prompt(),
            "tools": agent.groups.iter().map(|group| group.as_str()).chain(names(Kind::Tool)).collect::<Value>(),
            "skills": names(Kind::Skill).collect::<Value>(),
            "knowledge": names(Kind::Knowledge).collect::<Value>(),
            "memory": names(Kind::Memory).collect::<Value>(),
            "timezone": inherited.nearest(|defaults| defaults.timezone.as_ref()),
            "notify": inherited.nearest(|defaults| defaults.notify.as_ref()),
            "budget": own.budget.or(inherited.nearest(|defaults| defaults.budget)),
            "provider": own.provider.as_ref().or(inherited.nearest(|defaults| defaults.provider.as_ref())),
            "network": own.network.as_ref().or(inherited.nearest(|defaults| defaults.network.as_ref())),
            "policy": agent.grants().ok().map(|layer| layer.document),
        });
        if let (Value::Object(value), Value::Object(composed)) = (&mut self.value, composed) {
            value.extend(composed);
        }
        Ok(())
    }
}

fn value_of(resource: &Resource, definition: &Definition) -> Value {
    match definition {
        Definition::Agent(agent) => json!(**agent),
        Definition::Skill(skill) => json!(**skill),
        Definition::Tool(tool) => json!(**tool),
        Definition::Flow(flow) => json!(**flow),
        Definition::Eval(eval) => json!(**eval),
        Definition::DeliverableSpec(spec) => json!(**spec),
        Definition::AgentsMd(defaults) => json!(**defaults),
        Definition::Policy(policy) => json!(**policy),
        _ => resource.text().ok().into(),
    }
}
