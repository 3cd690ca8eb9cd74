//! When to send a request again. Only requests to the model are repeated: a reply's tools run once it is whole.

use std::time::Duration;

use crate::engine::{Error, ErrorKind};

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A provider that asks for longer is reported instead.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The failures of one turn.
#[derive(Default)]
pub(super) struct Retries(u32);

impl Retries {
    /// How long to wait before the next try, or the error to give up with.
    pub(super) fn after(&mut self, error: &Error) -> Result<Duration, Error> {
        self.0 += 1;
        let (tries, give_up) = (self.0, |why: String| Err(error.clone().reworded(|text| text + &why)));
        let most = match error.kind() {
            ErrorKind::Transient => 5,
            ErrorKind::Unreachable => 3,
            _ => return Err(error.clone()),
        };
        match error.retry_after() {
            _ if tries >= most => give_up(format!(" (tried {tries} times)")),
            Some(wait) if wait > LONGEST_WAIT => {
                give_up(format!(" (it asks for a wait of {} s)", wait.as_secs()))
            }
            Some(wait) => Ok(wait),
            // Spread out, so that threads which failed together do not return together.
            None => {
                let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
                Ok((FIRST_WAIT * (1 << (tries - 1))).mul_f64(0.75 + chance / 2.0))
            }
        }
    }
}
