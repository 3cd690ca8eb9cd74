//! What a workspace or an account has spent: a file of JSON lines for each UTC day, under `runs/.spend/`.
//!
//! Any number of processes append to it without a lock, as each line is one write. A reader reads only the lines that
//! are not yet in its window's [`Tally`], and leaves that in `tallies/` for the next, so no run reads the whole month.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};

use camino::{Utf8Path, Utf8PathBuf};
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::{Charge, Totals};
use crate::runs::{Error, Time, Versioned};

const VERSION: u32 = 1;
/// A tally is saved once this many bytes of lines have been read since it last was.
const WORTH_SAVING: u64 = 8 << 10;
/// No window is this long, in seconds.
const OUTDATED: i64 = 32 * 24 * 3_600;

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    at: Time,
    usd: f64,
    agents: Vec<String>,
    flows: Vec<String>,
}

/// What the lines of one window add up to. A saved one that is lost, damaged or of another version only costs time.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Tally {
    version: u32,
    /// How many bytes of each day's file are counted.
    read: BTreeMap<Date, u64>,
    totals: Totals,
    #[serde(skip)]
    unsaved: u64,
}

#[derive(Debug)]
pub(super) struct Ledger {
    folder: Utf8PathBuf,
    /// By the time at which their windows opened.
    tallies: HashMap<Timestamp, Tally>,
}

impl Ledger {
    pub(super) fn of(owner: &Utf8Path) -> Self {
        Self { folder: owner.join("runs/.spend"), tallies: HashMap::new() }
    }

    pub(super) fn add(&self, at: Time, charge: &Charge) -> Result<(), Error> {
        let Charge { agents, flows, cost, .. } = charge.clone();
        let path = file_of(&self.folder, day_of(at.0));
        let write = || {
            // The first line end keeps this line whole after one that a power cut tore.
            let line = serde_json::to_string(&Line { version: VERSION, at, usd: cost.usd, agents, flows })?;
            let open = || File::options().append(true).create(true).open(&path);
            let mut file = open().or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| open()))?;
            file.write_all(format!("\n{line}\n").as_bytes())
        };
        write().map_err(Error::of("write", &path))
    }

    /// What every process has spent from `start` on.
    pub(super) fn spent(&mut self, start: Timestamp, now: Timestamp) -> Result<&Totals, Error> {
        let mut days = Vec::new();
        for day in day_of(start).series(1.day()).take_while(|day| *day <= day_of(now)) {
            let file = file_of(&self.folder, day);
            let length = match file.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
                found => found.map_err(Error::of("read", &file))?.len(),
            };
            days.push((day, file, length));
        }
        let saved = self.folder.join("tallies");
        let tally =
            self.tallies.entry(start).or_insert_with(|| Tally::load(&saved, start).unwrap_or_default());
        // Someone has cut or deleted a file.
        if days.iter().any(|(day, _, length)| *length < tally.read_of(*day)) {
            *tally = Tally { unsaved: WORTH_SAVING, ..Tally::default() };
        }
        for (day, file, length) in days {
            if length > tally.read_of(day) {
                tally.catch_up(day, &file, start)?;
            }
        }
        if tally.unsaved >= WORTH_SAVING {
            tally
                .save(&saved, start)
                .unwrap_or_else(|error| tracing::debug!(%saved, %error, "no tally was saved"));
        }
        Ok(&tally.totals)
    }
}

impl Tally {
    fn load(folder: &Utf8Path, start: Timestamp) -> Option<Self> {
        let bytes = fs::read(folder.join(start.as_second().to_string())).ok()?;
        serde_json::from_slice::<Self>(&bytes).ok().filter(|tally| tally.version == VERSION)
    }

    /// Each tally is true of the bytes that it names, so it does not matter which process saves last.
    fn save(&mut self, folder: &Utf8Path, start: Timestamp) -> io::Result<()> {
        (self.version, self.unsaved) = (VERSION, 0);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(self)?)?;
        draft.persist(folder.join(start.as_second().to_string()))?;
        let is_outdated =
            |name: &str| name.parse().is_ok_and(|opened: i64| opened < start.as_second() - OUTDATED);
        let mut outdated = folder.read_dir_utf8()?.flatten().filter(|entry| is_outdated(entry.file_name()));
        outdated.try_for_each(|entry| fs::remove_file(entry.path()))
    }

    fn read_of(&self, day: Date) -> u64 {
        self.read.get(&day).copied().unwrap_or_default()
    }

    fn catch_up(&mut self, day: Date, path: &Utf8Path, start: Timestamp) -> Result<(), Error> {
        let mut file = BufReader::new(File::open(path).map_err(Error::of("read", path))?);
        file.seek(SeekFrom::Start(self.read_of(day))).map_err(Error::of("read", path))?;
        let mut text = Vec::new();
        // A last line with no end is still being written.
        while file.read_until(b'\n', &mut text).map_err(Error::of("read", path))? > 0 && text.ends_with(b"\n")
        {
            if let Some(line) = parse(path, &text)?.filter(|line| line.at.0 >= start) {
                self.totals.add(&line.agents, &line.flows, line.usd);
            }
            *self.read.entry(day).or_default() += text.len() as u64;
            self.unsaved += text.len() as u64;
            text.clear();
        }
        Ok(())
    }
}

/// Nothing for a line that is blank or torn.
fn parse(path: &Utf8Path, text: &[u8]) -> Result<Option<Line>, Error> {
    if text == b"\n" {
        return Ok(None);
    }
    let line = serde_json::from_slice::<Line>(text).ok();
    let any = || Some(serde_json::from_slice::<Versioned>(text).ok()?.version);
    match line.as_ref().map(|line| line.version).or_else(any) {
        Some(version) if version > VERSION => Err(Error::Newer { path: path.to_owned(), version }),
        _ => Ok(line),
    }
}

fn file_of(folder: &Utf8Path, day: Date) -> Utf8PathBuf {
    folder.join(format!("{day}.jsonl"))
}

fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}
