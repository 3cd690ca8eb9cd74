//! What a running tool can ask of its guest.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde_json::{Value, json};

use crate::wire::{self, ToHost, WINDOW};
use crate::{BoxError, Stream};

type Reply = Result<Value, String>;

/// The connection to the host, which all calls share.
#[derive(Debug)]
pub(super) struct Link {
    socket: Mutex<UnixStream>,
    calls: Mutex<HashMap<u64, Arc<Signal>>>,
    asks: Mutex<HashMap<u64, mpsc::Sender<Reply>>>,
    last_ask: AtomicU64,
}

#[derive(Debug)]
struct Signal {
    /// How many items may be sent; `None` once the call is cancelled.
    credit: Mutex<Option<u32>>,
    changed: Condvar,
}

impl Signal {
    fn update(&self, change: impl FnOnce(u32) -> Option<u32>) {
        let mut credit = self.credit.lock();
        *credit = credit.and_then(change);
        self.changed.notify_all();
    }
}

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self {
            socket: Mutex::new(socket),
            calls: Mutex::default(),
            asks: Mutex::default(),
            last_ask: AtomicU64::new(0),
        }
    }

    pub(super) fn send(&self, frame: &ToHost) -> io::Result<()> {
        let bytes = wire::encode(frame).map_err(io::Error::other)?;
        self.socket.lock().write_all(&bytes)
    }

    pub(super) fn open(self: &Arc<Self>, id: u64) -> Context {
        let signal = Arc::new(Signal { credit: Mutex::new(Some(WINDOW)), changed: Condvar::new() });
        self.calls.lock().insert(id, signal.clone());
        Context { id, link: self.clone(), signal }
    }

    pub(super) fn cancel(&self, id: u64) -> io::Result<()> {
        self.calls.lock().get(&id).into_iter().for_each(|signal| signal.update(|_| None));
        self.send(&ToHost::Cancelled { id })
    }

    pub(super) fn grant(&self, id: u64, items: u32) {
        self.calls
            .lock()
            .get(&id)
            .into_iter()
            .for_each(|signal| signal.update(|credit| Some(credit.saturating_add(items))));
    }

    pub(super) fn deliver(&self, ask: u64, reply: Reply) {
        let _ = self.asks.lock().remove(&ask).map(|asker| asker.send(reply));
    }

    pub(super) fn close(&self) {
        self.calls.lock().values().for_each(|signal| signal.update(|_| None));
        let _ = self.socket.lock().shutdown(Shutdown::Both);
        self.asks.lock().clear();
    }
}

/// One call, as its tool sees it.
#[derive(Debug)]
pub struct Context {
    pub(super) id: u64,
    pub(super) link: Arc<Link>,
    signal: Arc<Signal>,
}

impl Context {
    /// Fails once the call has been cancelled or has run out of time, so that `?` stops the tool.
    pub fn check(&self) -> Result<(), BoxError> {
        unless_cancelled(&mut self.signal.credit.lock()).map(drop)
    }

    /// Sleeps, but fails as soon as the call is cancelled.
    pub fn sleep(&self, time: Duration) -> Result<(), BoxError> {
        let mut credit = self.signal.credit.lock();
        self.signal.changed.wait_while_for(&mut credit, |credit| credit.is_some(), time);
        unless_cancelled(&mut credit).map(drop)
    }

    /// Sends one item of a [stream](crate::Guest::stream), waiting while the caller is behind.
    pub fn send(&self, item: impl Serialize) -> Result<(), BoxError> {
        let mut credit = self.signal.credit.lock();
        self.signal.changed.wait_while(&mut credit, |credit| *credit == Some(0));
        *unless_cancelled(&mut credit)? -= 1;
        drop(credit);
        Ok(self.link.send(&ToHost::Item { id: self.id, value: serde_json::to_value(item)? })?)
    }

    /// Prints text that is known to be this call's, however many are in flight.
    pub fn print(&self, stream: Stream, text: impl Into<String>) -> Result<(), BoxError> {
        Ok(self.link.send(&ToHost::Output { id: self.id, stream, text: text.into() })?)
    }

    /// Calls one of the host's [methods](crate::Builder::method).
    pub fn ask(&self, method: &str, input: Value) -> Result<Value, BoxError> {
        let (ask, (sender, reply)) = (self.link.last_ask.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.link.asks.lock().insert(ask, sender);
        self.link.send(&ToHost::Ask { id: self.id, ask, method: method.to_owned(), input })?;
        Ok(reply.recv().map_err(|_| "the host has gone")??)
    }

    /// Calls another tool, through the gate and under this call's policy.
    pub fn call(&self, tool: &str, input: Value) -> Result<Value, BoxError> {
        self.ask("tool", json!({ "name": tool, "input": input }))
    }
}

fn unless_cancelled(credit: &mut Option<u32>) -> Result<&mut u32, BoxError> {
    Ok(credit.as_mut().ok_or("the call was cancelled")?)
}

impl Drop for Context {
    fn drop(&mut self) {
        self.link.calls.lock().remove(&self.id);
    }
}
