//! One try at a step by an agent.

use std::sync::Arc;
use std::time::Instant;

use bailiwick_capsule::Event as ToolEvent;
use bailiwick_host::workspace::{Adjustments, Workspace};
use bailiwick_policy::Refusal;
use camino::Utf8Path;
use parking_lot::Mutex;

use super::archive::copy_files;
use super::assertion::Subject;
use super::groups::Manner;
use super::outputs::Seat;
use super::session::Session;
use super::spending::Tab;
use super::step::Errand;
use super::stop::Stop;
use crate::agent::Output;
use crate::runs::journal::Event;
use crate::runs::store::archive_of;
use crate::runs::{self, shorten};
use crate::workspace::{Options, WorkspaceAgent};
use crate::{Entry, Task, Thread};

/// The most characters of a tool's input, or of its error, that are recorded.
const MOST_TEXT: usize = 1_000;
/// The most refusals that are recorded for one try. A command can be refused thousands of times a second.
const MOST_REFUSALS: usize = 200;

/// Refusals come on the sandbox's threads, which must not wait for the journal.
#[derive(Default)]
struct Refusals {
    heard: Vec<Refusal>,
    recorded: usize,
}

impl Session<'_> {
    /// Gives `message` to `agent`, checks the reply, and archives what it left.
    pub(super) fn perform(
        &self,
        workspace: &Workspace,
        errand: &Errand<'_>,
        agent: &str,
        message: &str,
    ) -> Result<String, Stop> {
        let (root, manner) = (workspace.root(), errand.manner());
        let try_number = self.look(&errand.key, |seen| seen.tries.len()).unwrap_or(1);
        let archive = Utf8Path::new(self.id()).join(archive_of(&errand.key, try_number));
        let seat = Seat::take(root, agent, &archive, &self.redactor)?;
        let take_seat = |other: &str| {
            let own = format!("consulted/{other}/{}", archive.file_name().unwrap_or_default());
            Seat::take(root, other, &archive.with_file_name(own), &self.redactor)
        };
        let others =
            self.plan.consulted_by(agent).into_iter().map(take_seat).collect::<Result<Vec<_>, _>>()?;
        let (mut options, refusals) = (self.agent_options(agent, Some(&seat)), Arc::default());
        options.tools.adjustments.outputs.extend(others.iter().filter_map(Seat::spare));
        let opened = open_agent(workspace, agent, &hearing(options, Arc::clone(&refusals)));
        let image = opened.as_ref().ok().and_then(WorkspaceAgent::image);
        let deliverables = image.map(|image| image.folder().join("deliverables"));
        let outcome = opened.and_then(|opened| {
            let reply = self.converse(errand, opened, message, &manner, &refusals)?;
            self.verify(
                errand,
                &Subject { seat: Some(&seat), ..errand.subject(workspace, agent, &reply, &manner) },
            )?;
            Ok(reply)
        });
        if let Some(folder) = deliverables.filter(|folder| !folder.is_symlink()) {
            copy_files(&folder, &root.join("runs").join(&archive))
                .map_err(runs::Error::of("archive", &folder))?;
        }
        others.into_iter().chain([seat]).try_for_each(Seat::leave)?;
        outcome
    }

    fn converse(
        &self,
        errand: &Errand<'_>,
        agent: WorkspaceAgent,
        message: &str,
        manner: &Manner<'_>,
        refusals: &Mutex<Refusals>,
    ) -> Result<String, Stop> {
        let tab = Tab::new(self, &errand.key, &errand.frame.budgets);
        let note = |entry: Option<&Entry>| {
            if let Some(Entry::Retry { reason, wait }) = entry {
                self.tell_of_retry(&errand.key, reason, *wait);
            }
            let Refusals { heard, recorded } = &mut *refusals.lock();
            let new = heard.iter().skip(std::mem::replace(recorded, heard.len()));
            let refused = new.map(|refusal| Event::Refused { refusal: Box::new(refusal.clone()) });
            let mut events = refused.chain(entry.and_then(|entry| self.event_for(entry)));
            events
                .try_for_each(|event| self.record(&errand.key, event))
                .unwrap_or_else(|error| tab.stop_for(error.into()));
        };
        let mut task = self.task(
            if message.is_empty() { "Do your usual work." } else { message },
            manner.deadline,
            &tab,
        );
        task = manner.model.into_iter().fold(task, Task::model);
        task = manner.effort.and_then(|effort| effort.parse().ok()).into_iter().fold(task, Task::effort);
        task = manner.max_turns.into_iter().fold(task, Task::max_turns);
        task = self.plan.schema(errand.step).into_iter().fold(task, Task::output);
        let outcome = agent.run(&mut Thread::in_memory(), task.on_entry(|entry| note(Some(entry))));
        drop(agent);
        note(None);
        let outcome = tab.settle(outcome)?;
        let has_acted = outcome.entries.iter().any(|entry| matches!(entry, Entry::ToolCall(_)));
        match outcome.value {
            Some(_) => Ok(Output::json_in(&outcome.text).to_owned()),
            None if outcome.text.trim().is_empty() && !has_acted => {
                Err(Stop::failed("the model said and did nothing"))
            }
            None => Ok(outcome.text),
        }
    }

    pub(super) fn task<'t>(&self, prompt: &str, deadline: Option<Instant>, tab: &'t Tab<'_>) -> Task<'t> {
        let task = Task::new(prompt).cancel(self.cancel.clone()).meter(tab);
        deadline
            .into_iter()
            .fold(task, |task, deadline| task.timeout(deadline.saturating_duration_since(Instant::now())))
    }

    /// An agent that names a manifest has one image for the whole run, and one more for each step beside the first.
    pub(super) fn agent_options(&self, name: &str, seat: Option<&Seat<'_>>) -> Options {
        let (mut options, outputs) = (self.options.agent.clone(), seat.and_then(Seat::spare));
        let image = format!(
            "runs/{}/images/{name}{}",
            self.id(),
            outputs.as_deref().and_then(Utf8Path::file_name).unwrap_or_default()
        );
        options.image.folder.get_or_insert_with(|| self.workspace.root().join(image));
        options.tools.adjustments =
            Adjustments { outputs: outputs.into_iter().collect(), ..Adjustments::default() };
        options
    }

    /// Text is redacted before it is cut, as half a secret would not be found.
    fn event_for(&self, entry: &Entry) -> Option<Event> {
        match entry {
            Entry::ToolCall(call) => {
                let input = shorten(&self.redactor.value(call.input.clone()).to_string(), MOST_TEXT);
                Some(Event::Called { call: call.id.clone(), tool: self.redact(&call.name), input })
            }
            Entry::ToolResult(result) => {
                let error = result.failed.then(|| shorten(&self.redact(&result.content), MOST_TEXT));
                Some(Event::Returned { call: result.id.clone(), error })
            }
            _ => None,
        }
    }
}

pub(super) fn open_agent(
    workspace: &Workspace,
    name: &str,
    options: &Options,
) -> Result<WorkspaceAgent, Stop> {
    WorkspaceAgent::open_in(workspace, name, options).map_err(Stop::unopened)
}

/// Adds a listener for refusals to the host's own.
fn hearing(mut options: Options, refusals: Arc<Mutex<Refusals>>) -> Options {
    let of_host = options.tools.on_event.take();
    options.tools.on_event = Some(Arc::new(move |event| {
        if let ToolEvent::Refused { refusal, .. } = event {
            let heard = &mut refusals.lock().heard;
            if heard.len() < MOST_REFUSALS && !heard.contains(refusal) {
                heard.push((**refusal).clone());
            }
        }
        of_host.iter().for_each(|listener| listener(event));
    }));
    options
}
