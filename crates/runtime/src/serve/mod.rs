//! An HTTP server for a project's routes, and for whatever else a host mounts.
//!
//! ```
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::serve::{Response, Server};
//!
//! let server = Server::bind(([127, 0, 0, 1], 0).into(), None)?;
//! let server = server.mount("/health", |_, _| Response::json(200, &serde_json::json!({ "ok": true })));
//!
//! let stop = Cancel::new();
//! # stop.cancel();
//! server.run(&stop)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod door;
mod http;
mod message;
mod token;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use self::door::Door;
use self::http::Service;
pub use self::message::{Body, Request, Response};
pub(crate) use self::token::Token;
use crate::Cancel;
use crate::project::Project;
use crate::trigger::Triggers;

/// How long work in flight has to finish, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(5);
/// How often a project's files are looked at while no request comes, so that its plugins stay current.
const TICK: Duration = Duration::from_secs(1);

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Other machines could reach it, and it has no token.
    #[error("{0} is not a loopback address, so the server needs a token: set BAILIWICK_TOKEN")]
    NoToken(SocketAddr),
    /// The token could not be sent in a header.
    #[error("the token must be printable ASCII with no spaces")]
    BadToken,
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// A thread or a socket could not be made.
    #[error("cannot serve: {0}")]
    Io(#[from] io::Error),
}

/// It blocks, on a thread of its own. The signal is given if the client goes away before it has the whole response.
type Handler = Box<dyn Fn(&Request, &Cancel) -> Response + Send + Sync>;

struct Mount {
    prefix: String,
    handler: Handler,
    is_open: bool,
}

/// A bound socket, and what answers on it.
#[must_use]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    door: Door,
    mounts: Vec<Mount>,
    project: Option<Arc<Project>>,
    triggers: Option<Arc<Triggers>>,
    patience: Duration,
}

impl Server {
    /// With a token, every request must carry it. Any address but loopback needs one.
    pub fn bind(address: SocketAddr, token: Option<String>) -> Result<Self, Error> {
        match &token {
            None if !address.ip().to_canonical().is_loopback() => return Err(Error::NoToken(address)),
            Some(token) if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(Error::BadToken);
            }
            _ => {}
        }
        let listener = TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
        // The standard library's backlog of 128 would turn away a burst of clients.
        rustix::net::listen(&listener, 4096).map_err(io::Error::from)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            door: Door::new(token),
            mounts: Vec::new(),
            project: None,
            triggers: None,
            patience: Duration::from_secs(30),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers the paths at and beneath `prefix`, unless an earlier mount does. The handler blocks, on a thread of
    /// its own. Its signal is given if the client goes away before it has the whole response.
    pub fn mount(
        self,
        prefix: &str,
        handler: impl Fn(&Request, &Cancel) -> Response + Send + Sync + 'static,
    ) -> Self {
        self.with(prefix, Box::new(handler), false)
    }

    /// As [`mount`](Self::mount), for a handler that checks a secret of its own, as a webhook does. Its requests need
    /// no token, and may name any host. Another site's pages are still refused.
    pub fn mount_open(
        self,
        prefix: &str,
        handler: impl Fn(&Request, &Cancel) -> Response + Send + Sync + 'static,
    ) -> Self {
        self.with(prefix, Box::new(handler), true)
    }

    /// Answers the paths of no mount from a project's routes. The server keeps its plugins running and current, and
    /// closes it at the end.
    pub fn project(self, project: Arc<Project>) -> Self {
        Self { project: Some(project), ..self }
    }

    /// Answers their webhooks, and runs them for as long as it serves.
    pub fn triggers(self, triggers: Triggers) -> Self {
        let triggers = Arc::new(triggers);
        let server = Self { triggers: Some(triggers.clone()), ..self };
        server.mount_open(Triggers::HOOKS, move |request, _| triggers.webhook(request))
    }

    /// How long a client may take to send a request's head, and so how long a connection may be idle: 30 s by default,
    /// and a day at most. It has twice that to send the body, or to read on in a response.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(Duration::from_hours(24)), ..self }
    }

    fn with(mut self, prefix: &str, handler: Handler, is_open: bool) -> Self {
        self.mounts.push(Mount { prefix: prefix.trim_end_matches('/').to_owned(), handler, is_open });
        self
    }

    /// Serves until `stop`. Work in flight then has five seconds to finish, and the rest is cancelled.
    pub fn run(mut self, stop: &Cancel) -> Result<(), Error> {
        let project = self.project.take();
        if let Some(project) = project.clone() {
            self = self.mount("", move |request, cancel| project.respond(request, cancel));
        }
        let Self { listener, door, mounts, patience, triggers, .. } = self;
        let (service, stopped) = (Service::new(door, mounts, patience), Cancel::new());
        let _listening = stop.pass_on(&stopped);
        let served = thread::scope(|threads| {
            let serve = || {
                if let Some(project) = &project {
                    thread::Builder::new().spawn_scoped(threads, || tend(project, &stopped))?;
                }
                if let Some(triggers) = &triggers {
                    thread::Builder::new().spawn_scoped(threads, || triggers.run(&stopped))?;
                }
                // On a thread of its own, as the caller's may belong to another runtime.
                let serving = thread::Builder::new()
                    .spawn_scoped(threads, || connection::serve(listener, service, stop))?;
                serving.join().map_err(|_| io::Error::other("the server panicked"))?
            };
            let served = serve();
            stopped.cancel();
            served
        });
        project.iter().for_each(|project| project.close(GRACE, &Cancel::new()));
        Ok(served?)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Reloads and restarts a project's plugins, and tells of each failure once.
fn tend(project: &Project, stopped: &Cancel) {
    let mut told = None;
    while !stopped.wait(TICK) {
        let failure =
            project.refresh().and_then(|()| project.start(stopped)).err().map(|error| error.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != told && !stopped.is_cancelled()) {
            project.notice(format_args!("error: {failure}"));
        }
        told = failure;
    }
}
