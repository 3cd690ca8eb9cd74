//! Between hyper's futures and handlers that block.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{ConnectInfo, State};
use axum::http;
use axum::serve::ListenerExt;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::door::Door;
use super::{Body, GRACE, Mount, Request, Response};
use crate::Cancel;

/// Written as JSON, any body of this size still fits in one frame to a guest.
const MOST_BODY: usize = 10 << 20;
/// Each has a thread.
const MOST_REQUESTS: usize = 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Keeps proxies from closing a silent stream of events.
const HEARTBEAT: Duration = Duration::from_secs(15);
const FRAMING: [&str; 5] = ["connection", "content-length", "keep-alive", "transfer-encoding", "upgrade"];

type Parts = mpsc::Receiver<io::Result<Vec<u8>>>;

struct Service {
    door: Door,
    mounts: Vec<Arc<Mount>>,
    seats: Arc<Semaphore>,
}

pub(super) fn serve(listener: TcpListener, door: Door, mounts: Vec<Mount>, stop: &Cancel) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MOST_REQUESTS)
        .thread_name("serve")
        .enable_all()
        .build()?;
    let (signal, mut stopping) = watch::channel(false);
    let _listening = stop.on_cancel(move || signal.send_modify(|stop| *stop = true));
    let service = Service {
        door,
        mounts: mounts.into_iter().map(Arc::new).collect(),
        seats: Arc::new(Semaphore::new(MOST_REQUESTS)),
    };
    let router = axum::Router::new().fallback(answer).with_state(Arc::new(service));
    listener.set_nonblocking(true)?;
    let served = runtime.block_on(async {
        let listener =
            tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let mut told = stopping.clone();
        let serving = axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>())
            .with_graceful_shutdown(async move { drop(told.wait_for(|stop| *stop).await) });
        let out_of_time = async {
            drop(stopping.wait_for(|stop| *stop).await);
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { served = serving => served, () = out_of_time => Ok(()) }
    });
    // This drops the connections that are left, which cancels their handlers.
    runtime.shutdown_timeout(GRACE);
    served
}

async fn answer(
    State(service): State<Arc<Service>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    incoming: axum::extract::Request,
) -> axum::response::Response {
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
    service.handle(request, body).await.unwrap_or_else(|refusal| split(refusal).0)
}

impl Service {
    async fn handle(
        &self,
        mut request: Request,
        body: axum::body::Body,
    ) -> Result<axum::response::Response, Response> {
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
        request.body = timeout(BODY_TIMEOUT, read(&request, body)).await.map_err(slow)??;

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

async fn read(request: &Request, body: axum::body::Body) -> Result<Vec<u8>, Response> {
    let too_large = || Response::error(413, "the body is over 10 MiB");
    if request
        .header("content-length")
        .and_then(|length| length.parse().ok())
        .is_some_and(|length: usize| length > MOST_BODY)
    {
        return Err(too_large());
    }
    let (mut bytes, mut parts) = (Vec::new(), body.into_data_stream());
    while let Some(part) = parts.next().await {
        bytes.extend_from_slice(&part.map_err(|_| Response::error(400, "the body was cut short"))?);
        if bytes.len() > MOST_BODY {
            return Err(too_large());
        }
    }
    Ok(bytes)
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
fn work(
    response: Response,
    head: oneshot::Sender<(axum::response::Response, Option<Parts>)>,
    is_served: &AtomicBool,
) {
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
fn split(Response { status, headers, body }: Response) -> (axum::response::Response, Option<Source>) {
    let (whole, parts) = match body {
        Body::Whole(bytes) => (bytes, None),
        Body::Parts(parts) => (Vec::new(), Some(parts)),
    };
    let Some(status) = http::StatusCode::from_u16(status).ok().filter(|_| (200..600).contains(&status))
    else {
        return split(Response::error(500, &format!("the response's status, {status}, is not valid")));
    };
    let mut response = axum::response::Response::new(whole.into());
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

fn stream(mut response: axum::response::Response, parts: Parts, client: Client) -> axum::response::Response {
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
        Some((part.map(Bytes::from), (parts, client, is_between)))
    };
    response.map(|_| axum::body::Body::from_stream(futures_util::stream::unfold((parts, client, true), next)))
}
