//! Between hyper's futures and handlers that block.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::http;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use super::door::Door;
use super::{Body, Mount, Request, Response};
use crate::Cancel;

/// Written as JSON, any body of this size still fits in one frame to a guest.
const MOST_BODY: usize = 10 << 20;
/// Each has a thread.
pub(super) const MOST_REQUESTS: usize = 1024;
/// Keeps proxies from closing a silent stream of events.
const HEARTBEAT: Duration = Duration::from_secs(15);
const FRAMING: [&str; 5] = ["connection", "content-length", "keep-alive", "transfer-encoding", "upgrade"];

type Parts = mpsc::Receiver<io::Result<Vec<u8>>>;
type Outgoing = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub(super) struct Service {
    door: Door,
    mounts: Vec<Arc<Mount>>,
    seats: Arc<Semaphore>,
    /// For a request's head.
    pub(super) patience: Duration,
}

impl Service {
    pub(super) fn new(door: Door, mounts: Vec<Mount>, patience: Duration) -> Self {
        let mounts = mounts.into_iter().map(Arc::new).collect();
        Self { door, mounts, seats: Arc::new(Semaphore::new(MOST_REQUESTS)), patience }
    }

    pub(super) fn body_patience(&self) -> Duration {
        self.patience.saturating_mul(2)
    }

    pub(super) async fn answer(&self, incoming: http::Request<Incoming>, peer: SocketAddr) -> Outgoing {
        let (head, body) = incoming.into_parts();
        let header = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let request = Request {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers.iter().map(header).collect(),
            body: Vec::new(),
            peer,
        };
        self.handle(request, body).await.unwrap_or_else(|refusal| split(refusal).0)
    }

    async fn handle(&self, mut request: Request, body: Incoming) -> Result<Outgoing, Response> {
        let is_beneath = |prefix: &str| {
            request.path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let mount = self.mounts.iter().find(|mount| is_beneath(&mount.prefix)).cloned();
        self.door.admit(&mut request, mount.as_ref().is_some_and(|mount| mount.is_open))?;
        let mount = mount.ok_or_else(Response::not_found)?;
        let busy =
            |_| Response::error(503, "too many requests are in flight").with_header("retry-after", "1");
        let seat = self.seats.clone().try_acquire_owned().map_err(busy)?;
        let slow = |_| Response::error(408, "the body did not arrive in time");
        request.body = timeout(self.body_patience(), read(body)).await.map_err(slow)??;

        let (client, (sender, receiver)) = (Client::default(), oneshot::channel());
        let (cancel, is_served) = (client.cancel.clone(), client.is_served.clone());
        tokio::task::spawn_blocking(move || {
            work((mount.handler)(&request, &cancel), sender, &is_served);
            drop(seat);
        });
        let (response, parts) = receiver.await.map_err(|_| Response::error(500, "the handler failed"))?;
        Ok(match parts {
            Some(parts) => stream(response, parts, client),
            None => response,
        })
    }
}

async fn read(body: Incoming) -> Result<Vec<u8>, Response> {
    let too_large = || Response::error(413, "the body is over 10 MiB");
    if body.size_hint().lower() > MOST_BODY as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MOST_BODY).collect().await {
        Ok(whole) => Ok(whole.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(_) => Err(Response::error(400, "the body was cut short")),
    }
}

/// hyper drops this when the connection ends. If the response was not yet whole, that cancels the handler.
#[derive(Default)]
struct Client {
    cancel: Cancel,
    is_served: Arc<AtomicBool>,
}

impl Drop for Client {
    fn drop(&mut self) {
        if !self.is_served.load(Ordering::SeqCst) {
            self.cancel.cancel();
        }
    }
}

/// Hands a response over, and then its parts, no faster than the client takes them.
fn work(response: Response, head: oneshot::Sender<(Outgoing, Option<Parts>)>, is_served: &AtomicBool) {
    let (response, parts) = split(response);
    let Some(parts) = parts else {
        is_served.store(true, Ordering::SeqCst);
        return drop(head.send((response, None)));
    };
    let (sender, receiver) = mpsc::channel(4);
    drop(head.send((response, Some(receiver))));
    let is_whole = parts.into_iter().all(|part| sender.blocking_send(part).is_ok());
    is_served.store(is_whole, Ordering::SeqCst);
}

type Source = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

/// The response, with its body if that is whole.
fn split(Response { status, headers, body }: Response) -> (Outgoing, Option<Source>) {
    let (whole, parts) = match body {
        Body::Whole(bytes) => (bytes, None),
        Body::Parts(parts) => (Vec::new(), Some(parts)),
    };
    let Some(status) = http::StatusCode::from_u16(status).ok().filter(|_| (200..600).contains(&status))
    else {
        return split(Response::error(500, &format!("the response's status, {status}, is not valid")));
    };
    let mut response = Outgoing::new(Full::from(whole).map_err(io::Error::other).boxed_unsync());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(http::header::X_CONTENT_TYPE_OPTIONS, http::HeaderValue::from_static("nosniff"));
    for (name, value) in headers.iter().filter(|(name, _)| !FRAMING.contains(&&*name.to_lowercase())) {
        let (Ok(name), Ok(value)) =
            (http::HeaderName::try_from(name), http::HeaderValue::from_bytes(value.as_bytes()))
        else {
            return split(Response::error(500, &format!("the response's header `{name}` is not valid")));
        };
        response.headers_mut().append(name, value);
    }
    (response, parts)
}

fn stream(mut response: Outgoing, parts: Parts, client: Client) -> Outgoing {
    let kind = response.headers().get(http::header::CONTENT_TYPE);
    let is_events = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    if is_events {
        response
            .headers_mut()
            .entry(http::header::CACHE_CONTROL)
            .or_insert(http::HeaderValue::from_static("no-cache"));
    }
    let next = move |(mut parts, client, is_between): (Parts, Client, bool)| async move {
        let part = match is_events && is_between {
            true => timeout(HEARTBEAT, parts.recv()).await.unwrap_or_else(|_| Some(Ok(b":\n\n".to_vec())))?,
            false => parts.recv().await?,
        };
        let is_between = part.as_ref().is_ok_and(|part| part.ends_with(b"\n\n"));
        Some((part.map(|part| Frame::data(part.into())), (parts, client, is_between)))
    };
    response
        .map(|_| StreamBody::new(futures_util::stream::unfold((parts, client, true), next)).boxed_unsync())
}
