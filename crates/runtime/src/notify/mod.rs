//! Telling people about runs, by webhook and by email.
//!
//! What is to be sent goes into the run's outbox first, so a kill loses nothing, and a failure is only recorded.

mod channel;
mod mail;
mod outbox;
mod webhook;

use bailiwick_manifest::{Event, Target};
use serde::{Deserialize, Serialize};

pub(crate) use self::channel::Channels;
pub use self::mail::Mail;
pub(crate) use self::outbox::Outbox;
pub use self::outbox::{Attempt, Delivery};
use crate::runs::{Gate, Run, Status, shorten};

/// The most characters of a reply or an error that are sent.
const MOST_TEXT: usize = 4_000;

/// What is said of a run. A webhook gets it as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub(crate) event: Event,
    workspace: String,
    run: String,
    target: Target,
    status: Status,
    usd: f64,
    error: Option<String>,
    reply: Option<String>,
    gate: Option<Gate>,
}

impl Notice {
    /// For a run that has come to its `status`, or to `gate`. Nothing if that is no event.
    pub(crate) fn of(workspace: &str, run: &Run, reply: Option<&str>, gate: Option<Gate>) -> Option<Self> {
        let event = match run.status {
            Status::Completed => Event::Completed,
            Status::AwaitingApproval => Event::AwaitingApproval,
            status => status.is_failure().then_some(Event::Failed)?,
        };
        Some(Self {
            event,
            workspace: workspace.to_owned(),
            run: run.id.clone(),
            target: run.target.clone(),
            status: run.status,
            usd: run.cost.usd,
            error: run.error.as_deref().map(|error| shorten(error, MOST_TEXT)),
            reply: reply.map(|reply| shorten(reply, MOST_TEXT)),
            gate,
        })
    }

    /// One line, with no text from a model or a webhook in it.
    fn headline(&self) -> String {
        let name = self.target.name();
        format!("{}/{name}: {} (run {})", self.workspace, self.status, self.run)
            .replace(char::is_control, " ")
    }

    /// What the run said or met.
    fn particulars(&self) -> Vec<String> {
        let of_gate = self.gate.iter().flat_map(|gate| {
            let files = gate.preview.iter().map(|file| format!("See {file}"));
            let asked = [format!("Step {}: {}", gate.step, gate.instruction)]
                .into_iter()
                .chain(gate.question.clone());
            asked.chain([gate.previous.clone()]).chain(gate.items.clone()).chain(files)
        });
        self.error.iter().chain(&self.reply).cloned().chain(of_gate).filter(|text| !text.is_empty()).collect()
    }

    /// What the reader can do about it.
    fn advice(&self) -> Vec<String> {
        let answer = self.gate.iter().flat_map(|gate| {
            let command =
                format!("To answer: bailiwick approve {} --step {} [--reject]", self.run, gate.step);
            [command].into_iter().chain(gate.expires.map(|expires| format!("It expires at {expires}.")))
        });
        answer.chain([format!("To see the run: bailiwick runs {}", self.run)]).collect()
    }
}

/// Where a notice goes, as the `notify` key has it: a URL's secrets are still names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recipient {
    /// An email address.
    Email(String),
    /// A URL to post to.
    Url(bailiwick_manifest::SecretText),
}

impl Recipient {
    /// The address or the URL.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Email(address) => address,
            Self::Url(url) => url.as_str(),
        }
    }

    fn all_of(notify: &bailiwick_manifest::Notify) -> impl Iterator<Item = Self> {
        notify.email.iter().cloned().map(Self::Email).chain(notify.url.iter().cloned().map(Self::Url))
    }
}

/// Why one try at sending failed.
#[derive(Debug)]
struct Failure {
    message: String,
    retry: Retry,
}

/// When another try could go better.
#[derive(Debug, Clone, Copy)]
enum Retry {
    Soon,
    /// In a process that has what this one lacks.
    Elsewhere,
    Never,
}

impl Failure {
    fn passing(message: impl ToString) -> Self {
        Self { message: message.to_string(), retry: Retry::Soon }
    }

    fn lasting(message: impl ToString) -> Self {
        Self { message: message.to_string(), retry: Retry::Never }
    }
}
