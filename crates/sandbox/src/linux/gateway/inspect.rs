//! Copies what a client sends, unchanged, and has each name that it states in TLS or HTTP judged on the way.
//! One address often serves many sites, so the name that was looked up does not settle which one is reached.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use httparse::Status;
use rustls::server::Acceptor;

const MOST_HEAD_BYTES: usize = 128 * 1024;
const MOST_HEADERS: usize = 256;

/// Copies `from` to `to`. `permits` is given each name, and the port if one is stated.
pub(super) fn forward(
    from: impl Read,
    to: impl Write,
    permits: impl FnMut(&str, Option<u16>) -> bool,
) -> io::Result<()> {
    let mut stream = Inspector { from: BufReader::with_capacity(64 * 1024, from), to, permits };
    while stream.next_message()? {}
    io::copy(&mut stream.from, &mut stream.to).map(drop)
}

/// What the start of a message turns out to be.
enum Finding {
    /// Not known yet. The bytes so far name nothing, and a server of some other protocol may be waiting for them.
    Unknown,
    /// TLS or HTTP, with the name still to come. The bytes are held back.
    Incomplete,
    /// No protocol that states a name.
    Opaque,
    Hello {
        name: Option<String>,
    },
    Request {
        length: usize,
        names: Vec<String>,
        body: Body,
    },
}

enum Body {
    Length(u64),
    Chunked,
}

struct Inspector<R, W, P> {
    from: BufReader<R>,
    to: W,
    permits: P,
}

impl<R: Read, W: Write, P: FnMut(&str, Option<u16>) -> bool> Inspector<R, W, P> {
    /// Forwards one message. Gives true if another that states a name may follow.
    fn next_message(&mut self) -> io::Result<bool> {
        let (mut head, mut sent) = (Vec::new(), 0);
        loop {
            let (fresh, before) = (self.from.fill_buf()?, head.len());
            if fresh.is_empty() {
                return Ok(false);
            }
            head.extend_from_slice(fresh);
            let finding = examine(&head)?;
            if let Finding::Request { length, .. } = finding {
                head.truncate(length);
            }
            self.from.consume(head.len().saturating_sub(before));
            match &finding {
                Finding::Incomplete => continue,
                Finding::Hello { name } => self.judge(name)?,
                Finding::Request { names, .. } => self.judge(names)?,
                Finding::Unknown | Finding::Opaque => {}
            }
            self.to.write_all(head.get(sent..).unwrap_or_default())?;
            sent = head.len();
            match finding {
                Finding::Unknown | Finding::Incomplete => {}
                Finding::Opaque | Finding::Hello { .. } => return Ok(false),
                Finding::Request { body: Body::Length(length), .. } => {
                    return self.copy(length).map(|()| true);
                }
                Finding::Request { body: Body::Chunked, .. } => return self.copy_chunks().map(|()| true),
            }
        }
    }

    fn judge<'a>(&mut self, authorities: impl IntoIterator<Item = &'a String>) -> io::Result<()> {
        for authority in authorities {
            let with_port =
                authority.rsplit_once(':').and_then(|(name, port)| Some((name, Some(port.parse().ok()?))));
            let (name, port) = with_port.unwrap_or((authority, None));
            if !(self.permits)(name, port) {
                return Err(ErrorKind::PermissionDenied.into());
            }
        }
        Ok(())
    }

    fn copy(&mut self, length: u64) -> io::Result<()> {
        io::copy(&mut self.from.by_ref().take(length), &mut self.to).map(drop)
    }

    fn copy_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.from.by_ref().take(MOST_HEAD_BYTES as u64).read_until(b'\n', &mut line)?;
        self.to.write_all(&line)?;
        Ok(line)
    }

    fn copy_chunks(&mut self) -> io::Result<()> {
        loop {
            match httparse::parse_chunk_size(&self.copy_line()?) {
                Ok(Status::Complete((_, 0))) => break,
                Ok(Status::Complete((_, size))) => self.copy(size.saturating_add(2))?,
                _ => return Err(malformed()),
            }
        }
        // The trailers, up to an empty line.
        while !self.copy_line()?.trim_ascii().is_empty() {}
        Ok(())
    }
}

