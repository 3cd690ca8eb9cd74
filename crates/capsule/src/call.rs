//! A call in flight.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{self, Poll, ready};

use serde::Serialize;
use serde_json::Value;

use crate::capsule::Shared;
use crate::process::{Process, Step};
use crate::wire::MAX_FRAME;
use crate::{CallError, ErrorKind};

/// Identifies a call among those of one capsule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct CallId(pub(crate) u64);

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A call in flight. Dropping it cancels the call.
///
/// [`wait`](Self::wait) for the whole result, or `.await` it on any executor. As an iterator it gives each item of
/// a streamed result, or a plain result as the only item; the tool is held back while items are not taken.
#[must_use = "dropping a call cancels it"]
pub struct Call {
    id: CallId,
    process: Arc<Process>,
    gathered: Vec<Value>,
    gathered_bytes: usize,
    is_over: bool,
    _guests: Arc<Shared>,
}

/// Cancels a call from another thread.
#[derive(Debug, Clone)]
pub struct Canceller {
    id: CallId,
    process: Weak<Process>,
}

impl Canceller {
    /// Ends the call with [`ErrorKind::Cancelled`] and aborts its signal, unless it is over already.
    pub fn cancel(&self) {
        if let Some(process) = self.process.upgrade() {
            process.cancel(self.id);
        }
    }
}

impl Call {
    pub(crate) fn new(id: CallId, process: Arc<Process>, guests: Arc<Shared>) -> Self {
        Self { id, process, gathered: Vec::new(), gathered_bytes: 0, is_over: false, _guests: guests }
    }

    /// The id that its events carry.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// A way to cancel it while this thread waits.
    pub fn canceller(&self) -> Canceller {
        Canceller { id: self.id, process: Arc::downgrade(&self.process) }
    }

    /// Blocks until the call is over. The items of a stream come as an array, of 64 MiB at most.
    pub fn wait(mut self) -> Result<Value, CallError> {
        loop {
            let step = self.process.next(self.id);
            if let Some(result) = self.gather(step) {
                return result;
            }
        }
    }

    fn gather(&mut self, step: Step) -> Option<Result<Value, CallError>> {
        self.is_over = !matches!(step, Step::Item { .. });
        match step {
            Step::Item { value, bytes } => {
                self.gathered.push(value);
                self.gathered_bytes += bytes;
                let too_long =
                    || Err(CallError::new(ErrorKind::Failed, "the tool streamed more than 64 MiB"));
                (self.gathered_bytes > MAX_FRAME).then(too_long)
            }
            Step::End => Some(Ok(std::mem::take(&mut self.gathered).into())),
            Step::Result(result) => Some(result),
        }
    }
}

impl Iterator for Call {
    type Item = Result<Value, CallError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_over {
            return None;
        }
        let step = self.process.next(self.id);
        self.is_over = !matches!(step, Step::Item { .. });
        match step {
            Step::Item { value, .. } => Some(Ok(value)),
            Step::End => None,
            Step::Result(result) => Some(result),
        }
    }
}

impl Future for Call {
    type Output = Result<Value, CallError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        loop {
            let step = ready!(self.process.poll(self.id, context.waker()));
            if let Some(result) = self.gather(step) {
                return Poll::Ready(result);
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.is_over {
            self.process.cancel(self.id);
            self.process.forget(self.id);
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Call").field("id", &self.id).finish_non_exhaustive()
    }
}
