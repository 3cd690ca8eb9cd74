//! What a workspace or an account has spent: a file of JSON lines for each UTC day, under `runs/.spend/`.
//!
//! Any number of processes append to it without a lock, as each line is one write. A reader keeps its totals and
//! reads only what is new.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};

use camino::{Utf8Path, Utf8PathBuf};
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::{Charge, Scope};
use crate::runs::log::whole_lines;
use crate::runs::store::ignore_missing;
use crate::runs::{Error, Time, Versioned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    at: Time,
    usd: f64,
    agents: Vec<String>,
    flows: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Ledger {
    folder: Utf8PathBuf,
    /// How much of each day's file is in `totals`.
    read: HashMap<Date, u64>,
    /// Dollars by the minute, so that a window can open at any zone's midnight.
    totals: HashMap<Scope, BTreeMap<i64, f64>>,
}

impl Ledger {
    pub(super) fn of(owner: &Utf8Path) -> Self {
        Self { folder: owner.join("runs/.spend"), read: HashMap::new(), totals: HashMap::new() }
    }

    pub(super) fn add(&self, at: Time, charge: &Charge) -> Result<(), Error> {
        let Charge { agents, flows, cost, .. } = charge.clone();
        let path = self.file(day_of(at.0));
        let write = || {
            // The first line end keeps this line whole after one that a power cut tore.
            let line = serde_json::to_string(&Line { version: VERSION, at, usd: cost.usd, agents, flows })?;
            let open = || File::options().append(true).create(true).open(&path);
            let mut file = open().or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| open()))?;
            file.write_all(format!("\n{line}\n").as_bytes())
        };
        write().map_err(Error::of("write", &path))
    }

    /// What `scope` has spent from `start` on, by every process.
    pub(super) fn spent(&mut self, scope: &Scope, start: Timestamp, now: Timestamp) -> Result<f64, Error> {
        for day in day_of(start).series(1.day()).take_while(|day| *day <= day_of(now)) {
            self.catch_up(day)?;
        }
        let minutes = self.totals.get(scope).into_iter().flat_map(|totals| totals.range(minute_of(start)..));
        Ok(minutes.fold(0.0, |sum, (_, usd)| sum + usd))
    }

    fn catch_up(&mut self, day: Date) -> Result<(), Error> {
        let (path, mut bytes) = (self.file(day), Vec::new());
        let from = self.read.entry(day).or_default();
        let mut read = || -> io::Result<()> {
            if path.metadata()?.len() > *from {
                let mut file = File::open(&path)?;
                file.seek(SeekFrom::Start(*from))?;
                file.read_to_end(&mut bytes)?;
            }
            Ok(())
        };
        read().or_else(ignore_missing).map_err(Error::of("read", &path))?;
        for text in whole_lines(&bytes).split_inclusive(|byte| *byte == b'\n') {
            if let Some(line) = parse(&path, text)? {
                for scope in Scope::all_of(&line.agents, &line.flows) {
                    *self.totals.entry(scope).or_default().entry(minute_of(line.at.0)).or_default() +=
                        line.usd;
                }
            }
            *from += text.len() as u64;
        }
        Ok(())
    }

    fn file(&self, day: Date) -> Utf8PathBuf {
        self.folder.join(format!("{day}.jsonl"))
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

fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

fn minute_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(60)
}
