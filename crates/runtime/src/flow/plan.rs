//! All that a run will need, found before it spends anything.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{Assertion, Faults, Flow, Pin, Step, Target};
use bailiwick_resolve::{Agent, Kind, Resource, Snapshot, refuse_unenforced};
use serde_json::{Value, json};

use super::{Error, assertion, gate, schema};
use crate::agent::Output;
use crate::engine::Effort;

const ONE_STEP: &str = "1. [[agent]]";

#[derive(Debug)]
pub(super) struct Plan {
    /// The text of each flow.
    pub(super) texts: BTreeMap<String, String>,
    flows: BTreeMap<String, Flow>,
    /// Each agent that a step names, and those that they may consult.
    pub(super) agents: BTreeMap<String, Agent>,
    /// The schemas that steps name by file.
    schemas: BTreeMap<String, Value>,
    /// The flow at the top. An agent with a task is a flow of one step.
    pub(super) main: Flow,
}

impl Plan {
    /// `pinned` has the flows as the run first saw them.
    pub(super) fn new(
        workspace: &Workspace,
        ladder: &Snapshot,
        target: &Target,
        pinned: BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let mut main = Flow::read("", ONE_STEP).into_result().map_err(bailiwick_resolve::Error::from)?;
        main.steps.iter_mut().for_each(|step| step.target.value = target.clone());
        let mut plan = Self {
            texts: pinned,
            flows: BTreeMap::new(),
            agents: BTreeMap::new(),
            schemas: BTreeMap::new(),
            main,
        };
        plan.add(workspace, ladder, target, &mut Vec::new())?;
        if let Target::Flow(name) = target {
            plan.main = plan.flow(name)?.clone();
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        workspace: &Workspace,
        ladder: &Snapshot,
        target: &Target,
        callers: &mut Vec<String>,
    ) -> Result<(), Error> {
        let name = match target {
            Target::Agent(name) => return self.add_agent(ladder, name),
            Target::Flow(name) if self.flows.contains_key(name) => return Ok(()),
            Target::Flow(name) => name,
        };
        if callers.contains(name) || callers.len() > Flow::MAX_DEPTH {
            let chain = callers.join(" → ");
            return Err(Error::Invalid(format!(
                "flows call each other without end, or over {} deep: {chain} → {name}",
                Flow::MAX_DEPTH
            )));
        }
        let flow = self.read(ladder, name)?;
        callers.push(name.clone());
        for step in &flow.steps {
            let stand_in =
                step.on_fail.iter().map(|agent| (Target::Agent(agent.value.clone()), &agent.origin));
            for (value, origin) in stand_in.chain([(step.target.value.clone(), &step.target.origin)]) {
                self.add(workspace, ladder, &value, callers).map_err(|error| error.at(origin))?;
            }
            let fault = |message| Error::Invalid(format!("{}: {message}", step.target.origin));
            self.add_options(workspace, ladder, step).map_err(fault)?;
        }
        callers.pop();
        self.flows.insert(name.clone(), flow);
        Ok(())
    }

    fn read(&mut self, ladder: &Snapshot, name: &str) -> Result<Flow, bailiwick_resolve::Error> {
        let (file, text) = match self.texts.get(name) {
            Some(text) => (format!("flows/{name}.md"), text.clone()),
            None => {
                let resource = ladder.find(Kind::Flow, name, &Pin::Any)?;
                (resource.file(), resource.text()?.to_owned())
            }
        };
        let mut flow = Flow::read(&file, &text).into_result()?;
        // Where files are edited in place, a run that its flow's cap stopped can go on once that is raised.
        let present = ladder.lookup(Kind::Flow, name).ok().flatten().and_then(|file| file.get::<Flow>().ok());
        flow.budget = present.map_or(flow.budget, |present| present.budget);
        if !flow.frontmatter.unenforced.is_empty() {
            return Err(Faults(flow.frontmatter.unenforced.iter().map(refuse_unenforced).collect()).into());
        }
        self.texts.insert(name.to_owned(), text);
        Ok(flow)
    }

    fn add_agent(&mut self, ladder: &Snapshot, name: &str) -> Result<(), Error> {
        let mut pending = vec![name.to_owned()];
        while let Some(name) = pending.pop() {
            if let Entry::Vacant(place) = self.agents.entry(name) {
                let agent = ladder.agent(place.key())?;
                pending.extend(place.insert(agent).definition.agents.iter().map(|other| other.value.clone()));
            }
        }
        Ok(())
    }

    fn add_options(&mut self, workspace: &Workspace, ladder: &Snapshot, step: &Step) -> Result<(), String> {
        step.effort.as_deref().map(str::parse::<Effort>).transpose().map_err(|error| error.to_string())?;
        gate::previews(&step.preview).map_err(|error| format!("in `preview`, {error}"))?;
        for check in &step.verify {
            if let Assertion::Matches(pattern) = check {
                assertion::pattern(pattern)?;
            }
        }
        if let Some(Value::String(name)) = &step.schema {
            let schema = schema::named(workspace, ladder, name)
                .map_err(|error| format!("cannot use the schema {name}: {error}"))?;
            self.schemas.insert(name.clone(), schema);
        }
        self.schema(step).as_ref().map(Output::new).transpose().map(drop).map_err(|error| error.to_string())
    }

    pub(super) fn flow(&self, name: &str) -> Result<&Flow, Error> {
        self.flows.get(name).ok_or_else(|| Error::Invalid(format!("the run has no flow `{name}`")))
    }

    /// The other agents that `agent` may consult, and those that they may.
    pub(super) fn consulted_by<'a>(&'a self, agent: &'a str) -> BTreeSet<&'a str> {
        let (mut pending, mut found) = (vec![agent], BTreeSet::new());
        while let Some(asker) = pending.pop() {
            let named = self.agents.get(asker).into_iter().flat_map(|asker| &asker.definition.agents);
            pending
                .extend(named.map(|name| name.as_str()).filter(|name| *name != agent && found.insert(*name)));
        }
        found
    }

    /// What the step's reply must fit, if it must be JSON.
    pub(super) fn schema(&self, step: &Step) -> Option<Value> {
        match &step.schema {
            Some(Value::String(name)) => self.schemas.get(name).cloned(),
            written => written.clone().or(step.json.then(|| json!({}))),
        }
    }

    /// The agent in whose view the files and commands of a step with this target are taken.
    pub(super) fn last_agent<'a>(&'a self, target: &'a Target) -> &'a str {
        let last_of = |name| self.flows.get(name)?.steps.iter().max_by_key(|step| step.number);
        match target {
            Target::Agent(name) => name,
            Target::Flow(name) => last_of(name).map_or(name, |step| self.last_agent(&step.target)),
        }
    }
}

/// A flow for its frontmatter, even if its steps are broken: it must still start, so that someone hears that it fails.
pub(crate) fn keys_of(file: &Resource) -> Result<Arc<Flow>, bailiwick_resolve::Error> {
    let without_steps = || {
        let text = file.text().ok()?;
        let end = text.match_indices("\n---").next()?.0;
        Flow::read("", &format!("{}\n---\n{ONE_STEP}", text.get(..end)?)).into_result().ok()
    };
    file.get().or_else(|error| without_steps().map(Arc::new).ok_or(error))
}
