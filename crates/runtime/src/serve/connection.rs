//! Accepting connections, and ending those that stall.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::GRACE;
use super::http::{MOST_REQUESTS, Service};
use crate::Cancel;

/// The wait after a failure to accept, which lasts while the process has no descriptor to spare.
const BREATHER: Duration = Duration::from_millis(50);

pub(super) fn serve(listener: TcpListener, service: Service, stop: &Cancel) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MOST_REQUESTS)
        .thread_name("serve")
        .enable_all()
        .build()?;
    let (signal, stopping) = watch::channel(());
    let _listening = stop.on_cancel(move || signal.send_replace(()));
    let served = runtime.block_on(accept(listener, Arc::new(service), stopping));
    // This drops the connections that are left, which cancels their handlers.
    runtime.shutdown_timeout(GRACE);
    served
}

async fn accept(
    listener: TcpListener,
    service: Arc<Service>,
    mut stopping: watch::Receiver<()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut connections) = (tokio::net::TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => drop(connections.spawn(talk(stream, peer, service.clone(), stopping.clone()))),
                Err(_) => tokio::time::sleep(BREATHER).await,
            },
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
    Ok(())
}

async fn talk(stream: TcpStream, peer: SocketAddr, service: Arc<Service>, mut stopping: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    // A client that stops reading, or whose machine is gone, would otherwise keep its handler for ever.
    let unread_for = service.body_patience().as_millis().try_into().unwrap_or(0);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, unread_for);

    let service = &*service;
    let answer =
        service_fn(|request| async move { Ok::<_, Infallible>(service.answer(request, peer).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(service.patience);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), answer));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
