//! One step: its wait, its gate, its items and its tries.

use std::time::{Duration, Instant};

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{Step, Target};

use super::assertion::Subject;
use super::brief::{self, Brief};
use super::fan::item_key;
use super::groups::{Frame, Manner};
use super::reply;
use super::session::{PULSE, Session};
use super::stop::{Failure, Stop};
use crate::runs::journal::Event;
use crate::runs::{self, Status, Time};

/// A shorter wait is not worth parking a run for.
const SHORTEST_SLEEP: Duration = Duration::from_secs(2);

/// A step that a run has come to, or one of its items.
#[derive(Debug, Clone)]
pub(super) struct Errand<'a> {
    pub(super) frame: &'a Frame<'a>,
    pub(super) step: &'a Step,
    pub(super) key: String,
    pub(super) brief: Brief<'a>,
    pub(super) previous: &'a str,
    /// Whether its loop has no round after this one.
    pub(super) is_last_round: bool,
}

/// What a step that completed came to.
pub(super) struct Done {
    pub(super) reply: String,
    /// What the person at its gate said.
    pub(super) answer: Option<String>,
    /// Whether it has an `until`, and did not say that.
    pub(super) lacks_marker: bool,
}

impl Session<'_> {
    /// What the step came to, or nothing if it failed and may.
    pub(super) fn step(&self, errand: Errand<'_>) -> Result<Option<Done>, Stop> {
        let step = errand.step;
        let answer = || if step.approve { self.pass_gate(&errand) } else { Ok(None) };
        let reply = self.once(&errand, || {
            self.wait(&errand)?;
            // What is approved is these items, whatever becomes of their file meanwhile.
            let items = step.each.as_ref().map(|each| self.items(&errand, each)).transpose()?;
            let answer = answer()?;
            let errand =
                Errand { brief: Brief { answer: answer.as_deref(), ..errand.brief }, ..errand.clone() };
            let reply = items.map_or_else(|| self.persist(&errand), |items| self.fan_out(&errand, &items))?;
            match self.missing_marker(&errand, &reply).filter(|_| errand.is_last_round && !step.optional) {
                Some(marker) => {
                    Err(Stop::failed(format!("its loop ran out without `{marker}` alone on a line")))
                }
                None => Ok(reply),
            }
        })?;
        let done = |reply: String| {
            Ok(Done {
                lacks_marker: self.missing_marker(&errand, &reply).is_some(),
                answer: answer()?,
                reply,
            })
        };
        reply.map(done).transpose()
    }

    /// The step's `until`, unless its reply has that; or, where it fans out, every item's reply.
    fn missing_marker<'e>(&self, Errand { key, brief, .. }: &Errand<'e>, reply: &str) -> Option<&'e str> {
        let has_it = |marker: &str| match self.look(key, |seen| seen.items.as_ref().map(Vec::len)).flatten() {
            None => reply::stands_alone(reply, marker),
            Some(count) => (0..count).all(|index| {
                let has_it = |item: &runs::Step| {
                    item.reply.as_ref().is_some_and(|reply| reply::stands_alone(reply, marker))
                };
                self.look(&item_key(key, index), has_it).unwrap_or_default()
            }),
        };
        brief.until.filter(|marker| !has_it(marker))
    }

    pub(super) fn skip(&self, key: &str, step: &Step) -> Result<(), Stop> {
        if self.reach(key, step)?.is_none() {
            let text = "its condition did not hold".to_owned();
            self.record(key, Event::StepEnded { status: Status::Skipped, text, excused: false })?;
        }
        Ok(())
    }

    /// Does `work` and records its end, unless the journal has that already.
    pub(super) fn once(
        &self,
        errand: &Errand<'_>,
        work: impl FnOnce() -> Result<String, Stop>,
    ) -> Result<Option<String>, Stop> {
        let Errand { step, key, .. } = errand;
        let (status, text) = match self.reach(key, step)? {
            Some(end) => end,
            None => {
                let (status, text) = match self.check_time(errand.frame.manner.deadline).and_then(|()| work())
                {
                    Ok(reply) => (Status::Completed, self.redact(reply)),
                    Err(Stop::Failed(Failure { status, message, .. })) => (status, self.redact(message)),
                    Err(stop) => return Err(stop),
                };
                self.record(key, Event::StepEnded { status, text: text.clone(), excused: step.optional })?;
                (status, text)
            }
        };
        match status {
            Status::Completed => Ok(Some(text)),
            _ if step.optional => Ok(None),
            // The failure of an item, or of a step of a called flow, has named its place already.
            _ if text.starts_with(&format!("step {key}")) => Err(Failure::new(status, text).into()),
            _ => Err(Failure::new(status, format!("step {key} ({}): {text}", step.target.name())).into()),
        }
    }

    /// How the step ended, if it has.
    fn reach(&self, key: &str, step: &Step) -> Result<Option<(Status, String)>, Stop> {
        let end = self.look(key, |seen| Some((seen.status, seen.reply.clone().or(seen.error.clone())?)));
        if end.is_none() {
            self.record(
                key,
                Event::Reached { target: step.target.value.clone(), instruction: step.instruction.clone() },
            )?;
        }
        Ok(end.flatten())
    }

    fn wait(&self, Errand { frame, step, key, .. }: &Errand<'_>) -> Result<(), Stop> {
        let Some(wait) = step.wait else { return Ok(()) };
        let recorded = self.look(key, |seen| seen.waits_until).flatten();
        let until = recorded.unwrap_or_else(|| Time::now().after(wait));
        if recorded.is_none() {
            self.record(key, Event::Waiting { until })?;
        }
        while Time::now() < until {
            self.check_time(frame.manner.deadline)?;
            self.cancel.wait(until.since(Time::now()).min(PULSE));
            // A called flow's `timeout` lasts only as long as its process.
            if self.may_sleep()
                && frame.manner.deadline.is_none()
                && until.since(Time::now()) > SHORTEST_SLEEP
            {
                return Err(Stop::Parked { gates: Vec::new(), wakes: Some(until) });
            }
        }
        Ok(())
    }

    /// Tries as often as `retry` allows, and then lets the agent of `on-fail` try.
    pub(super) fn persist(&self, errand: &Errand<'_>) -> Result<String, Stop> {
        let Errand { step, key, .. } = errand;
        let stand_in = step.on_fail.as_ref().map(|agent| Target::Agent(agent.value.clone()));
        loop {
            let (failures, last) =
                self.look(key, |seen| (seen.failures, seen.tries.last().cloned())).unwrap_or_default();
            let by = match (failures.checked_sub(step.retry + 1), &stand_in) {
                (None, _) => &step.target.value,
                (Some(0), Some(stand_in)) => stand_in,
                _ => return Err(Stop::failed(last.and_then(|last| last.error).unwrap_or_default())),
            };
            // A called flow that parked, or was killed, goes on in the same try.
            let goes_on = matches!(by, Target::Flow(_))
                && last.as_ref().is_some_and(|last| last.status == Status::Running);
            let message = errand.brief.text(last.as_ref().filter(|_| !goes_on));
            let workspace = self.present(errand.frame.manner.deadline)?;
            if !goes_on {
                self.record(key, Event::TryStarted { by: by.clone() })?;
            }
            let outcome = match by {
                Target::Agent(agent) => self.busy_with(|| self.perform(&workspace, errand, agent, &message)),
                Target::Flow(flow) => self.call(errand, flow, &message, failures),
            };
            match outcome {
                Err(Stop::Failed(Failure { status: Status::Failed, message, is_worth_retrying })) => {
                    let spent = if is_worth_retrying { failures + 1 } else { failures.max(step.retry) + 1 };
                    self.record(key, Event::TryFailed { error: self.redact(message), failures: spent })?;
                }
                // It uses up no try, but the next is told the cause.
                Err(Stop::Halted(Status::Failed, cause)) if matches!(by, Target::Agent(_)) => {
                    self.record(key, Event::TryFailed { error: self.redact(&cause), failures })?;
                    return Err(Stop::Halted(Status::Failed, cause));
                }
                outcome => return outcome,
            }
        }
    }

    /// Runs another flow as a step, inside this run.
    fn call(&self, errand: &Errand<'_>, name: &str, task: &str, failures: u32) -> Result<String, Stop> {
        let (flow, outer, own) = (self.plan.flow(name).map_err(Stop::failed)?, errand.frame, errand.manner());
        let again = if failures > 0 { format!("+{failures}") } else { String::new() };
        let reply = self.flow(&Frame {
            flow,
            prefix: format!("{}{again}/", errand.key),
            budgets: outer.budgets.iter().copied().chain([(name, flow.budget)]).collect(),
            task: (brief::TASK, task),
            input: errand.brief.item.unwrap_or(errand.previous),
            manner: Manner {
                model: errand.step.model.as_deref().or(flow.model.as_deref()).or(own.model),
                ..own
            },
            approve_within: flow.approve_within.or(outer.approve_within),
            is_optional: outer.is_optional || errand.step.optional,
        })?;
        let reply = match self.plan.schema(errand.step) {
            Some(schema) => reply::fitting(&reply, &schema)
                .map_err(|fault| Stop::failed(format!("the reply cannot be used: {fault}")))?
                .to_owned(),
            None => reply,
        };
        if !errand.step.verify.is_empty() {
            let (workspace, agent) = (self.present(own.deadline)?, self.plan.last_agent(&errand.step.target));
            self.verify(errand, &errand.subject(&workspace, agent, &reply, &own))?;
        }
        Ok(reply)
    }
}

impl Errand<'_> {
    /// A reply to check, of a try in this `manner`.
    pub(super) fn subject<'s>(
        &'s self,
        workspace: &'s Workspace,
        agent: &'s str,
        reply: &'s str,
        manner: &Manner<'s>,
    ) -> Subject<'s> {
        let Manner { model: judge, deadline, .. } = *manner;
        Subject {
            workspace,
            key: &self.key,
            agent,
            reply,
            seat: None,
            judge,
            budgets: &self.frame.budgets,
            deadline,
        }
    }

    /// For a try that starts now.
    pub(super) fn manner(&self) -> Manner<'_> {
        let (step, outer) = (self.step, self.frame.manner);
        let own_deadline = step.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Manner {
            model: step.model.as_deref().or(outer.model),
            effort: step.effort.as_deref().or(outer.effort),
            max_turns: step.max_turns.or(outer.max_turns),
            deadline: own_deadline.into_iter().chain(outer.deadline).min(),
        }
    }
}
