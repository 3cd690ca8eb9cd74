use std::fmt;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Launcher, Running, Started, Terms};
use crate::{BoxError, Guest};

type Maker = Box<dyn Fn(&Terms) -> Result<Guest, BoxError> + Send + Sync>;

/// Runs a Rust [`Guest`] on threads of the host, **unconfined**: for the host's own tools, which then share the
/// gate, the timeouts and the events. Such a tool must itself keep to the [`Terms`], and stop when cancelled.
pub struct InProcess(Maker);

impl InProcess {
    /// `guest` is called once for each policy that calls are made under, and again after a failure.
    pub fn new(guest: impl Fn(&Terms) -> Result<Guest, BoxError> + Send + Sync + 'static) -> Self {
        Self(Box::new(guest))
    }
}

impl Launcher for InProcess {
    fn launch(&self, socket: UnixStream, terms: &Terms) -> Result<Started, BoxError> {
        let (guest, own_end) = (self.0(terms)?, socket.try_clone()?);
        let (alive, ended) = mpsc::channel();
        std::thread::Builder::new().name("capsule guest".to_owned()).spawn(move || {
            let _ = guest.serve_on(own_end);
            drop(alive);
        })?;
        Ok(Started::new(Threads { socket, ended: Mutex::new(ended) }))
    }
}

struct Threads {
    socket: UnixStream,
    ended: Mutex<Receiver<()>>,
}

impl Running for Threads {
    fn kill(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn wait(&self, timeout: Duration) -> Option<String> {
        (self.ended.lock().recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected))
            .then(|| "stopped".to_owned())
    }
}

impl fmt::Debug for InProcess {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("InProcess").finish_non_exhaustive()
    }
}
