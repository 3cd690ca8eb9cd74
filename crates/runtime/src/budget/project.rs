//! Budgets for an Axon project, whose requests belong to no run.

use std::sync::Arc;

use bailiwick_capsule::BoxError;
use bailiwick_host::workspace::{self, Workspace};
use bailiwick_resolve::{Inheritance, Tier};

use super::{Charge, Error, Meter, cost_of};
use crate::agent::{self, ModelCall};
use crate::engine::Usage;

/// Holds a project's model calls to the budgets of its tiers, as they now are. A cap for a run holds for the meter's
/// whole life. There is none for a project that has no budget and is in no account.
pub fn for_project(workspace: &Workspace) -> Result<Option<Arc<dyn agent::Meter>>, Error> {
    let inheritance = workspace.snapshot()?.inheritance().map_err(workspace::Error::from)?;
    let meter = Meter::new(workspace, &inheritance)?;
    let is_needed = !meter.of_tiers.is_empty() || workspace.tiers().folder(Tier::Org).is_some();
    Ok(is_needed.then(|| Arc::new(ProjectMeter { meter, inheritance }) as _))
}

struct ProjectMeter {
    meter: Meter,
    inheritance: Inheritance,
}

impl agent::Meter for ProjectMeter {
    fn before(&self, _: &ModelCall<'_>) -> Result<(), BoxError> {
        Ok(self.meter.admit(&self.meter.of_tiers)?)
    }

    fn after(&self, call: &ModelCall<'_>, usage: Option<&Usage>) -> Result<(), BoxError> {
        let Some(usage) = usage else { return Ok(()) };
        let cost = cost_of(
            usage,
            call.model,
            self.inheritance.defaults().filter_map(|defaults| defaults.provider.as_ref()),
        );
        let charge = Charge { agents: Vec::new(), flows: Vec::new(), model: call.model.to_owned(), cost };
        Ok(self.meter.charge(&charge, &self.meter.of_tiers)?)
    }
}
