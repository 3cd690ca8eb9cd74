//! The ways in which a step, and so a flow, stops short.

use super::Error;
use super::gate::Pending;
use crate::runs::{self, Status, Time};
use crate::workspace;

#[derive(Debug)]
pub(super) enum Stop {
    /// Nothing can go on before one of these gates is answered, or the first `wait` is over.
    Parked { gates: Vec<Pending>, wakes: Option<Time> },
    /// A step did not do its work. The flow may still go on.
    Failed(Failure),
    /// The run ends with this status, whatever its steps allow.
    Halted(Status, String),
    /// The host is stopping, and the run can be resumed.
    Interrupted,
    /// The record cannot be kept.
    Broken(Error),
}

#[derive(Debug)]
pub(super) struct Failure {
    /// Failed, rejected or expired.
    pub(super) status: Status,
    pub(super) message: String,
    /// Whether the same agent could do better with another try.
    pub(super) is_worth_retrying: bool,
}

impl Failure {
    pub(super) fn new(status: Status, message: String) -> Self {
        Self { status, message, is_worth_retrying: true }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Stop {
    pub(super) const TIMED_OUT: &str = "it timed out";

    pub(super) fn failed(message: impl ToString) -> Self {
        Failure::new(Status::Failed, message.to_string()).into()
    }

    /// A failure of the run, which no `?`, `retry` or `on-fail` gets past.
    pub(super) fn halted(message: impl ToString) -> Self {
        Self::Halted(Status::Failed, message.to_string())
    }

    /// A failure that another try would not change.
    pub(super) fn settled(status: Status, message: impl ToString) -> Self {
        Self::Failed(Failure { status, message: message.to_string(), is_worth_retrying: false })
    }

    /// For an agent that cannot be opened. A host with no model is not a failure that `?` should pass over.
    pub(super) fn unopened(error: workspace::Error) -> Self {
        match error {
            workspace::Error::Engine(_) => Self::halted(error),
            _ => Self::settled(Status::Failed, error),
        }
    }

    /// The values of steps that ran side by side, or the gravest of their stops.
    pub(super) fn gather<T>(outcomes: Vec<Result<T, Self>>) -> Result<Vec<T>, Self> {
        let mut values = Vec::new();
        let stops = outcomes.into_iter().filter_map(|outcome| outcome.map(|value| values.push(value)).err());
        stops.reduce(Self::and).map_or(Ok(values), Err)
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Parked { mut gates, wakes }, Self::Parked { gates: more, wakes: other }) => {
                gates.extend(more);
                Self::Parked { gates, wakes: wakes.into_iter().chain(other).min() }
            }
            (first, second) if second.gravity() > first.gravity() => second,
            (first, _) => first,
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Parked { .. } => 0,
            Self::Failed(_) => 1,
            Self::Interrupted => 2,
            Self::Halted(..) => 3,
            Self::Broken(_) => 4,
        }
    }
}

impl From<runs::Error> for Stop {
    fn from(error: runs::Error) -> Self {
        Self::Broken(error.into())
    }
}