fn examine(head: &[u8]) -> io::Result<Finding> {
    let finding = match head {
        // A handshake record of TLS that starts with a ClientHello, or what may yet be one.
        [0x16, 3, _, _, _, 1, ..] => examine_hello(head)?,
        [0x16] | [0x16, 3, ..] if head.len() < 6 => Finding::Unknown,
        _ => examine_request(head)?,
    };
    match finding {
        Finding::Incomplete if head.len() > MOST_HEAD_BYTES => Err(malformed()),
        Finding::Unknown if head.len() > MOST_HEAD_BYTES => Ok(Finding::Opaque),
        finding => Ok(finding),
    }
}

fn examine_hello(mut head: &[u8]) -> io::Result<Finding> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut head)? > 0 {
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok(Finding::Hello { name: accepted.client_hello().server_name().map(str::to_owned) });
        }
    }
    Ok(Finding::Incomplete)
}

fn examine_request(head: &[u8]) -> io::Result<Finding> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let length = match (request.parse(head), request.version) {
        (Ok(Status::Complete(length)), _) => length,
        (Ok(Status::Partial), None) => return Ok(Finding::Unknown),
        (Ok(Status::Partial), Some(_)) => return Ok(Finding::Incomplete),
        (Err(_), None) => return Ok(Finding::Opaque),
        (Err(_), Some(_)) => return Err(malformed()),
    };
    let values = |name: &'static str| {
        let named = request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| String::from_utf8_lossy(header.value).trim().to_owned())
    };
    let target = request.path.unwrap_or_default();
    let in_target = match request.method {
        Some("CONNECT") => Some(target),
        _ if target.starts_with('/') => None,
        _ => target.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next()),
    };
    let names = values("host").filter(|name| !name.is_empty()).chain(in_target.map(str::to_owned)).collect();
    // If the server could disagree about where the body ends, it could find a request in it.
    let body =
        match (values("transfer-encoding").next_back(), &values("content-length").collect::<Vec<_>>()[..]) {
            (None, []) => Body::Length(0),
            (None, [length]) => Body::Length(length.parse().map_err(|_| malformed())?),
            (Some(coding), []) if coding.to_lowercase().ends_with("chunked") => Body::Chunked,
            _ => return Err(malformed()),
        };
    Ok(Finding::Request { length, names, body })
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the client's request is malformed")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives a few bytes at each read, as a network may.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(self.1 as u64).read(buffer)
        }
    }

    /// The names that are judged and whether all was forwarded, which must not depend on how the bytes arrive.
    fn judged(sent: &str) -> (Vec<String>, bool) {
        let outcomes = [1, 2, 7, 1 << 16].map(|step| {
            let (mut names, mut forwarded) = (Vec::new(), Vec::new());
            let permits = |name: &str, _| {
                names.push(name.to_owned());
                name != "bad"
            };
            let is_whole = forward(Trickle(sent.as_bytes(), step), &mut forwarded, permits).is_ok();
            assert_eq!(is_whole, forwarded == sent.as_bytes());
            (names, is_whole)
        });
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
        outcomes[0].clone()
    }

    #[test]
    fn judges_each_request_of_a_connection_and_nothing_in_their_bodies() {
        let inner = "GET / HTTP/1.1\r\nHost: bad\r\n\r\n";
        let sent = format!(
            "POST / HTTP/1.1\r\nHost: a:80\r\nContent-Length: {length}\r\n\r\n{inner}\
             POST / HTTP/1.1\r\nhost: b\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{inner}\r\n0\r\nX: y\r\n\r\n\
             GET http://c/x HTTP/1.1\r\n\r\n",
            length = inner.len()
        );
        assert_eq!(judged(&sent), (vec!["a".into(), "b".into(), "c".into()], true));
        assert!(!judged(&(sent + inner)).1);
    }

    #[test]
    fn refuses_a_body_with_two_lengths() {
        assert!(
            !judged("POST / HTTP/1.1\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n").1
        );
    }

    #[test]
    fn passes_other_protocols() {
        for sent in ["PING\r\n", "hello", "SSH-2.0-OpenSSH_9\r\n", "\u{16}\u{3}\0\0\0\0\0", "GET key\r\n"] {
            assert_eq!(judged(sent), (vec![], true), "{sent:?}");
        }
    }
}
