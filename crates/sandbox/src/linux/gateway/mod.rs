//! The only way out of the sandbox's network.
//!
//! Inside, each name that could be allowed gets a made-up address (`names`). When a process connects, the
//! filter stops it just long enough for the host to listen at that address and port, inside. What is accepted
//! there is judged by name, dialled (`upstream`), and carried across (`connection`, `inspect`).
//!
//! The stopped call decides nothing: whatever a process does to it, a connection leaves only by way of the
//! address that it was accepted on.

mod bounce;
mod connection;
mod inspect;
mod names;

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use bailiwick_policy::{Decision, Request};
use rustix::io::Errno;

use self::connection::{Connections, Destination};
use self::names::Names;
use super::keeper::Remote;
use super::notification::{Answer, Notification};
use super::plan::Plan;
use super::protocol;
use super::witness::loopback::Loopback;

pub(super) const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
/// The sandbox's own address, and the start of the made-up ones. The range is set aside for benchmarks.
pub(super) const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// A listener stays open only if the call that it was made for never came to it, as a UDP one does not.
const MOST_LISTENERS: usize = 64;

/// Open only while connections are on their way, so that it keeps no port from the sandbox's own servers.
#[derive(Debug)]
struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    expected: usize,
}

#[derive(Debug)]
pub(super) struct Gateway {
    plan: Arc<Plan>,
    resolver: UdpSocket,
    /// See [`bounce`].
    bounces: Vec<OwnedFd>,
    names: Names,
    listeners: VecDeque<Listener>,
    /// The calls that need a listener. The init is asked for one socket at a time, or each side could fill the other's
    /// queue and wait for ever.
    waiting: VecDeque<(Notification, SocketAddr)>,
    connections: Connections,
    loopback: Loopback,
}

impl Gateway {
    pub(super) fn new(plan: Arc<Plan>, resolver: OwnedFd) -> Self {
        Self {
            plan,
            resolver: resolver.into(),
            bounces: Vec::new(),
            names: Names::default(),
            listeners: VecDeque::new(),
            waiting: VecDeque::new(),
            connections: Connections::default(),
            loopback: Loopback::default(),
        }
    }

