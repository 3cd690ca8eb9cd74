//! Dollars, by whose calls they paid for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Whose calls count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Scope {
    Everyone,
    Agent(String),
    Flow(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    usd: f64,
    agents: BTreeMap<String, f64>,
    flows: BTreeMap<String, f64>,
}

impl Totals {
    /// Counts a call that these agents made in these flows.
    pub(super) fn add(&mut self, agents: &[String], flows: &[String], usd: f64) {
        self.usd += usd;
        for (totals, names) in [(&mut self.agents, agents), (&mut self.flows, flows)] {
            names.iter().for_each(|name| *totals.entry(name.clone()).or_default() += usd);
        }
    }

    pub(super) fn of(&self, scope: &Scope) -> f64 {
        match scope {
            Scope::Everyone => self.usd,
            Scope::Agent(name) => self.agents.get(name).copied().unwrap_or_default(),
            Scope::Flow(name) => self.flows.get(name).copied().unwrap_or_default(),
        }
    }
}
