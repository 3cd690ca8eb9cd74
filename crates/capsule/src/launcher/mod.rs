//! Starting guests.

mod in_process;
#[cfg(feature = "sandbox")]
mod sandboxed;

use std::fmt;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_policy::{Approvals, Layer, Policy, Refusal};
use serde_json::Value;

pub use self::in_process::InProcess;
#[cfg(feature = "sandbox")]
pub use self::sandboxed::Sandboxed;
use crate::BoxError;

/// Starts a guest: in a sandbox, a container, or wherever the host likes.
pub trait Launcher: Send + Sync + 'static {
    /// Starts a guest that speaks the [wire protocol](crate::wire) on `socket`. Holding it to `terms` is the
    /// launcher's job: the capsule checks only the calls.
    fn launch(&self, socket: UnixStream, terms: &Terms) -> Result<Started, BoxError>;
}

/// What a guest is to be held to.
#[derive(Clone)]
pub struct Terms {
    pub(crate) policy: Policy,
    pub(crate) narrowings: Vec<Layer>,
    pub(crate) approvals: Approvals,
    pub(crate) on_refusal: Arc<dyn Fn(&Refusal) + Send + Sync>,
}

impl Terms {
    /// The whole policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Its last layers: those that [`Capsule::narrow`](crate::Capsule::narrow) added.
    pub fn narrowings(&self) -> &[Layer] {
        &self.narrowings
    }

    /// Who is asked when a rule escalates.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// Reports something that the guest was refused, for the events and for the error of the call that it hits.
    pub fn refused(&self, refusal: &Refusal) {
        (self.on_refusal)(refusal);
    }
}

impl fmt::Debug for Terms {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Terms").field("policy", &self.policy).finish_non_exhaustive()
    }
}

/// Control of a guest that has been started.
pub trait Running: Send + Sync + 'static {
    /// Kills the guest and all that it started, without waiting.
    fn kill(&self);

    /// How it ended, such as `exited with code 1`; `None` if it has not within `timeout`.
    fn wait(&self, timeout: Duration) -> Option<String>;

    /// Its exit code, if it has exited with one.
    fn exit_code(&self) -> Option<i32> {
        None
    }
}

/// A guest that has been started.
#[non_exhaustive]
pub struct Started {
    /// Control of it.
    pub guest: Box<dyn Running>,
    /// The pipe from its standard output.
    pub stdout: Option<OwnedFd>,
    /// The pipe from its standard error.
    pub stderr: Option<OwnedFd>,
    /// What the `hello` frame tells it.
    pub setup: Value,
    /// Where it sees the policy's root, if not at the root's own path.
    pub root: Option<PathBuf>,
    /// Rewrites its messages and stack traces, such as to name sources rather than what they were compiled to.
    pub trace: Option<Trace>,
}

/// See [`Started::trace`].
pub type Trace = Box<dyn Fn(&str) -> String + Send + Sync>;

impl Started {
    /// A guest with no pipes and no setup.
    pub fn new(guest: impl Running) -> Self {
        Self {
            guest: Box::new(guest),
            stdout: None,
            stderr: None,
            setup: Value::Null,
            root: None,
            trace: None,
        }
    }
}

impl fmt::Debug for Started {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Started").finish_non_exhaustive()
    }
}
