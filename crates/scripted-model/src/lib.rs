//! A model server on loopback that says what a test tells it to, in OpenAI's format or Anthropic's by the path.
//!
//! Like the real services it answers 400 to an illegal tool name, a call without its result, or a result without
//! its call.
//!
//! ```
//! use scripted_model::{Reply, Server};
//! use serde_json::json;
//!
//! // These replies, in order.
//! let server = Server::scripted([Reply::call("read.file", json!({ "path": "a.md" })), Reply::text("Done.")]);
//! assert!(server.url().ends_with("/v1") && server.requests().is_empty());
//!
//! // Or a reply to suit each request.
//! let server = Server::new(|request| match request.results().first() {
//!     None => Reply::call("read.file", json!({ "path": request.prompt() })),
//!     Some(result) => Reply::text(format!("It says: {result}")),
//! });
//! ```

mod reply;
mod request;
mod site;
mod wire;

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, thread};

use parking_lot::{Condvar, Mutex};

use self::reply::Ending;
pub use self::reply::Reply;
pub use self::request::{Format, Message, Request};
pub use self::site::Site;

type Respond = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

/// The server. It stops accepting connections when it is dropped.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    respond: Respond,
    /// `None` where requests are neither kept nor checked.
    requests: Option<Mutex<Vec<Request>>>,
    arrived: Condvar,
    is_stopped: AtomicBool,
}

impl Server {
    /// Gives these replies in order, and then a 400.
    pub fn scripted(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(replies.into_iter().collect::<VecDeque<_>>());
        Self::new(move |_| replies.lock().pop_front().unwrap_or(Reply::error(400, "the script has ended")))
    }

    /// Answers each request with `respond`, on the connection's own thread, so it may block.
    pub fn new(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(respond), Some(Mutex::default()))
    }

    /// As [`new`](Self::new), for benchmarks: requests are not kept, checked, or parsed unless `respond` asks.
    pub fn unchecked(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(respond), None)
    }

    #[expect(clippy::expect_used, reason = "no test can go on without its server")]
    fn start(respond: Respond, requests: Option<Mutex<Vec<Request>>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port on loopback");
        let address = listener.local_addr().expect("the port's address");
        let shared =
            Arc::new(Shared { respond, requests, arrived: Condvar::new(), is_stopped: false.into() });
        let own = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.is_stopped.load(Ordering::SeqCst))
            {
                let own = own.clone();
                thread::spawn(move || own.serve(&stream));
            }
        });
        Self { address, shared }
    }

    /// The base URL, for either format.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.wait_for(0)
    }

    /// The requests, once there are this many or a minute has passed.
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        let Some(requests) = &self.shared.requests else { return Vec::new() };
        let minute = Duration::from_secs(60);
        let mut requests = requests.lock();
        self.shared.arrived.wait_while_for(&mut requests, |all| all.len() < count, minute);
        requests.clone()
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(request) = Request::read(&mut reader)? {
            let fault = self.requests.as_ref().and_then(|requests| {
                requests.lock().push(request.clone());
                self.arrived.notify_all();
                request.fault()
            });
            let reply = fault.map_or_else(|| (self.respond)(&request), |fault| Reply::error(400, fault));
            stream.write_all(wire::response(&reply, request.format()).as_bytes())?;
            match reply.ending {
                Ending::Cut => break,
                Ending::Stall => return reader.read_to_end(&mut Vec::new()).map(drop),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Server").field(&self.address).finish()
    }
}
