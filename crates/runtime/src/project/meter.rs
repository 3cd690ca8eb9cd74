//! What a project's model calls answer to: its tiers' budgets, and the host's own meter.

use std::sync::Arc;

use bailiwick_capsule::BoxError;

use super::Error;
use super::edition::Edition;
use crate::agent::{Meter, ModelCall};
use crate::budget;
use crate::engine::Usage;

pub(super) struct Meters {
    budget: Option<Arc<dyn Meter>>,
    hosts: Option<Arc<dyn Meter>>,
}

impl Meters {
    pub(super) fn of(edition: &Edition) -> Result<&Self, Error> {
        let read = || {
            let budget = budget::for_project(edition.tools.workspace()).map_err(Error::refused)?;
            Ok(Self { budget, hosts: edition.common.settings.meter.clone() })
        };
        match edition.meters.get() {
            Some(meters) => Ok(meters),
            None => read().map(|meters| edition.meters.get_or_init(|| meters)),
        }
    }
}

impl Meter for Meters {
    /// The budget goes first, as it needs no `after` for a call that the host then stops.
    fn before(&self, call: &ModelCall<'_>) -> Result<(), BoxError> {
        self.budget.iter().chain(&self.hosts).try_for_each(|meter| meter.before(call))
    }

    fn after(&self, call: &ModelCall<'_>, usage: Option<&Usage>) -> Result<(), BoxError> {
        let outcomes = self.budget.iter().chain(&self.hosts).map(|meter| meter.after(call, usage));
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }
}