    /// The sockets to watch. When one is readable, call [`serve_sockets`](Self::serve_sockets).
    pub(super) fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.resolver.as_fd()]
            .into_iter()
            .chain(self.bounces.iter().map(AsFd::as_fd))
            .chain(self.listeners.iter().map(|listener| listener.socket.as_fd()))
    }

    pub(super) fn listen_for_bounces(&mut self, socket: OwnedFd) {
        self.bounces.push(socket);
    }

    /// Reports the datagrams that were sent outwards and could not be stopped on the way.
    pub(super) fn hear_bounces(&self) {
        for address in self.bounces.iter().flat_map(bounce::destinations).filter(is_away) {
            self.report_datagram(address);
        }
    }

    pub(super) fn serve_send(&self, notification: Notification) {
        let [.., address, _] = notification.caller.arguments;
        let away = address_at(&notification, address).filter(is_away);
        away.inspect(|&address| self.report_datagram(address));
        notification.answer(if away.is_some() { Answer::Fail(Errno::ACCESS) } else { Answer::Proceed });
    }

    fn report_datagram(&self, address: SocketAddr) {
        let (sandbox, endpoint) = (&self.plan.sandbox, self.destination(address).to_string());
        let (verdict, request) = (sandbox.policy.connect(&endpoint), Request::Connect(endpoint.clone()));
        if verdict.decision() == Decision::Deny && verdict.rule().is_some() {
            let _ = sandbox.referee.settle(&request, &verdict);
        } else {
            let reason =
                format!("a datagram to `{endpoint}` is denied: network.allow grants TCP connections only");
            sandbox.referee.refuse(request, "sandbox", None, reason);
        }
    }

    pub(super) fn serve_sockets(&mut self) {
        self.hear_bounces();
        let mut query = [0; 1500];
        if let Ok((length, client)) = self.resolver.recv_from(&mut query)
            && let Some(reply) =
                query.get(..length).and_then(|query| self.names.answer(query, &self.plan.sandbox))
        {
            let _ = self.resolver.send_to(&reply, client);
        }

        let mut accepted = Vec::new();
        self.listeners.retain_mut(|listener| match listener.socket.accept() {
            Ok((stream, _)) => {
                accepted.push((stream, listener.address));
                listener.expected -= 1;
                listener.expected > 0
            }
            Err(error) => error.kind() == std::io::ErrorKind::WouldBlock,
        });
        for (stream, address) in accepted {
            self.connections.carry(self.plan.clone(), stream, self.destination(address));
        }
    }

    pub(super) fn serve_connect(&mut self, notification: Notification, remote: &Remote) {
        let [_, at, ..] = notification.caller.arguments;
        let is_outward = |address: &SocketAddr| {
            address.port() != 0 && address.ip() != OWN_ADDRESS && *address != RESOLVER.into()
        };
        let Some(address) = address_at(&notification, at).filter(is_outward) else {
            return notification.answer(Answer::Proceed);
        };
        let endpoint = self.destination(address).to_string();
        let verdict = self.plan.sandbox.policy.connect(&endpoint);
        if verdict.decision() == Decision::Deny {
            // A loopback port that is not granted is the sandbox's own.
            let (is_private, referee) = (address.ip().is_loopback(), &self.plan.sandbox.referee);
            if !is_private
                || (referee.is_heard() && self.loopback.is_withheld(address.port(), &notification.caller))
            {
                let _ = referee.settle(&Request::Connect(endpoint.clone()), &verdict);
            }
            return notification.answer(if is_private {
                Answer::Proceed
            } else {
                Answer::Fail(Errno::ACCESS)
            });
        }
        if self.expect(address) {
            notification.answer(Answer::Proceed);
        } else {
            self.waiting.push_back((notification, address));
            if self.waiting.len() == 1 {
                self.ask_for_socket(remote);
            }
        }
    }

    /// Takes the init's answer to the request for a socket.
    pub(super) fn take_socket(&mut self, socket: Option<OwnedFd>, remote: &Remote) {
        let Some((notification, address)) = self.waiting.pop_front() else { return };
        notification.answer(
            match socket.ok_or(Errno::NETUNREACH).and_then(|socket| listen(socket, address)) {
                Ok(socket) => {
                    self.listeners.truncate(MOST_LISTENERS - 1);
                    self.listeners.push_front(Listener { socket, address, expected: 1 });
                    Answer::Proceed
                }
                // A server of the sandbox's own has the port, and comes before the host's.
                Err(Errno::ADDRINUSE) if address.ip().is_loopback() => Answer::Proceed,
                Err(errno) => Answer::Fail(errno),
            },
        );
        for (notification, address) in std::mem::take(&mut self.waiting) {
            if self.expect(address) {
                notification.answer(Answer::Proceed);
            } else {
                self.waiting.push_back((notification, address));
            }
        }
        self.ask_for_socket(remote);
    }

    /// If the init is gone, so are the callers.
    fn ask_for_socket(&self, remote: &Remote) {
        if let Some((_, address)) = self.waiting.front() {
            remote.send([protocol::SOCKET, address.is_ipv6().into(), 0]);
        }
    }

    /// Tells the listener at `address`, if there is one, that another connection is on its way.
    fn expect(&mut self, address: SocketAddr) -> bool {
        let listener = self.listeners.iter_mut().find(|listener| listener.address == address);
        listener.map(|listener| listener.expected += 1).is_some()
    }

    fn destination(&self, address: SocketAddr) -> Destination {
        let named = |host: &str| Destination { host: host.to_owned(), dialled: address };
        let by_address = named(&address.ip().to_string());
        if [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)].contains(&address.ip()) {
            let decision = |to: &Destination| self.plan.sandbox.policy.connect(&to.to_string()).decision();
            return std::cmp::min_by_key(named("localhost"), by_address, decision);
        }
        self.names.name_of(address.ip()).map_or(by_address, named)
    }
}

fn listen(socket: OwnedFd, address: SocketAddr) -> Result<TcpListener, Errno> {
    rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, &address)?;
    rustix::net::listen(&socket, 1024)?;
    Ok(socket.into())
}

impl Drop for Listener {
    /// Closing alone leaves it listening while a process that the host is starting holds a copy, and its address taken.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
    }
}

fn is_away(address: &SocketAddr) -> bool {
    !address.ip().is_loopback() && address.ip() != OWN_ADDRESS
}

/// The internet address in the caller's memory, as the kernel will take it.
fn address_at(notification: &Notification, at: u64) -> Option<SocketAddr> {
    let mut memory = notification.caller.memory();
    let family = u16::from_ne_bytes(memory.bytes(at).ok()?);
    let address = match i32::from(family) {
        libc::AF_INET => IpAddr::from(memory.bytes::<4>(at.wrapping_add(4)).ok()?),
        libc::AF_INET6 => IpAddr::from(memory.bytes::<16>(at.wrapping_add(8)).ok()?),
        _ => return None,
    };
    let address = match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(memory.bytes(at.wrapping_add(2)).ok()?)))
}
