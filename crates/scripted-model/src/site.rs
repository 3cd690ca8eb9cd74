//! A plain web server, for the tests of what fetches pages and calls APIs.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

/// Answers one request at a time on loopback, for as long as the process lives.
#[derive(Debug)]
pub struct Site {
    /// Where it listens.
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `respond` is given a request as it came, and gives the status, which headers may follow, and the body.
    #[expect(clippy::expect_used, reason = "no test can go on without its server")]
    pub fn new<S: AsRef<str>, B: AsRef<[u8]>>(
        mut respond: impl FnMut(&str) -> (S, B) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port on loopback");
        let site =
            Self { address: listener.local_addr().expect("the port's address"), requests: Arc::default() };
        let requests = site.requests.clone();
        let mut serve = move |mut stream: TcpStream| {
            let request = read_request(&stream)?;
            requests.lock().push(request.clone());
            let (status, body) = respond(&request);
            let (status, body) = (status.as_ref(), body.as_ref());
            write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            )?;
            stream.write_all(body)
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serve(stream))));
        site
    }

    /// Answers with each of `statuses` in turn, and with the last from then on.
    pub fn answering(statuses: &[&str]) -> Self {
        let statuses: Vec<String> = statuses.iter().map(|status| (*status).to_owned()).collect();
        let last = statuses.last().cloned().unwrap_or_default();
        let mut statuses = statuses.into_iter();
        Self::new(move |_| (statuses.next().unwrap_or_else(|| last.clone()), ""))
    }

    /// The requests so far, each with its head and its body.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

fn read_request(stream: &TcpStream) -> io::Result<String> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request)? > 0 {}
    let length =
        request.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request)?;
    Ok(request)
}
