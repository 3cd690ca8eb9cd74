//! Frames on their way to a guest. Sending never blocks, so a guest that stops reading holds up no caller.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::net::SendFlags;

use crate::wire::{self, ToGuest};
use crate::{CallId, lock};

/// Small frames are joined into writes of about this size.
const BATCH: usize = 64 << 10;
const MOST_OWED: usize = 4 * wire::MAX_FRAME;

#[cfg(not(target_vendor = "apple"))]
const QUIETLY: SendFlags = SendFlags::NOSIGNAL;
#[cfg(target_vendor = "apple")]
const QUIETLY: SendFlags = SendFlags::empty();

pub(super) struct Outbox {
    pub(super) socket: UnixStream,
    /// `Some` while a thread is writing what the socket would not take at once.
    backlog: Mutex<Option<Backlog>>,
}

#[derive(Default)]
struct Backlog {
    /// Goes first: the rest of a frame that has been begun, and control frames.
    urgent: Vec<u8>,
    calls: VecDeque<(CallId, Vec<u8>)>,
    replies: Vec<u8>,
}

impl Outbox {
    pub(super) fn new(socket: UnixStream) -> Arc<Self> {
        Arc::new(Self { socket, backlog: Mutex::new(None) })
    }

    /// Sends a call, after all others.
    pub(super) fn send(self: &Arc<Self>, call: CallId, frame: Vec<u8>) {
        match &mut *lock(&self.backlog) {
            Some(backlog) => backlog.calls.push_back((call, frame)),
            idle => *idle = self.write_now(frame),
        }
    }

    /// Sends a frame ahead of every one that has not been begun.
    pub(super) fn send_first(self: &Arc<Self>, frame: &ToGuest<'_>) {
        let Ok(frame) = wire::encode(frame) else { return self.close() };
        match &mut *lock(&self.backlog) {
            Some(backlog) => backlog.urgent.extend(frame),
            idle => *idle = self.write_now(frame),
        }
    }

    /// Sends a reply to an ask. A guest that asks and asks without reading is cut off.
    pub(super) fn send_reply(self: &Arc<Self>, frame: Vec<u8>) {
        match &mut *lock(&self.backlog) {
            Some(backlog) if backlog.replies.len() > MOST_OWED => self.close(),
            Some(backlog) => backlog.replies.extend(frame),
            idle => *idle = self.write_now(frame),
        }
    }

    /// Takes a call back if none of it has been written, and says whether it did.
    pub(super) fn withdraw(&self, call: CallId) -> bool {
        lock(&self.backlog).as_mut().is_some_and(|Backlog { calls, .. }| {
            calls
                .iter()
                .position(|(queued, _)| *queued == call)
                .and_then(|index| calls.remove(index))
                .is_some()
        })
    }

    /// Ends the connection, which the reader then sees.
    pub(super) fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn write_now(self: &Arc<Self>, mut frame: Vec<u8>) -> Option<Backlog> {
        let written = match rustix::net::send(&self.socket, &frame, QUIETLY | SendFlags::DONTWAIT) {
            Ok(written) => written,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            // The guest is gone, and the reader will say how.
            Err(_) => return None,
        };
        if written == frame.len() {
            return None;
        }
        frame.drain(..written);
        let outbox = self.clone();
        let writer =
            std::thread::Builder::new().name("capsule writer".to_owned()).spawn(move || outbox.drain());
        writer.inspect_err(|_| self.close()).ok().map(|_| Backlog { urgent: frame, ..Backlog::default() })
    }

    fn drain(&self) {
        while let Some(batch) = self.next_batch() {
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                match rustix::net::send(&self.socket, rest, QUIETLY) {
                    Ok(written) => rest = rest.get(written..).unwrap_or_default(),
                    Err(Errno::INTR) => {}
                    Err(_) => break,
                }
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<u8>> {
        let mut guard = lock(&self.backlog);
        let backlog = guard.as_mut()?;
        let mut batch = std::mem::take(&mut backlog.urgent);
        if batch.is_empty() {
            batch = std::mem::take(&mut backlog.replies);
        }
        while batch.len() < BATCH
            && let Some((_, frame)) = backlog.calls.pop_front()
        {
            if batch.is_empty() { batch = frame } else { batch.extend(frame) }
        }
        if batch.is_empty() {
            *guard = None;
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }
}
