//! Deleting old runs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::store::{ids_in, ignore_missing};
use super::{Cause, Error, Run, Runs, Time};

/// Where a run lies while it is being deleted, so that none is ever seen in part.
const BIN: &str = ".pruned";
/// After this, a run's notifications are no longer sent.
const FOLLOWED_UP: Duration = Duration::from_hours(48);
/// A server that starts looks back this far at most, and knows only by its run that a schedule has fired.
const LOOKED_BACK: Duration = Duration::from_mins(2);

impl Runs {
    /// The runs that [`prune`](Self::prune) would delete, oldest first.
    pub fn prunable(&self, age: Duration) -> Result<Vec<Run>, Error> {
        let (now, mut found) = (Time::now(), Vec::new());
        let has_been = |time: Time, age: Duration| now.since(time) >= age;
        let mut awaited = self.open()?;
        awaited.retain(|id| {
            !self.get(id).is_ok_and(|run| run.ended.is_some_and(|end| has_been(end, age.max(FOLLOWED_UP))))
        });
        let is_awaited = |id: &String| awaited.binary_search(id).is_ok();
        for run in ids_in(&self.folder)?.iter().filter_map(|id| self.get(id).ok()) {
            if !has_been(run.started, age) {
                break;
            }
            let would_start_again = match &run.cause {
                Cause::Schedule => !has_been(run.started, LOOKED_BACK),
                Cause::Flow { after, .. } => is_awaited(after),
                _ => false,
            };
            if run.ended.is_some_and(|end| has_been(end, age)) && !is_awaited(&run.id) && !would_start_again {
                found.push(run);
            }
        }
        Ok(found)
    }

    /// How many runs that ended at least `age` ago still have a notification to send or a follower to start.
    pub fn count_awaited(&self, age: Duration) -> Result<usize, Error> {
        let ends = self.open()?.into_iter().filter_map(|id| self.get(&id).ok()?.ended);
        Ok(ends.filter(|end| (age..FOLLOWED_UP).contains(&Time::now().since(*end))).count())
    }

    /// Deletes the runs that ended at least `age` ago, with their archived outputs and images, and gives them. What was
    /// spent stays in the ledger. A run that cannot be read, or that has a notification to send or a follower to start,
    /// is left.
    pub fn prune(&self, age: Duration) -> Result<Vec<Run>, Error> {
        let (bin, mut pruned) = (self.folder.join(BIN), Vec::new());
        for run in self.prunable(age)? {
            let folder = self.folder(&run.id);
            // Someone may have resumed it since, or pruned it.
            let Ok(Some(_lock)) = self.try_lock(&run.id) else { continue };
            if self.get(&run.id).is_ok_and(|now| now == run) {
                let moved = fs::create_dir_all(&bin).and_then(|()| fs::rename(&folder, bin.join(&run.id)));
                moved.map_err(Error::of("remove", &folder))?;
                self.mark_closed(&run.id)?;
                pruned.push(run);
            }
        }
        for folder in ids_in(&bin)?.iter().map(|id| bin.join(id)) {
            remove(folder.as_std_path()).or_else(ignore_missing).map_err(Error::of("remove", &folder))?;
        }
        Ok(pruned)
    }
}

/// An agent's tools may have left folders that not even their owner can write in, as Go's module cache has.
fn remove(top: &Path) -> io::Result<()> {
    fs::remove_dir_all(top).or_else(|_| {
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
            let inner = folder
                .read_dir()?
                .flatten()
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(inner.map(|entry| entry.path()));
        }
        fs::remove_dir_all(top)
    })
}
