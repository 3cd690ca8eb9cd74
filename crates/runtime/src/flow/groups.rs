//! The order of a flow: its groups of equal numbers, their conditions and their loops.
//!
//! A run is resumed by going through its flow again from the top. A step that has ended answers from the journal,
//! and all that is decided here depends only on such answers, so the second pass takes the path of the first.

use std::time::{Duration, Instant};

use bailiwick_manifest::{Flow, Step};

use super::brief::{Brief, Said};
use super::reply;
use super::session::Session;
use super::step::{Done, Errand};
use super::stop::Stop;
use crate::budget::Budgeted;
use crate::parallel::side_by_side;

/// The rounds of an `until` that has no `loop`.
const MOST_ROUNDS: u32 = 5;

/// One flow, as a run or a step of another flow has entered it.
#[derive(Debug, Clone)]
pub(super) struct Frame<'a> {
    pub(super) flow: &'a Flow,
    /// What goes before the keys of its steps.
    pub(super) prefix: String,
    /// This flow and those that called it.
    pub(super) budgets: Vec<Budgeted<'a>>,
    /// The task, and what to call it.
    pub(super) task: (&'a str, &'a str),
    /// The previous result for its first steps.
    pub(super) input: &'a str,
    pub(super) manner: Manner<'a>,
    /// Its own, or else that of the flow that called it.
    pub(super) approve_within: Option<Duration>,
    /// Whether a step that may fail has called it.
    pub(super) is_optional: bool,
}

/// What a step hands down to its agent, or to every step of the flow that it calls.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Manner<'a> {
    pub(super) model: Option<&'a str>,
    pub(super) effort: Option<&'a str>,
    pub(super) max_turns: Option<u32>,
    pub(super) deadline: Option<Instant>,
}

/// The steps of one number, each with its place in the file.
struct Group<'a> {
    steps: Vec<(usize, &'a Step)>,
    rounds: u32,
    /// The previous result as it was in its first round. A loop repeats the same cases and the same items.
    input: String,
}

impl Session<'_> {
    /// Takes a flow as far as it can go, and gives its last result.
    pub(super) fn flow(&self, frame: &Frame<'_>) -> Result<String, Stop> {
        let (mut earlier, mut previous, mut before) = (Vec::new(), frame.input.to_owned(), None::<Group<'_>>);
        for mut group in groups(frame.flow) {
            loop {
                group.input.clone_from(&previous);
                let said = self.group(frame, &mut group, &mut earlier, true)?;
                previous = result_of(&said).unwrap_or(previous);
                if !said.iter().any(|said| said.asks_for_round) {
                    break;
                }
                if let Some(before) = &mut before {
                    let said = self.group(frame, before, &mut earlier, false)?;
                    previous = result_of(&said).unwrap_or_else(|| before.input.clone());
                } else {
                    previous.clone_from(&group.input);
                }
            }
            before = Some(group);
        }
        Ok(previous)
    }

    /// One round of a group. In a round that the next group's loop asks for, its own `until` has no say.
    fn group(
        &self,
        frame: &Frame<'_>,
        group: &mut Group<'_>,
        earlier: &mut Vec<Said>,
        is_own_loop: bool,
    ) -> Result<Vec<Said>, Stop> {
        group.rounds += 1;
        let chosen = group.chosen();
        let run = |index: usize, (place, step): &(usize, &Step)| {
            let key = format!("{}{}", frame.prefix, group.key(index, step));
            if chosen.get(index) != Some(&true) {
                return self.skip(&key, step).map(|()| None);
            }
            let until = step.until.as_deref().filter(|_| is_own_loop);
            let brief = Brief {
                instruction: &step.instruction,
                task: frame.task,
                earlier,
                answer: None,
                item: None,
                until,
            };
            let is_last_round = group.rounds > further_rounds(step);
            let errand = Errand { frame, step, key, brief, previous: &group.input, is_last_round };
            let said = |Done { reply, answer, lacks_marker }| {
                let ran_out = until.filter(|_| lacks_marker && is_last_round);
                let ran_out = ran_out
                    .map(|marker| format!(", whose loop ran out without {marker}"))
                    .unwrap_or_default();
                let heading = format!("The reply of step {} ({}){ran_out}", step.number, step.target.name());
                let asks_for_round = !is_last_round && (lacks_marker || step.until.is_none());
                Said { place: *place, heading, reply: reply.into(), answer, asks_for_round }
            };
            Ok(self.step(errand)?.map(said))
        };
        let said = Stop::gather(side_by_side(&group.steps, group.steps.len(), |_| false, run))?;
        let said: Vec<_> = said.into_iter().flatten().collect();
        earlier.retain(|old| group.steps.iter().all(|(place, _)| *place != old.place));
        earlier.extend(said.iter().cloned());
        Ok(said)
    }
}

fn groups(flow: &Flow) -> Vec<Group<'_>> {
    let mut steps: Vec<_> = flow.steps.iter().enumerate().collect();
    steps.sort_by_key(|(_, step)| step.number);
    let groups = steps.chunk_by(|(_, one), (_, other)| one.number == other.number);
    groups.map(|steps| Group { steps: steps.to_vec(), rounds: 0, input: String::new() }).collect()
}

fn result_of(said: &[Said]) -> Option<String> {
    (!said.is_empty()).then(|| said.iter().map(|said| &*said.reply).collect::<Vec<_>>().join("\n\n"))
}

fn further_rounds(step: &Step) -> u32 {
    step.repeat.unwrap_or(if step.until.is_some() { MOST_ROUNDS } else { 0 })
}

impl Group<'_> {
    fn key(&self, index: usize, step: &Step) -> String {
        let among = if self.steps.len() > 1 { format!(".{}", index + 1) } else { String::new() };
        let round = if self.rounds > 1 { format!("@{}", self.rounds) } else { String::new() };
        format!("{}{among}{round}", step.number)
    }

    /// Which of its steps run.
    fn chosen(&self) -> Vec<bool> {
        let holds = |marker: &String| reply::begins_with(&self.input, marker);
        let steps = || self.steps.iter().map(|(_, step)| *step);
        let when_holds = |step: &Step| step.when.as_ref().is_none_or(holds);
        let first_case = steps().position(|step| step.case.as_ref().is_some_and(holds) && when_holds(step));
        let is_taken = match steps().any(|step| step.case.is_some()) {
            true => first_case.is_some(),
            false => steps().any(|step| !step.otherwise && step.when.as_ref().is_some_and(holds)),
        };
        let runs = |(index, step): (usize, &Step)| {
            when_holds(step)
                && (step.case.is_none() || first_case == Some(index))
                && !(step.otherwise && is_taken)
        };
        steps().enumerate().map(runs).collect()
    }
}
