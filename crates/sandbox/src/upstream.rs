//! Judges a destination, and dials the very address that was judged.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use bailiwick_policy::{Decision, Refusal, Request};
use base64::Engine;
use percent_encoding::percent_decode_str;

use crate::{Proxy, Sandbox};

/// How long an address has to answer when it is the last, and when there is another to try.
const PATIENCE: Duration = Duration::from_secs(30);
const SHORT_PATIENCE: Duration = Duration::from_secs(3);

const MOST_REPLY_BYTES: usize = 16 * 1024;

/// Turns a granted name into addresses. It is asked only once a connection to that name has been allowed.
pub trait Resolver: Send + Sync + 'static {
    /// The name's addresses, in the order to try them.
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

impl<F: Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static> Resolver for F {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self(name)
    }
}

pub(crate) fn system_resolver(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
}

/// `host:port`, with an IPv6 address in brackets.
pub(crate) fn endpoint(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(crate) fn dial(sandbox: &Sandbox, host: &str, port: u16) -> io::Result<TcpStream> {
    let endpoint = endpoint(host, port);
    let request = Request::Connect(endpoint.clone());
    let by_name = sandbox.policy.connect(&endpoint);
    sandbox.referee.settle(&request, &by_name).map_err(refused)?;

    let proxy = sandbox.proxy.as_ref().filter(|proxy| proxy.carries(host, port));
    let found = match (resolve(sandbox, host), proxy) {
        // Behind a proxy, often only the proxy can look names up.
        (Err(_), Some(proxy)) => return tunnel(proxy, &endpoint),
        (found, _) => found?,
    };
    let verdict_on = |address| sandbox.policy.dial(host, address, port);
    // An approval of the name covers an address to which no other rule objects.
    let passes = |address: &IpAddr| {
        let verdict = verdict_on(*address);
        verdict.is_allowed()
            || (verdict.decision() == Decision::Escalate && verdict.to_ruling() == by_name.to_ruling())
    };
    let (mut passed, objected): (Vec<_>, Vec<_>) = found.into_iter().partition(passes);
    // A proxy chooses among the addresses by itself, so then the worst one counts.
    let doubtful = match proxy {
        Some(_) => objected.into_iter().max_by_key(|address| verdict_on(*address).decision()),
        None => objected
            .into_iter()
            .filter(|_| passed.is_empty())
            .min_by_key(|address| verdict_on(*address).decision()),
    };
    if let Some(address) = doubtful {
        sandbox.referee.settle(&request, &verdict_on(address)).map_err(refused)?;
        passed.push(address);
    }
    match proxy {
        Some(proxy) => tunnel(proxy, &endpoint),
        None => connect(passed.into_iter().map(|address| SocketAddr::new(address, port)).collect()),
    }
}

#[expect(clippy::boxed_local, reason = "it is for `map_err`")]
fn refused(refusal: Box<Refusal>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, *refusal)
}

fn resolve(sandbox: &Sandbox, host: &str) -> io::Result<Vec<IpAddr>> {
    let given = sandbox.addresses.iter().filter(|(name, _)| name == host);
    let given: Vec<_> = given.map(|(_, address)| *address).collect();
    match host.parse() {
        Ok(address) => Ok(vec![address]),
        Err(_) if !given.is_empty() => Ok(given),
        Err(_) if host == "localhost" => Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        Err(_) => sandbox.resolver.resolve(host),
    }
}

fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut last = Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
    for (later, address) in (0..addresses.len()).rev().zip(addresses) {
        last = TcpStream::connect_timeout(&address, if later == 0 { PATIENCE } else { SHORT_PATIENCE });
        if last.is_ok() {
            break;
        }
    }
    last
}

fn tunnel(proxy: &Proxy, endpoint: &str) -> io::Result<TcpStream> {
    let mut stream = connect(proxy.url.socket_addrs(|| None)?)?;
    let mut request = format!("CONNECT {endpoint} HTTP/1.1\r\nHost: {endpoint}\r\n");
    if !proxy.url.username().is_empty() {
        let written = format!("{}:{}", proxy.url.username(), proxy.url.password().unwrap_or_default());
        let token = base64::engine::general_purpose::STANDARD
            .encode(percent_decode_str(&written).collect::<Vec<_>>());
        request += &format!("Proxy-Authorization: Basic {token}\r\n");
    }
    stream.write_all(format!("{request}\r\n").as_bytes())?;

    // A byte at a time, since whatever follows the reply is the server's.
    stream.set_read_timeout(Some(PATIENCE))?;
    let (mut reply, mut byte) = (Vec::new(), [0]);
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MOST_REPLY_BYTES {
        stream.read_exact(&mut byte)?;
        reply.extend(byte);
    }
    stream.set_read_timeout(None)?;
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match (response.parse(&reply), response.code) {
        (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(stream),
        (_, code) => Err(io::Error::other(format!("the proxy answered {}", code.unwrap_or_default()))),
    }
}
