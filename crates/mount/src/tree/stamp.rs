//! Telling that a file has not changed without reading it.

use std::time::{Duration, SystemTime};

use bailiwick_policy::files::settles;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::Dir;
use crate::error::Result;

const SECOND: i64 = 1_000_000_000;

/// What `stat` says of a file's identity and age. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    #[serde(with = "postcard::fixint::le")]
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) hard_links: u64,
    #[serde(with = "postcard::fixint::le")]
    pub(crate) modified: i64,
    /// The inode's change time, which no program can set back.
    #[serde(with = "postcard::fixint::le")]
    pub(crate) changed: i64,
}

impl Stamp {
    /// Fits no file.
    pub(crate) const NONE: Self = Self { inode: 0, size: u64::MAX, hard_links: 0, modified: 0, changed: 0 };

    pub(crate) fn of(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size.unsigned_abs(),
            hard_links: widen(stat.st_nlink),
            modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec),
            changed: nanoseconds(stat.st_ctime, stat.st_ctime_nsec),
        }
    }

    /// Whether nobody changed the file between two stamps. A crash can still leave it shorter.
    pub(crate) fn is_same_write(self, other: Self) -> bool {
        Self { size: other.size, ..self } == other
    }

    /// Whether any change after `time` is sure to alter this stamp.
    pub(crate) fn settled_by(self, time: i64) -> bool {
        let since_epoch = |time: i64| Duration::from_nanos(time.try_into().unwrap_or(0));
        settles(since_epoch(self.changed)) < since_epoch(time)
    }
}

/// The types in `Stat` differ between systems.
fn widen(number: impl Into<u64>) -> u64 {
    number.into()
}

fn nanoseconds(seconds: impl Into<i64>, fraction: impl TryInto<i64>) -> i64 {
    seconds.into().saturating_mul(SECOND).saturating_add(fraction.try_into().unwrap_or(0))
}

pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|time| time.as_nanos().try_into().ok()).unwrap_or(0)
}

/// Waits until the clock of `scratch`'s filesystem has moved on, so that every stamp taken so far is trusted.
pub(crate) fn wait_for_tick(scratch: &Dir) -> Result<()> {
    let start = scratch.touch()?;
    for _ in 0..2_500 {
        if scratch.touch()? != start {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
