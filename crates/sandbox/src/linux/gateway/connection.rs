//! Carries an accepted connection to its destination, on two threads of its own.

use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{fmt, io, thread};

use bailiwick_policy::Request;

use super::inspect;
use crate::platform::plan::Plan;
use crate::{Sandbox, upstream};

/// Each takes two of the host's threads and descriptors.
const MOST_CONNECTIONS: usize = 400;

/// Where a connection is meant to go.
#[derive(Clone, Debug)]
pub(super) struct Destination {
    /// The name that was looked up, or else the address.
    pub(super) host: String,
    /// What the process connected to, inside.
    pub(super) dialled: SocketAddr,
}

impl Destination {
    pub(super) fn port(&self) -> u16 {
        self.dialled.port()
    }

    /// Whether a name that the client states is only another way to say where it connected.
    fn is_called(&self, name: &str) -> bool {
        let address = self.dialled.ip();
        name.trim_end_matches('.').eq_ignore_ascii_case(&self.host)
            || name.trim_matches(['[', ']']).parse::<IpAddr>() == Ok(address)
            || (name == "localhost" && address.is_loopback())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&upstream::endpoint(&self.host, self.port()))
    }
}

#[derive(Debug)]
struct Connection {
    inside: TcpStream,
    outside: OnceLock<TcpStream>,
}

/// The connections of one sandbox. Dropping it ends them.
#[derive(Debug, Default)]
pub(super) struct Connections(Vec<Weak<Connection>>);

impl Connections {
    pub(super) fn carry(&mut self, plan: Arc<Plan>, inside: TcpStream, destination: Destination) {
        let connection = Arc::new(Connection { inside, outside: OnceLock::new() });
        self.0.retain(|connection| connection.strong_count() > 0);
        if self.0.len() >= MOST_CONNECTIONS {
            tracing::warn!(%destination, "the sandbox has too many connections open");
            return connection.abort();
        }
        self.0.push(Arc::downgrade(&connection));
        let _ = named_thread().spawn(move || {
            if let Err(error) = connection.carry(&plan.sandbox, &destination) {
                tracing::debug!(%destination, %error, "a connection ended early");
                connection.abort();
            }
        });
    }
}

impl Drop for Connections {
    /// Only the reading from outside stops: what the command sent before it ended is still delivered.
    fn drop(&mut self) {
        for connection in self.0.iter().filter_map(Weak::upgrade) {
            if let Some(outside) = connection.outside.get() {
                let _ = outside.shutdown(Shutdown::Read);
            }
            let _ = connection.inside.shutdown(Shutdown::Write);
        }
    }
}

impl Connection {
    fn carry(&self, sandbox: &Sandbox, destination: &Destination) -> io::Result<()> {
        let dialled = upstream::dial(sandbox, &destination.host, destination.port())?;
        let (inside, outside) = (&self.inside, self.outside.get_or_init(|| dialled));
        inside.set_nodelay(true)?;
        outside.set_nodelay(true)?;

        let mut approved = Vec::new();
        let permits = |name: &str, port: Option<u16>| {
            let endpoint = format!("{name}:{}", port.unwrap_or(destination.port()));
            if destination.is_called(name) || approved.contains(&endpoint) {
                return true;
            }
            let verdict = sandbox.policy.connect(&endpoint);
            let is_permitted = sandbox.referee.settle(&Request::Connect(endpoint.clone()), &verdict).is_ok();
            approved.clear();
            approved.extend(is_permitted.then_some(endpoint));
            is_permitted
        };
        thread::scope(|scope| {
            // The server is heard from the start, since in some protocols it speaks first.
            named_thread().spawn_scoped(scope, || {
                self.end(io::copy(&mut &*outside, &mut &*inside).map(drop), inside)
            })?;
            self.end(inspect::forward(inside, outside, permits), outside);
            Ok(())
        })
    }

    /// Passes the end of one direction on.
    fn end(&self, copied: io::Result<()>, to: &TcpStream) {
        if copied.and_then(|()| to.shutdown(Shutdown::Write)).is_err() {
            self.abort();
        }
    }

    /// Resets the client's connection, so that it does not take what it has for a whole answer.
    fn abort(&self) {
        let _ = rustix::net::sockopt::set_socket_linger(&self.inside, Some(Duration::ZERO));
        let _ = rustix::net::connect_unspec(&self.inside);
        if let Some(outside) = self.outside.get() {
            let _ = outside.shutdown(Shutdown::Both);
        }
    }
}

fn named_thread() -> thread::Builder {
    thread::Builder::new().name("sandbox:relay".to_owned())
}
