//! Caps on what models may cost: for a run, an agent, a flow, a workspace and an account, across processes.
//!
//! A call may start while every cap over it has room, and is charged when it ends. So a cap is passed by no more
//! than the calls that were in flight when it was reached.

mod ledger;
mod price;
mod project;
mod totals;

use std::fmt;

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{Budget, Window};
use bailiwick_resolve::{Inheritance, Tier};
use camino::{Utf8Path, Utf8PathBuf};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::ledger::Ledger;
pub(crate) use self::price::cost_of;
pub use self::project::for_project;
use self::totals::{Scope, Totals};
use crate::runs::{self, Cost, Time, time};

/// Ten dimes are a dollar, though their sum in floating point is less.
const ROUNDING: f64 = 1e-10;

/// Why a budget stops a model call.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A cap has no room left.
    #[error("{cap} is used up: ${spent:.4} is spent")]
    Reached {
        /// The cap.
        cap: Cap,
        /// What is spent in its window.
        spent: f64,
    },
    /// A cap applies to a call whose cost is not known.
    #[error(
        "{cap} cannot be held, as the cost of a call to `{model}` is not known: the provider must report it, or \
         report its tokens for a model that is in `provider.prices`"
    )]
    Unpriced {
        /// The cap.
        cap: Cap,
        /// The model's id.
        model: String,
    },
    /// The files that set the budgets cannot be read.
    #[error(transparent)]
    Workspace(#[from] bailiwick_host::workspace::Error),
    /// A window cannot be placed.
    #[error("{0}")]
    Zone(String),
    /// What was spent cannot be read, or recorded.
    #[error("a budget cannot be held: {0}")]
    Ledger(#[from] runs::Error),
}

impl Error {
    /// Whether only one agent is stopped, and others could go on.
    pub(crate) fn is_one_agents(&self) -> bool {
        matches!(self, Self::Reached { cap: Cap { scope: Scope::Agent(_), .. }, .. })
    }
}

/// One `budget`, and whose it is.
#[derive(Debug, Clone)]
pub struct Cap {
    holder: String,
    scope: Scope,
    usd: f64,
    per: Window,
    /// Which of the meter's owners keeps its ledger.
    owner: usize,
}

impl Cap {
    fn new(budget: Option<Budget>, holder: String, scope: Scope, owner: usize) -> Option<Self> {
        match budget? {
            Budget::Capped { usd, per } => Some(Self { holder, scope, usd, per, owner }),
            Budget::Unlimited => None,
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = match self.per {
            Window::Run => "run",
            Window::Day => "day",
            Window::Week => "week",
            Window::Month => "month",
        };
        write!(formatter, "the budget of {} (${} a {per})", self.holder, self.usd)
    }
}

/// One model call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Charge {
    /// The agents that consulted each other, down to the one that made it.
    pub(crate) agents: Vec<String>,
    /// The flow that it was made in, and those that called that one.
    pub(crate) flows: Vec<String>,
    pub(crate) model: String,
    pub(crate) cost: Cost,
}

/// A name, and the `budget` in its file.
pub(crate) type Budgeted<'a> = (&'a str, Option<Budget>);

/// A workspace, an account, or another tier with a cap.
#[derive(Debug)]
struct Owner {
    folder: Utf8PathBuf,
    zone: TimeZone,
    ledger: Mutex<Ledger>,
}

/// The spending of one run, beside that of its workspace and its account.
#[derive(Debug)]
pub(crate) struct Meter {
    /// The workspace comes first.
    owners: Vec<Owner>,
    of_tiers: Vec<Cap>,
    in_run: Mutex<Totals>,
}

impl Meter {
    /// For a run in `workspace` that has spent nothing yet.
    pub(crate) fn new(workspace: &Workspace, inheritance: &Inheritance) -> Result<Self, Error> {
        let nearest = inheritance.nearest(|defaults| defaults.timezone.as_deref());
        let mut meter = Self { owners: Vec::new(), of_tiers: Vec::new(), in_run: Mutex::default() };
        meter.owner(workspace.home(), nearest)?;
        for (tier, folder, defaults) in
            inheritance.owners().filter(|(.., defaults)| defaults.budget.is_some())
        {
            let (folder, holder) = match (tier, folder) {
                (Some(Tier::Project), _) | (_, None) => (workspace.home(), "the workspace".to_owned()),
                (Some(Tier::Org), Some(folder)) => (folder, "the account".to_owned()),
                (_, Some(folder)) => (folder, folder.to_string()),
            };
            let owner = meter.owner(folder, defaults.timezone.as_deref().or(nearest))?;
            meter.of_tiers.extend(Cap::new(defaults.budget, holder, Scope::Everyone, owner));
        }
        // An account that is given a cap tomorrow must know what was spent today.
        if let Some(account) = workspace.tiers().folder(Tier::Org) {
            meter.owner(account, nearest)?;
        }
        Ok(meter)
    }

