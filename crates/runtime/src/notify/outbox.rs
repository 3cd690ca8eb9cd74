//! A run's notifications, and each try at sending them.

use std::time::Duration;

use bailiwick_manifest::{Event, Notify};
use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::{Channels, Failure, Notice, Recipient, Retry};
use crate::parallel::side_by_side;
use crate::runs::log::Log;
use crate::runs::{Error, Gate, Time};

const FILE: &str = "notifications.jsonl";
/// The seconds from each failed try to the next.
const PAUSES: [u64; 6] = [1, 2, 60, 300, 1_800, 7_200];
/// The process that ended the run sits out a pause up to this long. Longer ones are left to `serve`.
const PATIENCE: Duration = Duration::from_secs(2);
/// After this it is no longer news.
const STALE: Duration = Duration::from_secs(24 * 3_600);

/// One notification to one recipient.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Delivery {
    /// What it tells of.
    pub event: Event,
    /// Where it goes.
    pub to: Recipient,
    /// Whether it has been accepted there.
    pub delivered: bool,
    /// Each try.
    pub attempts: Vec<Attempt>,
    /// When it will be tried next, if it will.
    pub next_try: Option<Time>,
    #[serde(skip)]
    id: String,
    #[serde(skip)]
    notice: Notice,
}

/// One try at a [`Delivery`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// When it ended.
    pub at: Time,
    /// Why it failed.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Queued { id: String, at: Time, to: Recipient, notice: Box<Notice> },
    Tried { id: String, attempt: Attempt, next_try: Option<Time> },
}

/// Held by one process at a time.
#[derive(Debug)]
pub(crate) struct Outbox {
    log: Log,
    deliveries: Vec<Delivery>,
}

impl Outbox {
    pub(crate) fn read(run_folder: &Utf8Path) -> Result<Vec<Delivery>, Error> {
        Log::read(&run_folder.join(FILE)).map(deliveries)
    }

    fn open(run_folder: &Utf8Path) -> Result<Self, Error> {
        Log::open(&run_folder.join(FILE)).map(|(log, lines)| Self { log, deliveries: deliveries(lines) })
    }

    /// Adds `notice` for each recipient that wants it, unless it was added for this `occasion` before.
    pub(crate) fn add(
        run_folder: &Utf8Path,
        notify: &Notify,
        notice: &Notice,
        occasion: &str,
    ) -> Result<(), Error> {
        if !notify.events.contains(&notice.event) {
            return Ok(());
        }
        let mut outbox = Self::open(run_folder)?;
        for to in Recipient::all_of(notify) {
            let hash = blake3::hash(format!("{} {occasion} {}", notice.status, to.as_str()).as_bytes());
            let id = format!("{}-{:.8}", notice.run, hash.to_hex().as_str());
            if outbox.deliveries.iter().all(|delivery| delivery.id != id) {
                outbox.write(Line::Queued { id, at: Time::now(), to, notice: Box::new(notice.clone()) })?;
            }
        }
        outbox.log.sync()
    }

    /// When the next try at any of a run's notifications is due.
    pub(crate) fn next_try(run_folder: &Utf8Path) -> Result<Option<Time>, Error> {
        Ok(Self::read(run_folder)?.iter().filter_map(|delivery| delivery.next_try).min())
    }

    /// Makes the tries that are due, and those that soon will be. `gates` gives the run's open gates.
    pub(crate) fn send(
        run_folder: &Utf8Path,
        channels: &Channels<'_>,
        gates: &dyn Fn() -> Result<Vec<Gate>, Error>,
    ) -> Result<(), Error> {
        let is_near = |next: &Time| next.since(Time::now()) <= PATIENCE;
        // The outbox is let go between rounds, so that the run's next notice need not wait for them all.
        while let Some(next) = Self::next_try(run_folder)?.filter(is_near) {
            std::thread::sleep(next.since(Time::now()));
            Self::open(run_folder)?.try_those_due(channels, &gates()?)?;
        }
        Ok(())
    }

    fn try_those_due(&mut self, channels: &Channels<'_>, gates: &[Gate]) -> Result<(), Error> {
        let now = Time::now();
        let is_due = |delivery: &&Delivery| delivery.next_try.is_some_and(|next| next <= now);
        let due: Vec<_> = self.deliveries.iter().filter(is_due).collect();
        let lines = side_by_side(&due, 8, |_| false, |_, delivery| delivery.try_now(channels, gates));
        lines.into_iter().try_for_each(|line| self.write(line))
    }

    fn write(&mut self, line: Line) -> Result<(), Error> {
        self.log.append(&line)?;
        apply(&mut self.deliveries, line);
        Ok(())
    }
}

impl Delivery {
    fn try_now(&self, channels: &Channels<'_>, gates: &[Gate]) -> Line {
        let failure = match &self.notice.gate {
            Some(gate) if !gates.contains(gate) => Some(Failure::lasting("the gate is no longer open")),
            _ if self.next_try.is_some_and(|due| Time::now().since(due) > STALE) => {
                Some(Failure::lasting("no process was there to send it for a day"))
            }
            _ => channels.send(&self.to, &self.notice, &self.id).err(),
        };
        let mut pauses = PAUSES.into_iter().map(Duration::from_secs).skip(self.attempts.len());
        let pause = match failure.as_ref().map(|failure| failure.retry) {
            Some(Retry::Soon) => pauses.next(),
            Some(Retry::Elsewhere) => pauses.find(|pause| *pause > PATIENCE),
            Some(Retry::Never) | None => None,
        };
        let attempt = Attempt { at: Time::now(), error: failure.map(|failure| failure.message) };
        Line::Tried { id: self.id.clone(), next_try: pause.map(|pause| attempt.at.after(pause)), attempt }
    }
}

fn deliveries(lines: Vec<Line>) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    lines.into_iter().for_each(|line| apply(&mut deliveries, line));
    deliveries
}

fn apply(deliveries: &mut Vec<Delivery>, line: Line) {
    match line {
        Line::Queued { id, at, to, notice } => deliveries.push(Delivery {
            event: notice.event,
            to,
            delivered: false,
            attempts: Vec::new(),
            next_try: Some(at),
            id,
            notice: *notice,
        }),
        Line::Tried { id, attempt, next_try } => {
            if let Some(delivery) = deliveries.iter_mut().find(|delivery| delivery.id == id) {
                (delivery.delivered, delivery.next_try) = (attempt.error.is_none(), next_try);
                delivery.attempts.push(attempt);
            }
        }
    }
}
