//! How far each workspace's schedules have been looked at.

use std::collections::HashMap;
use std::time::Duration;

use camino::Utf8PathBuf;

use super::schedule;
use crate::flow::{Error, Runner};
use crate::runs::Time;

/// A restart that takes less than this loses no scheduled run.
const GRACE: Duration = Duration::from_secs(60);

pub(super) struct Clock {
    /// Where a workspace that is new to this starts.
    start: Time,
    /// It stands still while a workspace cannot be read, as in an outage of its database, so what was due fires late.
    looked: HashMap<Utf8PathBuf, Time>,
    seen: HashMap<Utf8PathBuf, Time>,
}

impl Clock {
    pub(super) fn new() -> Self {
        let start = Time(Time::now().0.checked_sub(GRACE).unwrap_or_default());
        Self { start, looked: HashMap::new(), seen: HashMap::new() }
    }

    /// Adds the runs that have come due in a workspace, and gives what stood in the way of any.
    pub(super) fn fire(&mut self, runner: &Runner) -> Vec<Error> {
        let (root, now) = (runner.workspace().root(), Time::now());
        let since = self.looked.get(root).copied().unwrap_or(self.start);
        let is_new_minute = now.0.as_second() / 60 != since.0.as_second() / 60;
        let fired = if is_new_minute { schedule::fire(runner, since, now) } else { Ok(Vec::new()) };
        self.seen.insert(root.to_owned(), if fired.is_ok() { now } else { since });
        fired.unwrap_or_else(|error| vec![error])
    }

    /// Ends a round of all the workspaces, and forgets those that have gone.
    pub(super) fn tick(&mut self) {
        (self.start, self.looked) = (Time::now(), std::mem::take(&mut self.seen));
    }
}
