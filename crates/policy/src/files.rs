//! Facts about files that the other Bailiwick crates share. This is no part of the public interface.

use std::time::Duration;

pub use crate::disk::route::real_path;

/// The most by which a file system with fine times lags behind the clock.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);

/// The time after which any further change gives a file another time than `changed`. Both are since 1970.
///
/// A second edit within the tick of the first leaves a file's times as they were, so they prove nothing until then.
pub fn settles(changed: Duration) -> Duration {
    // Some file systems count in steps of two seconds.
    changed.saturating_add(if changed.subsec_nanos() == 0 { Duration::from_secs(2) } else { CLOCK_TICK })
}
