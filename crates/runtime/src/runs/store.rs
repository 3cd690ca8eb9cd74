//! The files of `runs/`:
//!
//! ```text
//! <id>/run.json              the run in brief, replaced whole when its status changes
//! <id>/journal.jsonl         what happened
//! <id>/notifications.jsonl   what is to be sent, and each try
//! <id>/steps/<key>/outputs/  what a step left
//! <id>/lock                  locked by the process that works on the run
//! <id>/cancel                asks that process to stop
//! .open/<id>                 marks a run that still needs something, so that nobody scans them all
//! ```

use std::fs::{self, File};
use std::io::{self, Write};

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::Serialize;

use super::journal::{Entry, Event, Progress, Terms};
use super::lock::Lock;
use super::log::Log;
use super::{Detail, Error, Gate, Run, Status, Step, Time, Versioned};
use crate::notify::Outbox;

/// The format of a run's folder and all in it.
const VERSION: u32 = 1;
const SUMMARY: &str = "run.json";
const JOURNAL: &str = "journal.jsonl";
const LOCK: &str = "lock";
const CANCEL: &str = "cancel";
const OPEN: &str = ".open";

#[derive(Serialize)]
struct Summary<'a> {
    version: u32,
    #[serde(flatten)]
    run: &'a Run,
}

/// The runs of one workspace.
#[derive(Debug, Clone)]
pub struct Runs {
    pub(super) folder: Utf8PathBuf,
}

impl Runs {
    /// The runs of the workspace in this folder.
    pub fn of(workspace: impl AsRef<Utf8Path>) -> Self {
        Self { folder: workspace.as_ref().join("runs") }
    }

    /// The workspace's folder.
    pub fn workspace(&self) -> &Utf8Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// The folder of a run.
    pub fn folder(&self, id: &str) -> Utf8PathBuf {
        self.folder.join(id)
    }

    /// Every run, newest first. Each is read when it is asked for, and a damaged one hides no other.
    pub fn list(&self) -> Result<impl Iterator<Item = Result<Run, Error>>, Error> {
        self.list_of(&Status::ALL)
    }

    /// As [`list`](Self::list), for the runs that have one of these statuses. If none of those is an end, no past run is
    /// read.
    pub fn list_of(&self, statuses: &[Status]) -> Result<impl Iterator<Item = Result<Run, Error>>, Error> {
        let ids = if statuses.iter().any(|status| status.has_ended()) {
            ids_in(&self.folder)?
        } else {
            self.open()?
        };
        let is_wanted =
            |run: &Result<Run, _>| run.as_ref().map_or(true, |run| statuses.contains(&run.status));
        Ok(ids.into_iter().rev().map(|id| self.get(&id)).filter(is_wanted))
    }

    /// The id that is `given`, or that ends in it.
    pub fn find(&self, given: &str) -> Result<String, Error> {
        if is_id(given) && self.folder(given).is_dir() {
            return Ok(given.to_owned());
        }
        let mut ids = ids_in(&self.folder)?.into_iter().filter(|id| !given.is_empty() && id.ends_with(given));
        match (ids.next(), ids.next()) {
            (Some(id), None) => Ok(id),
            (None, _) => Err(Error::NotFound(given.to_owned())),
            _ => Err(Error::Ambiguous(given.to_owned())),
        }
    }

    /// All that is recorded of the run that [`find`](Self::find) finds.
    pub fn show(&self, given: &str) -> Result<Detail, Error> {
        let id = self.find(given)?;
        let (run, mut progress) = (self.get(&id)?, self.progress(&id)?);
        let (folder, task, reply) =
            (self.folder(&id), std::mem::take(&mut progress.task), progress.reply.take());
        let narrowings = progress.terms.narrowings.iter().map(|layer| layer.name.clone()).collect();
        let mut steps = progress.into_steps(run.status);
        for Step { key, tries, .. } in &mut steps {
            for (index, each) in tries.iter_mut().enumerate() {
                each.outputs =
                    Some(archive_of(key, index + 1)).filter(|archive| folder.join(archive).is_dir());
                let list = each
                    .outputs
                    .as_ref()
                    .and_then(|archive| fs::read_to_string(redactions_of(&folder.join(archive))).ok());
                each.redacted = list.iter().flat_map(|list| list.lines()).map(str::to_owned).collect();
            }
        }
        Ok(Detail { run, task, narrowings, reply, steps, notifications: Outbox::read(&folder)? })
    }

