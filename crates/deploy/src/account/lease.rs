//! What makes a deploy wait for a run.
//!
//! A lease is a file that names a revision. A running process holds a lock on it, which the kernel frees in a crash,
//! so no process id and no timeout is involved. A parked lease says so in the file, and needs no process.

use std::time::{Duration, SystemTime};

use bailiwick_resolve::deployed::{self, Deployment, Joined};
use bailiwick_resolve::{Folder, Source};
use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::{deployment_of, validate};
use crate::disk::{self, Lock};
use crate::error::{During, Error, Result};
use crate::store::{COPY, Store};

/// How long the revision of a run that crashed is kept for it to resume on.
const GRACE: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    revision: u64,
    /// When the lease was last taken, resumed or parked.
    since: Timestamp,
    parked_until: Option<Timestamp>,
    /// Whether `runs/RUN` was there when it was parked. If that is deleted, nobody can end the run.
    #[serde(default)]
    is_recorded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Running,
    Parked,
    /// Its process died, its gate expired, or its record was deleted. It keeps its revision, and no deploy waits for it.
    Abandoned,
}

pub(crate) struct Found {
    pub(super) run: String,
    pub(crate) revision: u64,
    pub(super) standing: Standing,
}

/// Every lease, by run. Those that were abandoned long ago are removed on the way.
pub(crate) fn all(store: &Store, data: &Utf8Path) -> Result<Vec<Found>> {
    let (folder, now, mut found) = (store.folder.join("leases"), Timestamp::now(), Vec::new());
    for run in disk::names(&folder)?.into_iter().filter(|run| validate(run).is_ok()) {
        let file = folder.join(&run);
        let Some(Record { revision, since, parked_until, is_recorded }) = disk::read_record(&file)? else {
            continue;
        };
        let parked_until = parked_until.filter(|_| !is_recorded || has_record(data, &run));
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

fn has_record(data: &Utf8Path, run: &str) -> bool {
    data.join("runs").join(run).exists()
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
    site: Site,
    run: String,
    revision: u64,
    source: Joined,
    lock: Lock,
}

/// Where a workspace's revisions and leases are.
#[derive(Debug)]
struct Site {
    store: Utf8PathBuf,
    data: Utf8PathBuf,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Account(Deployment),
    /// A worker's copy of a database, at this revision.
    Copy(u64),
}

impl Site {
    fn of(workspace: &dyn Source) -> Result<Option<Self>> {
        let Some((data, source)) = workspace.folder().zip(workspace.locate("")) else { return Ok(None) };
        let store = source.ancestors().nth(2).filter(|store| source != data && store.join(COPY).is_file());
        if let Some((store, number)) = store.zip(source.file_name().and_then(|name| name.parse().ok())) {
            return Ok(Some(Self {
                store: store.to_owned(),
                data: data.to_owned(),
                origin: Origin::Copy(number),
            }));
        }
        let site = |place: Deployment| Self {
            store: place.store(),
            data: place.workspace(),
            origin: Origin::Account(place),
        };
        Ok(deployment_of(data)?.map(site))
    }

    fn file(&self, run: &str) -> Utf8PathBuf {
        self.store.join("leases").join(run)
    }

    /// Locks the store, and gives the revision that a new run gets.
    fn enter(&self) -> Result<(Store, Option<u64>)> {
        let store = Store::open(&self.store)?.ok_or_else(|| Error::NotDeployed(self.data.to_string()))?;
        Ok(match &self.origin {
            Origin::Account(place) => (Ledger::open(place.clone(), store)?.store, place.live()),
            Origin::Copy(number) => (store, Some(*number)),
        })
    }
}

impl Lease {
    /// Starts the run `run` on the live revision of the workspace in `folder`.
    ///
    /// # Errors
    /// If `run` is not a plain name, or another process holds its lease.
    pub fn take(folder: &Utf8Path, run: &str) -> Result<Self> {
        Self::take_in(&Folder::new(folder), run)
    }

    /// Takes up a lease that was parked or dropped, on the revision that it had.
    ///
    /// # Errors
    /// If another process holds it, or it was released.
    pub fn resume(folder: &Utf8Path, run: &str) -> Result<Self> {
        Self::resume_in(&Folder::new(folder), run)
    }

    /// As [`Lease::take`], for any [settled](Source::settle) project tier. One that follows a database keeps its
    /// revision for the run, though no publisher waits.
    pub fn take_in(workspace: &dyn Source, run: &str) -> Result<Self> {
        Self::hold(workspace, run, |live, _| live)
    }

    /// As [`Lease::resume`], for a lease from [`Lease::take_in`].
    pub fn resume_in(workspace: &dyn Source, run: &str) -> Result<Self> {
        Self::hold(workspace, run, |_, earlier| earlier)
    }

    fn hold(
        workspace: &dyn Source,
        run: &str,
        choose: fn(Option<u64>, Option<u64>) -> Option<u64>,
    ) -> Result<Self> {
        let Some(site) = Site::of(workspace)? else { return Ok(Self(None)) };
        let (file, (store, live)) = (site.file(validate(run)?), site.enter()?);
        let earlier = disk::read_record::<Record>(&file)?.map(|record| record.revision);
        let lock = || Lock::attempt(&file)?.ok_or_else(|| Error::Leased(run.to_owned()));
        if earlier.is_some() {
            lock()?;
        }
        let revision = choose(live, earlier).ok_or_else(|| Error::Lapsed(run.to_owned()))?;
        let folder = store.revision(revision);
        let source =
            Joined::new(&folder, &site.data).holding(deployed::hold(&folder).during("open", &folder)?);
        disk::make_folder(&site.store.join("leases"))?;
        disk::write_record(
            &file,
            &Record { revision, since: Timestamp::now(), parked_until: None, is_recorded: false },
        )?;
        Ok(Self(Some(Held { lock: lock()?, site, run: run.to_owned(), revision, source })))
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
        self.end(|file, Held { site, run, revision, .. }| {
            let (since, is_recorded) = (Timestamp::now(), has_record(&site.data, run));
            disk::write_record(
                file,
                &Record { revision: *revision, since, parked_until: Some(until), is_recorded },
            )
        })
    }

    /// Ends the run, and applies a deploy that waited only for it.
    ///
    /// # Errors
    /// If the account cannot be written.
    pub fn release(self) -> Result<()> {
        self.end(|file, _| disk::remove(file).and_then(|()| disk::sync_parent(file)))
    }

    fn end(self, record: impl FnOnce(&Utf8Path, &Held) -> Result<()>) -> Result<()> {
        let Some(held) = self.0 else { return Ok(()) };
        let Some(store) = Store::open(&held.site.store)? else { return Ok(()) };
        record(&held.site.file(&held.run), &held)?;
        drop((held.source, held.lock));
        match held.site.origin {
            Origin::Account(place) => Ledger::read(place, store)?.finish(),
            Origin::Copy(_) => Ok(()),
        }
    }
}
