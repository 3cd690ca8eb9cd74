//! What makes a deploy wait for a run.
//!
//! A lease is a file that names a revision. A running process holds a lock on it, which the kernel frees in a crash,
//! so no process id and no timeout is involved. A parked lease says so in the file, and needs no process.

use std::time::{Duration, SystemTime};

use bailiwick_resolve::deployed::{Deployment, Joined};
use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::{deployment_of, validate};
use crate::disk::{self, Lock};
use crate::error::{During, Error, Result};
use crate::store::Store;

/// How long the revision of a run that crashed is kept for it to resume on.
const GRACE: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    revision: u64,
    /// When the lease was last taken, resumed or parked.
    since: Timestamp,
    parked_until: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Running,
    Parked,
    /// Its process died, or its gate expired. It keeps its revision, and no deploy waits for it.
    Abandoned,
}

pub(super) struct Found {
    pub(super) run: String,
    pub(super) revision: u64,
    pub(super) standing: Standing,
}

/// Every lease, by run. Those that were abandoned long ago are removed on the way.
pub(super) fn all(store: &Store) -> Result<Vec<Found>> {
    let (folder, now, mut found) = (store.folder.join("leases"), Timestamp::now(), Vec::new());
    for run in disk::names(&folder)?.into_iter().filter(|run| validate(run).is_ok()) {
        let file = folder.join(&run);
        let Some(Record { revision, since, parked_until }) = disk::read_record(&file)? else { continue };
        let standing = match Lock::attempt(&file)? {
            None => Standing::Running,
            Some(_) if parked_until.is_some_and(|until| now < until) => Standing::Parked,
            Some(_) if now.duration_since(parked_until.unwrap_or(since)).unsigned_abs() < GRACE => {
                Standing::Abandoned
            }
            Some(_) => {
                disk::remove(&file)?;
                continue;
            }
        };
        found.push(Found { run, revision, standing });
    }
    found.sort_by(|one, other| one.run.cmp(&other.run));
    Ok(found)
}

/// A run's claim on one revision of a workspace. A deploy that comes while it lasts waits for it.
///
/// Dropping one counts as a crash: no deploy waits for it, and it can be resumed for 30 days. In a workspace that
/// was never deployed, a lease does nothing.
#[derive(Debug)]
#[must_use = "a deploy does not wait for a lease that is dropped"]
pub struct Lease(Option<Held>);

#[derive(Debug)]
struct Held {
    place: Deployment,
    file: Utf8PathBuf,
    revision: u64,
    source: Joined,
    lock: Lock,
}

impl Lease {
    /// Starts the run `run` on the live revision of the workspace in `folder`.
    ///
    /// # Errors
    /// If `run` is not a plain name, or another process holds its lease.
    pub fn take(folder: &Utf8Path, run: &str) -> Result<Self> {
        Self::hold(folder, run, |place, _| place.live())
    }

    /// Takes up a lease that was parked or dropped, on the revision that it had.
    ///
    /// # Errors
    /// If another process holds it, or it was released.
    pub fn resume(folder: &Utf8Path, run: &str) -> Result<Self> {
        Self::hold(folder, run, |_, earlier| earlier)
    }

    fn hold(
        folder: &Utf8Path,
        run: &str,
        choose: fn(&Deployment, Option<u64>) -> Option<u64>,
    ) -> Result<Self> {
        let Some(place) = deployment_of(folder)? else { return Ok(Self(None)) };
        let file = place.store().join("leases").join(validate(run)?);
        let store = Store::open(&place.store())?.ok_or_else(|| Error::NotDeployed(folder.to_string()))?;
        let _ledger = Ledger::open(place.clone(), store)?;

        let earlier = disk::read_record::<Record>(&file)?.map(|record| record.revision);
        let lock = || Lock::attempt(&file)?.ok_or_else(|| Error::Leased(run.to_owned()));
        if earlier.is_some() {
            lock()?;
        }
        let revision = choose(&place, earlier).ok_or_else(|| Error::Lapsed(run.to_owned()))?;
        let source = place.open(revision).during("open", &place.revision(revision))?;
        disk::make_folder(&place.store().join("leases"))?;
        disk::write_record(&file, &Record { revision, since: Timestamp::now(), parked_until: None })?;
        let lock = lock()?;
        Ok(Self(Some(Held { place, file, revision, source, lock })))
    }

    /// The revision's number.
    pub fn revision(&self) -> Option<u64> {
        self.0.as_ref().map(|held| held.revision)
    }

    /// The revision joined to the workspace's data, to use as the project tier.
    pub fn source(&self) -> Option<&Joined> {
        self.0.as_ref().map(|held| &held.source)
    }

    /// Keeps the lease with no process alive, as for a run at a gate. Past `until`, no deploy waits for it.
    ///
    /// # Errors
    /// If the lease cannot be written.
    pub fn park(self, until: Option<SystemTime>) -> Result<()> {
        let until = until.and_then(|until| Timestamp::try_from(until).ok()).unwrap_or(Timestamp::MAX);
        self.end(|file, revision| {
            disk::write_record(file, &Record { revision, since: Timestamp::now(), parked_until: Some(until) })
        })
    }

    /// Ends the run, and applies a deploy that waited only for it.
    ///
    /// # Errors
    /// If the account cannot be written.
    pub fn release(self) -> Result<()> {
        self.end(|file, _| disk::remove(file).and_then(|()| disk::sync_parent(file)))
    }

    fn end(self, record: impl FnOnce(&Utf8Path, u64) -> Result<()>) -> Result<()> {
        let Some(Held { place, file, revision, source, lock }) = self.0 else { return Ok(()) };
        let Some(store) = Store::open(&place.store())? else { return Ok(()) };
        record(&file, revision)?;
        drop((source, lock));
        Ledger::read(place, store)?.finish()
    }
}