    /// A run as it now stands.
    pub(crate) fn get(&self, id: &str) -> Result<Run, Error> {
        let mut run = self.stored(id)?;
        if run.status == Status::Running {
            if !self.is_claimed(id) {
                // It may have ended between the two looks.
                run = self.stored(id)?;
                run.status = if run.status == Status::Running { Status::Interrupted } else { run.status };
            }
            run.cost = self.progress(id)?.cost;
        }
        // No process need be alive to record it.
        if let Some(gate) = run.gates.iter().find(|gate| gate.has_ended_its_run()) {
            run.error = Some(format!("step {}: {}", gate.step, Gate::EXPIRED));
            (run.status, run.ended, run.gates) = (Status::Expired, gate.expires, Vec::new());
        }
        Ok(run)
    }

    /// A run as it was last written.
    pub(crate) fn stored(&self, id: &str) -> Result<Run, Error> {
        let path = self.folder(id).join(SUMMARY);
        let text = fs::read_to_string(&path).map_err(Error::of("read", &path))?;
        let Versioned { version } = serde_json::from_str(&text).map_err(Error::damaged(&path))?;
        if version > VERSION {
            return Err(Error::Newer { path, version });
        }
        // A folder that was copied under another name must not lead back to the first.
        Ok(Run { id: id.to_owned(), ..serde_json::from_str(&text).map_err(Error::damaged(&path))? })
    }

    pub(crate) fn progress(&self, id: &str) -> Result<Progress, Error> {
        Log::read(&self.folder(id).join(JOURNAL)).map(Progress::of)
    }

    pub(crate) fn is_claimed(&self, id: &str) -> bool {
        Lock::is_held(&self.folder(id).join(LOCK))
    }

    /// Keeps every other process from adding a run, or beginning a queued one, until this is dropped.
    pub(crate) fn admission(&self) -> Result<Lock, Error> {
        let path = self.folder.join(OPEN).join(".lock");
        fs::create_dir_all(self.folder.join(OPEN))
            .and_then(|()| Lock::at(&path))
            .map_err(Error::of("lock", &path))
    }

    /// Adds a run, whole or not at all, and claims it. The caller holds the [`admission`](Self::admission).
    pub(crate) fn create(&self, run: Run, task: String, terms: Terms) -> Result<Claim, Error> {
        let (draft, folder) = (self.folder.join(".new"), self.folder(&run.id));
        let prepare = || {
            fs::remove_dir_all(&draft).or_else(ignore_missing)?;
            fs::create_dir(&draft)?;
            Lock::at(&draft.join(LOCK))
        };
        let lock = prepare().map_err(Error::of("make", &draft))?;
        let (mut log, _) = Log::open::<Entry>(&draft.join(JOURNAL))?;
        log.append(&Entry { at: run.started, step: String::new(), event: Event::Created { task, terms } })?;
        log.sync()?;
        drop(log);
        write_summary(&draft, &run)?;
        self.mark_open(&run.id)?;
        let publish = fs::rename(&draft, &folder).and_then(|()| File::open(&self.folder)?.sync_all());
        publish.map_err(Error::of("make", &folder))?;
        Claim::open(folder, run, lock)
    }

    /// Takes a run for this process, unless another is working on it.
    pub(crate) fn claim(&self, id: &str) -> Result<Option<Claim>, Error> {
        // Someone who only looks holds the lock for a moment, and so does one who has just parked the run.
        for _ in 0..50 {
            match self.try_lock(id)? {
                Some(lock) => return Claim::open(self.folder(id), self.stored(id)?, lock).map(Some),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        Ok(None)
    }

    pub(super) fn try_lock(&self, id: &str) -> Result<Option<Lock>, Error> {
        let path = self.folder(id).join(LOCK);
        Lock::try_at(&path).map_err(Error::of("lock", &path))
    }

    /// The ids of the runs that have not ended, or whose end has not been followed up, oldest first.
    pub(crate) fn open(&self) -> Result<Vec<String>, Error> {
        let mut ids = ids_in(&self.folder.join(OPEN))?;
        ids.retain(|id| self.folder(id).is_dir());
        Ok(ids)
    }

    /// The runs that have not ended, oldest first. One that cannot be read holds up no other.
    pub(crate) fn unfinished(&self) -> Result<Vec<Run>, Error> {
        let runs = self.open()?.into_iter().filter_map(|id| self.stored(&id).ok());
        Ok(runs
            .filter(|run| !run.status.has_ended() && !run.gates.iter().any(Gate::has_ended_its_run))
            .collect())
    }

    pub(crate) fn mark_open(&self, id: &str) -> Result<(), Error> {
        let path = self.folder.join(OPEN).join(id);
        let made = fs::create_dir_all(self.folder.join(OPEN)).and_then(|()| File::create(&path));
        made.map(drop).map_err(Error::of("make", &path))
    }

    pub(crate) fn mark_closed(&self, id: &str) -> Result<(), Error> {
        let path = self.folder.join(OPEN).join(id);
        fs::remove_file(&path).or_else(ignore_missing).map_err(Error::of("remove", &path))
    }

    pub(crate) fn is_asked_to_cancel(&self, id: &str) -> bool {
        self.folder(id).join(CANCEL).exists()
    }

    pub(crate) fn ask_to_cancel(&self, id: &str) -> Result<(), Error> {
        let path = self.folder(id).join(CANCEL);
        File::create(&path).map(drop).map_err(Error::of("make", &path))
    }
}

/// The right to work on a run. It lasts until it is dropped, or the process ends.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) folder: Utf8PathBuf,
    pub(crate) run: Run,
    journal: Mutex<(Log, Progress)>,
    _lock: Lock,
}

impl Claim {
    fn open(folder: Utf8PathBuf, run: Run, lock: Lock) -> Result<Self, Error> {
        let (log, entries) = Log::open(&folder.join(JOURNAL))?;
        Ok(Self { folder, run, journal: Mutex::new((log, Progress::of(entries))), _lock: lock })
    }

