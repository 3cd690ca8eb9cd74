//! Holding one step's model calls to the budgets over it.

use bailiwick_capsule::BoxError;
use bailiwick_manifest::Provider;
use bailiwick_resolve::Agent;
use parking_lot::Mutex;

use super::session::Session;
use super::stop::Stop;
use crate::agent::{self, ModelCall};
use crate::budget::{self, Budgeted, Cap, Charge, cost_of};
use crate::engine::{ErrorKind, Usage};
use crate::runs::Status;
use crate::runs::journal::Event;

/// The meter of one try at a step. What a consulted agent spends counts against those who asked it too.
pub(super) struct Tab<'a> {
    session: &'a Session<'a>,
    key: &'a str,
    flows: &'a [Budgeted<'a>],
    /// Why the step must stop. It is kept here, as a consulted agent's error only reaches the model that asked.
    stop: Mutex<Option<Stop>>,
}

impl<'a> Tab<'a> {
    pub(super) fn new(session: &'a Session<'a>, key: &'a str, flows: &'a [Budgeted<'a>]) -> Self {
        Self { session, key, flows, stop: Mutex::default() }
    }

    /// Stops the step at its next model call.
    pub(super) fn stop_for(&self, stop: Stop) {
        self.stop.lock().get_or_insert(stop);
    }

    /// What came of a task that this metered.
    pub(super) fn settle<T>(&self, outcome: Result<T, agent::Error>) -> Result<T, Stop> {
        if let Some(stop) = self.stop.lock().take() {
            return Err(stop);
        }
        outcome.or_else(|error| {
            self.session.check_time(None)?;
            Err(match error {
                agent::Error::TimedOut(_) => Stop::failed(Stop::TIMED_OUT),
                agent::Error::Stopped(_) | agent::Error::EmptyPrompt => Stop::settled(Status::Failed, error),
                agent::Error::Engine(error) if error.kind() == ErrorKind::Setup => Stop::halted(error),
                _ => Stop::failed(error),
            })
        })
    }

    fn spenders<'c>(&'c self, call: &ModelCall<'c>) -> Vec<Budgeted<'c>> {
        let names = call.askers.iter().map(String::as_str).chain([call.agent]);
        names
            .map(|name| (name, self.session.plan.agents.get(name).and_then(|agent| agent.definition.budget)))
            .collect()
    }

    fn caps(&self, call: &ModelCall<'_>) -> Vec<Cap> {
        self.session.meter.caps(&self.spenders(call), self.flows)
    }

    fn refuse(&self, error: budget::Error) -> BoxError {
        if !error.is_one_agents() {
            self.stop_for(Stop::halted(&error));
        }
        error.into()
    }
}

impl agent::Meter for Tab<'_> {
    fn before(&self, call: &ModelCall<'_>) -> Result<(), BoxError> {
        if self.stop.lock().is_some() {
            return Err("the run has been stopped".into());
        }
        self.session.meter.admit(&self.caps(call)).map_err(|error| self.refuse(error))
    }

    fn after(&self, call: &ModelCall<'_>, usage: Option<&Usage>) -> Result<(), BoxError> {
        let Some(usage) = usage else { return Ok(()) };
        let names = |named: &[Budgeted<'_>]| named.iter().map(|(name, _)| (*name).to_owned()).collect();
        let cost = cost_of(
            usage,
            call.model,
            self.session.plan.agents.get(call.agent).into_iter().flat_map(providers),
        );
        let charge = Charge {
            agents: names(&self.spenders(call)),
            flows: names(self.flows),
            model: call.model.to_owned(),
            cost,
        };
        let charged = self.session.meter.charge(&charge, &self.caps(call));
        self.session
            .record(self.key, Event::Charged { charge })
            .unwrap_or_else(|error| self.stop_for(error.into()));
        charged.map_err(|error| self.refuse(error))
    }
}

/// The agent's own `provider`, and each that the tiers hand down.
pub(super) fn providers(agent: &Agent) -> impl Iterator<Item = &Provider> {
    agent
        .definition
        .provider
        .iter()
        .chain(agent.inheritance.defaults().filter_map(|defaults| defaults.provider.as_ref()))
}
