//! What has happened in a run, event by event. Resuming a run and showing it both start from this.

use std::collections::{BTreeMap, HashMap};

use bailiwick_manifest::{Inputs, Target};
use bailiwick_policy::{Layer, Refusal};
use bailiwick_resolve::Tier;
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::{Answer, Cost, Gate, Status, Step, Time, ToolCall, Try};
use crate::budget::Charge;

/// A line of the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) at: Time,
    /// The key of the step that it is about.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) step: String,
    #[serde(flatten)]
    pub(crate) event: Event,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum Event {
    Created {
        task: String,
        #[serde(flatten)]
        terms: Terms,
    },
    /// The text of each flow that the run uses, so that an edit cannot move the steps under it.
    Pinned {
        flows: BTreeMap<String, String>,
    },
    /// Whoever answered a gate or resumed the run added these, which hold from then on.
    Narrowed {
        narrowings: Vec<Layer>,
    },
    /// A process took the run over from one that had gone.
    Resumed,
    /// Its process was told to stop, and did.
    Paused,
    /// A person asked a run that had ended to try again.
    Reopened,
    Replied {
        reply: String,
    },
    Reached {
        target: Target,
        instruction: String,
    },
    Waiting {
        until: Time,
    },
    GateOpened {
        gate: Gate,
    },
    Answered {
        answer: Answer,
    },
    Listed {
        items: Vec<String>,
        left_out: usize,
    },
    TryStarted {
        by: Target,
    },
    Charged {
        charge: Charge,
    },
    Called {
        call: String,
        tool: String,
        input: String,
    },
    Returned {
        call: String,
        error: Option<String>,
    },
    Refused {
        refusal: Box<Refusal>,
    },
    TryFailed {
        error: String,
        /// How many of the step's tries are now used up.
        failures: u32,
    },
    /// `text` is the reply of a step that completed, and otherwise the reason.
    StepEnded {
        status: Status,
        text: String,
        excused: bool,
    },
}

/// What the host that started a run asked for, which holds in whichever process goes on with it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// With their rules, as a file may be a pipe, or be changed or gone by the next step.
    pub(crate) narrowings: Vec<Layer>,
    /// The tiers that the host gave rather than found, each with its name.
    pub(crate) tiers: Vec<(Tier, String)>,
    /// These three are for an agent's image.
    pub(crate) inputs: Inputs,
    pub(crate) uploads: Vec<Utf8PathBuf>,
    pub(crate) image: Option<Utf8PathBuf>,
}

/// What a journal's entries add up to.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) task: String,
    pub(crate) terms: Terms,
    pub(crate) flows: Option<BTreeMap<String, String>>,
    pub(crate) reply: Option<String>,
    pub(crate) cost: Cost,
    pub(crate) charges: Vec<Charge>,
    /// How often the run was resumed after a crash since a step last ended.
    pub(crate) idle_resumptions: u32,
    pub(crate) reopenings: u32,
    steps: Vec<Step>,
    places: HashMap<String, usize>,
}

impl Progress {
    pub(crate) fn of(entries: Vec<Entry>) -> Self {
        let mut progress = Self::default();
        entries.into_iter().for_each(|entry| progress.apply(entry));
        progress
    }

    pub(crate) fn step(&self, key: &str) -> Option<&Step> {
        self.steps.get(*self.places.get(key)?)
    }

    /// The gates that nobody has answered.
    pub(crate) fn gates(&self) -> Vec<Gate> {
        let waiting = self.steps.iter().filter(|step| step.status == Status::AwaitingApproval);
        waiting.filter_map(|step| step.gate.clone()).collect()
    }

    /// The steps of a run that stands at `status`. What was under way when it stopped stands the same.
    pub(crate) fn into_steps(mut self, status: Status) -> Vec<Step> {
        let stopped = match status {
            Status::Expired => status,
            _ if status.has_ended() => Status::Cancelled,
            _ => status,
        };
        let settle = |own: &mut Status| {
            if *own == Status::Running || (status.has_ended() && !own.has_ended()) {
                *own = stopped;
            }
        };
        for step in &mut self.steps {
            settle(&mut step.status);
            step.tries.last_mut().into_iter().for_each(|last| settle(&mut last.status));
        }
        self.steps
    }