    /// Adds to the journal. `step` is empty for an event of the whole run.
    pub(crate) fn record(&self, step: &str, event: Event) -> Result<(), Error> {
        // What must not happen twice reaches the disk before anything that depends on it begins.
        let is_final = matches!(event, Event::StepEnded { .. } | Event::Answered { .. });
        let entry = Entry { at: Time::now(), step: step.to_owned(), event };
        let (log, progress) = &mut *self.journal.lock();
        log.append(&entry)?;
        progress.apply(entry);
        if is_final { log.sync() } else { Ok(()) }
    }

    pub(crate) fn progress<T>(&self, look: impl FnOnce(&Progress) -> T) -> T {
        look(&self.journal.lock().1)
    }

    pub(crate) fn set_status(&mut self, status: Status, error: Option<String>) -> Result<(), Error> {
        let (log, progress) = self.journal.get_mut();
        log.sync()?;
        self.run.gates = if status == Status::AwaitingApproval { progress.gates() } else { Vec::new() };
        self.run.wakes = self.run.wakes.filter(|_| !status.has_ended());
        self.run.ended = status.has_ended().then(Time::now);
        (self.run.status, self.run.error, self.run.cost) = (status, error, progress.cost);
        write_summary(&self.folder, &self.run)
    }

    pub(crate) fn is_asked_to_cancel(&self) -> bool {
        self.folder.join(CANCEL).exists()
    }

    pub(crate) fn forget_cancelling(&self) -> Result<(), Error> {
        let path = self.folder.join(CANCEL);
        fs::remove_file(&path).or_else(ignore_missing).map_err(Error::of("remove", &path))
    }
}

fn write_summary(folder: &Utf8Path, run: &Run) -> Result<(), Error> {
    let (draft, path) = (folder.join(".run.json"), folder.join(SUMMARY));
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&Summary { version: VERSION, run })?)?;
        file.sync_data().and_then(|()| fs::rename(&draft, &path))
    };
    write().map_err(Error::of("write", &path))
}

/// Where the `outputs/` of a step's first, second or later try are kept, from its run's folder.
pub(crate) fn archive_of(key: &str, try_number: usize) -> Utf8PathBuf {
    let suffix = if try_number > 1 { format!("-{try_number}") } else { String::new() };
    format!("steps/{key}/outputs{suffix}").into()
}

/// The file that lists, a line each, the files of an archive from which a secret was taken out.
pub(crate) fn redactions_of(archive: &Utf8Path) -> Utf8PathBuf {
    archive.with_extension("redacted")
}

/// An id such as `20270104-141908-0fa3c91e`: the time in UTC, its milliseconds in hex, and five digits of a hash.
///
/// Two processes that see the same occasion, such as one minute of a schedule, make the same id from it, and so
/// only one of them adds the run.
pub(crate) fn id_for(at: Time, occasion: &str) -> String {
    let hash = blake3::hash(occasion.as_bytes()).to_hex();
    format!("{}-{:03x}{:.5}", at.0.strftime("%Y%m%d-%H%M%S"), at.0.subsec_millisecond(), hash.as_str())
}

fn is_id(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 6, 8])
        && name.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// In order of starting. What another program keeps in the folder is passed over.
pub(super) fn ids_in(folder: &Utf8Path) -> Result<Vec<String>, Error> {
    let listing = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.map_err(Error::of("list", folder))?,
    };
    let names = listing.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut ids: Vec<_> = names.filter(|name| is_id(name)).collect();
    ids.sort_unstable();
    Ok(ids)
}

pub(crate) fn ignore_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
