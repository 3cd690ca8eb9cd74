//! The model's stand-in, and the bare exchange with it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use bailiwick_runtime::engine::{ApiFormat, Choice, Provider};
use scripted_model::{Reply, Server};

pub(crate) const PROMPT: &str = "How many rye loaves are left on the shelf, and when is the next batch due?";
/// It is streamed in 20 pieces.
pub(crate) const ANSWER: &str = "There are twelve rye loaves left on the shelf. The next batch of forty comes out of \
    the oven at half past ten, and eight of those are spoken for already.";

/// A server that answers at once, and keeps its last request.
pub(crate) struct Model {
    server: Server,
    last: Arc<Mutex<Vec<u8>>>,
}

impl Model {
    pub(crate) fn new() -> Self {
        let last = Arc::<Mutex<Vec<u8>>>::default();
        let kept = last.clone();
        let server = Server::unchecked(move |request| {
            *kept.lock().unwrap() = post(&request.path, "localhost", &request.raw);
            Reply::text(ANSWER).usage(request.raw.len() as u64 / 4, 40)
        });
        Self { server, last }
    }

    pub(crate) fn provider(&self, format: ApiFormat) -> Provider {
        Provider::at(self.server.url()).format(format).token("sk-0123456789").model("small")
    }

    pub(crate) fn choice(&self, format: ApiFormat) -> Choice {
        Choice::provider(self.provider(format))
    }

    pub(crate) fn last_request(&self) -> Vec<u8> {
        self.last.lock().unwrap().clone()
    }

    pub(crate) fn connect(&self) -> Bare {
        Bare::to(self.server.url().trim_start_matches("http://").trim_end_matches("/v1"))
    }
}

pub(crate) fn post(path: &str, host: &str, body: &str) -> Vec<u8> {
    let head = format!("POST {path} HTTP/1.1\r\nhost: {host}\r\ncontent-type: application/json");
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

/// A connection that is kept open, with no HTTP client and no JSON.
pub(crate) struct Bare(TcpStream);

impl Bare {
    pub(crate) fn to(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    /// Sends the bytes, and reads a reply that must be a 200 and end with the answer's last words.
    pub(crate) fn exchange(&mut self, request: &[u8]) {
        self.0.write_all(request).unwrap();
        let (mut reply, mut buffer) = (Vec::new(), [0; 16 << 10]);
        while !reply.ends_with(b"\r\n0\r\n\r\n") && !reply.ends_with(b"already.") {
            let length = self.0.read(&mut buffer).unwrap();
            reply.extend(buffer.get(..length).unwrap());
            assert!(length > 0 && reply.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&reply));
        }
    }
}
