//! The revisions of one workspace or tier.

use serde::{Deserialize, Serialize};

use crate::Options;
use crate::error::{Error, Result};

/// At least this many revisions can be rolled back to.
const KEPT: usize = 20;
/// Sweeping reads every listing, so it waits until this many more have gathered.
const SLACK: usize = 10;

/// One published state of the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revision {
    /// It rises with each deploy and rollback.
    pub number: u64,
    /// The BLAKE3 digest of its listing, which is the same for the same files anywhere.
    pub digest: String,
    /// When it was accepted, in RFC 3339.
    pub time: String,
    /// What the publisher said of it.
    pub note: Option<String>,
    /// The revision that a rollback from this one goes to.
    pub previous: Option<u64>,
}

impl Revision {
    pub(crate) fn new(number: u64, digest: String, Lineage { note, previous }: Lineage) -> Self {
        Self { number, digest, time: format!("{:.0}", jiff::Timestamp::now()), note, previous }
    }
}

/// How a new revision stands to those before it.
pub(crate) struct Lineage {
    pub(crate) note: Option<String>,
    pub(crate) previous: Option<u64>,
}

impl Lineage {
    /// For a revision that replaces `live`, and that may bring an `earlier` one back.
    pub(crate) fn new(live: Option<u64>, earlier: Option<&Revision>, options: &Options) -> Self {
        let of_rollback = earlier.map(|earlier| format!("rollback to {}", earlier.number));
        Self {
            note: options.note.clone().or(of_rollback),
            previous: earlier.map_or(live, |earlier| earlier.previous),
        }
    }
}

/// The revisions that can be rolled back to.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct History {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The one that new runs get.
    pub live: Option<u64>,
    /// The one that waits for runs to end.
    pub waiting: Option<u64>,
    /// Those runs.
    pub waits_for: Vec<String>,
}

impl History {
    pub(crate) fn get(&self, number: Option<u64>) -> Result<&Revision> {
        self.revisions.iter().find(|each| Some(each.number) == number).ok_or(Error::NoRevision(number))
    }

    /// The revision `wanted`, or else the one that undoes the last deploy.
    pub(crate) fn rollback_target(&self, wanted: Option<u64>) -> Result<&Revision> {
        match (wanted, self.waiting) {
            (Some(_), _) => self.get(wanted),
            (None, Some(_)) => self.get(self.live),
            (None, None) => self.get(self.get(self.live)?.previous),
        }
    }
}

/// The lowest number to keep, once it is time to forget some of `revisions`.
pub(crate) fn oldest_to_keep(revisions: &[Revision]) -> Option<u64> {
    revisions.iter().rev().nth(KEPT - 1).filter(|_| revisions.len() > KEPT + SLACK).map(|kept| kept.number)
}