    pub(crate) fn apply(&mut self, Entry { at, step: key, event }: Entry) {
        match &event {
            Event::Charged { charge } => {
                self.cost += charge.cost;
                self.charges.push(charge.clone());
            }
            Event::StepEnded { .. } | Event::Paused => self.idle_resumptions = 0,
            _ => {}
        }
        match event {
            Event::Created { task, terms } => (self.task, self.terms) = (task, terms),
            Event::Pinned { flows } => self.flows = Some(flows),
            Event::Narrowed { narrowings } => self.terms.narrowings.extend(narrowings),
            Event::Resumed => self.idle_resumptions += 1,
            Event::Reopened => {
                (self.idle_resumptions, self.reopenings) = (0, self.reopenings + 1);
                self.steps.iter_mut().for_each(Step::reopen);
            }
            Event::Replied { reply } => self.reply = Some(reply),
            Event::Reached { target, instruction } => {
                self.places.insert(key.clone(), self.steps.len());
                self.steps.push(Step::reached(key, target, instruction, at));
            }
            event => {
                let is_failure = match &event {
                    Event::StepEnded { status, .. } => status.is_failure(),
                    other => matches!(other, Event::TryFailed { .. }),
                };
                if is_failure {
                    // A gate that is open in a called flow must not outlive that flow.
                    let open = self
                        .steps
                        .iter_mut()
                        .filter(|inner| !inner.status.has_ended() && inner.is_within(&key));
                    open.for_each(|inner| inner.status = Status::Cancelled);
                }
                if let Some(step) = self.places.get(&key).and_then(|place| self.steps.get_mut(*place)) {
                    step.apply(at, event);
                }
            }
        }
    }
}

impl Step {
    fn reached(key: String, target: Target, instruction: String, at: Time) -> Self {
        Self {
            key,
            target,
            instruction,
            status: Status::Running,
            started: at,
            ended: None,
            reply: None,
            error: None,
            waits_until: None,
            gate: None,
            answer: None,
            items: None,
            items_left_out: 0,
            tries: Vec::new(),
            failures: 0,
            is_excused: false,
        }
    }

    fn apply(&mut self, at: Time, event: Event) {
        match event {
            Event::Waiting { until } => self.waits_until = Some(until),
            Event::GateOpened { gate } => (self.status, self.gate) = (Status::AwaitingApproval, Some(gate)),
            Event::Answered { answer } => (self.status, self.answer) = (Status::Running, Some(answer)),
            Event::Listed { items, left_out } => (self.items, self.items_left_out) = (Some(items), left_out),
            Event::TryStarted { by } => {
                self.end_try(Status::Interrupted, None);
                let (calls, refusals, cost) = Default::default();
                self.tries.push(Try {
                    by,
                    status: Status::Running,
                    error: None,
                    cost,
                    calls,
                    refusals,
                    outputs: None,
                    redacted: Vec::new(),
                });
            }
            Event::TryFailed { error, failures } => {
                self.failures = failures;
                self.end_try(Status::Failed, Some(error));
            }
            Event::StepEnded { status, text, excused } => {
                (self.status, self.ended, self.is_excused) = (status, Some(at), excused);
                *(if status == Status::Completed { &mut self.reply } else { &mut self.error }) = Some(text);
                self.end_try(status, self.error.clone());
            }
            event => {
                if let Some(last) = self.tries.last_mut() {
                    last.apply(event);
                }
            }
        }
    }

    fn end_try(&mut self, status: Status, error: Option<String>) {
        if let Some(last) = self.tries.last_mut().filter(|last| last.status == Status::Running) {
            (last.status, last.error) = (status, error);
        }
    }

    /// Forgets a failure that ended the run, and a gate that was not passed.
    fn reopen(&mut self) {
        if self.is_excused || matches!(self.status, Status::Completed | Status::Skipped) {
            return;
        }
        self.failures = match self.target {
            Target::Agent(_) => 0,
            // A called flow goes on inside its last try, so that the steps which finished there stay finished.
            Target::Flow(_) => {
                let has_failed = self.tries.last().is_some_and(|last| last.status == Status::Failed);
                self.failures.saturating_sub(has_failed.into())
            }
        };
        if self.answer.as_ref().is_none_or(|answer| !answer.approved) {
            (self.gate, self.answer) = (None, None);
        }
        (self.status, self.ended, self.error) = (Status::Running, None, None);
    }
}

impl Try {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Charged { charge } => self.cost += charge.cost,
            Event::Called { call, tool, input } => {
                self.calls.push(ToolCall { id: call, tool, input, finished: false, error: None });
            }
            Event::Returned { call, error } => {
                if let Some(made) = self.calls.iter_mut().rfind(|made| made.id == call && !made.finished) {
                    (made.finished, made.error) = (true, error);
                }
            }
            Event::Refused { refusal } => self.refusals.push(*refusal),
            _ => {}
        }
    }
}
