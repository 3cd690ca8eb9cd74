//! What came of the cases.

use std::time::Instant;

use bailiwick_manifest::Assertion;
use serde::Serialize;

use super::{BoxError, Planned};
use crate::flow::Verdict;
use crate::runs::{Cost, Detail};

/// What came of a [`Suite`](super::Suite).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether every case ran and passed.
    pub ok: bool,
    /// How many passed.
    pub passed: usize,
    /// How many did not.
    pub failed: usize,
    /// How many were never begun, as the suite was stopped.
    pub not_run: usize,
    /// Of all the cases, their judges included.
    pub cost: Cost,
    /// By eval, and then as written.
    pub cases: Vec<CaseReport>,
}

/// What came of one case.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CaseReport {
    /// The eval's name on the ladder.
    pub eval: String,
    /// The case's heading.
    pub case: String,
    /// The eval's file.
    pub file: String,
    /// Whether there was a result, and every assertion held of it.
    pub passed: bool,
    /// Why there was no result to check.
    pub error: Option<String>,
    /// The result that was checked.
    pub reply: Option<String>,
    /// One for each assertion, if there was a result.
    pub findings: Vec<Finding>,
    /// How long it took.
    pub seconds: f64,
    /// Its steps, tool calls, refusals and cost, if it began. No other record of it is kept.
    pub run: Option<Detail>,
}

/// Whether one assertion held.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The assertion.
    pub assertion: Assertion,
    /// Why it did not hold.
    pub failure: Option<String>,
}

impl Report {
    pub(super) fn new(cases: Vec<CaseReport>, planned: usize) -> Self {
        let (passed, mut cost) = (cases.iter().filter(|case| case.passed).count(), Cost::default());
        cases.iter().flat_map(|case| &case.run).for_each(|detail| cost += detail.run.cost);
        Self {
            ok: passed == planned,
            passed,
            failed: cases.len() - passed,
            not_run: planned - cases.len(),
            cost,
            cases,
        }
    }
}

impl CaseReport {
    pub(super) fn new(planned: &Planned, verdict: Result<Verdict, BoxError>, begun: Instant) -> Self {
        let passed = verdict.as_ref().is_ok_and(Verdict::passed);
        let (error, reply, findings, run) = match verdict {
            Ok(Verdict { detail, reply, findings }) => {
                let cause = || {
                    detail.run.error.clone().unwrap_or_else(|| format!("the run is {}", detail.run.status))
                };
                (reply.is_none().then(cause), reply, findings, Some(detail))
            }
            Err(error) => (Some(error.to_string()), None, Vec::new(), None),
        };
        Self {
            eval: planned.file.name().to_owned(),
            case: planned.case.name.value.clone(),
            file: planned.file.file(),
            passed,
            error,
            reply,
            findings,
            seconds: begun.elapsed().as_secs_f64(),
            run,
        }
    }
}