    fn owner(&mut self, folder: &Utf8Path, zone: Option<&str>) -> Result<usize, Error> {
        let folder = folder.canonicalize_utf8().unwrap_or_else(|_| folder.to_owned());
        if let Some(known) = self.owners.iter().position(|owner| owner.folder == folder) {
            return Ok(known);
        }
        let (zone, ledger) = (time::zone(zone).map_err(Error::Zone)?, Mutex::new(Ledger::of(&folder)));
        self.owners.push(Owner { folder, zone, ledger });
        Ok(self.owners.len() - 1)
    }

    /// Every cap over a call that these agents make in these flows, the widest first.
    pub(crate) fn caps(&self, agents: &[Budgeted<'_>], flows: &[Budgeted<'_>]) -> Vec<Cap> {
        let named = |kind: &str, scope: fn(String) -> Scope, (name, budget): &Budgeted<'_>| {
            Cap::new(*budget, format!("the {kind} `{name}`"), scope((*name).to_owned()), 0)
        };
        let of_flows = flows.iter().filter_map(|flow| named("flow", Scope::Flow, flow));
        let of_agents = agents.iter().filter_map(|agent| named("agent", Scope::Agent, agent));
        self.of_tiers.iter().cloned().chain(of_flows).chain(of_agents).collect()
    }

    /// Whether a call may start under `caps`.
    pub(crate) fn admit(&self, caps: &[Cap]) -> Result<(), Error> {
        let now = Timestamp::now();
        for cap in caps {
            let spent = match self.owners.get(cap.owner).filter(|_| cap.per != Window::Run) {
                Some(Owner { zone, ledger, .. }) => {
                    let start =
                        opening(cap.per, now, zone).map_err(|error| Error::Zone(error.to_string()))?;
                    ledger.lock().spent(start, now)?.of(&cap.scope)
                }
                None => self.in_run.lock().of(&cap.scope),
            };
            if spent + ROUNDING >= cap.usd {
                return Err(Error::Reached { cap: cap.clone(), spent });
            }
        }
        Ok(())
    }

    /// Counts a call that has ended.
    pub(crate) fn charge(&self, charge: &Charge, caps: &[Cap]) -> Result<(), Error> {
        self.count_in_run(charge);
        let (now, mut outcome) = (Time::now(), Ok(()));
        for (index, owner) in self.owners.iter().enumerate().filter(|_| charge.cost.usd > 0.0) {
            let is_needed = || caps.iter().any(|cap| cap.owner == index && cap.per != Window::Run);
            match owner.ledger.lock().add(now, charge) {
                Err(error) if is_needed() => outcome = Err(error.into()),
                Err(error) => tracing::warn!("{error}"),
                Ok(()) => {}
            }
        }
        match caps.first().filter(|_| charge.cost.unpriced > 0) {
            Some(cap) => Err(Error::Unpriced { cap: cap.clone(), model: charge.model.clone() }),
            None => outcome,
        }
    }

    /// Counts a call against the caps for a run alone, as when the ledgers had it before the run was resumed.
    pub(crate) fn count_in_run(&self, charge: &Charge) {
        self.in_run.lock().add(&charge.agents, &charge.flows, charge.cost.usd);
    }
}

/// When the window that holds `now` opened. A week opens on Monday.
fn opening(window: Window, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, jiff::Error> {
    let today = zone.to_datetime(now).date();
    let first = match window {
        Window::Run | Window::Day => today,
        Window::Week => today.checked_sub(today.weekday().to_monday_zero_offset().days())?,
        Window::Month => today.first_of_month(),
    };
    Ok(first.to_zoned_datetime(zone.clone())?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_opens_at_midnight_in_its_zone() {
        // Sydney left summer time early on Sunday 5 April 2026, and Havana skipped midnight on 8 March.
        for (zone, now, window, expected) in [
            ("Australia/Sydney", "2026-04-05T13:59:00Z", Window::Day, "2026-04-04T13:00:00Z"),
            ("Australia/Sydney", "2026-04-05T14:00:00Z", Window::Day, "2026-04-05T14:00:00Z"),
            ("Australia/Sydney", "2026-04-05T13:59:00Z", Window::Week, "2026-03-29T13:00:00Z"),
            ("Australia/Sydney", "2026-04-30T14:00:00Z", Window::Month, "2026-04-30T14:00:00Z"),
            ("America/Havana", "2026-03-08T12:00:00Z", Window::Day, "2026-03-08T05:00:00Z"),
            ("+05:30", "2026-01-31T18:29:00Z", Window::Month, "2025-12-31T18:30:00Z"),
        ] {
            let opened = opening(window, now.parse().unwrap(), &time::zone(Some(zone)).unwrap()).unwrap();
            assert_eq!(opened.to_string(), expected, "{zone} {now} {window:?}");
        }
    }
}
