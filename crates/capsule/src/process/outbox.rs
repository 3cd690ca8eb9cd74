//! Frames on their way to a guest. Sending never blocks, so a guest that stops reading holds up no caller.

use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::SendFlags;

use crate::CallId;
use crate::wire::{self, ToGuest};

/// Small frames are joined into writes of about this size.
const BATCH: usize = 64 << 10;
const MOST_OWED: usize = 4 * wire::MAX_FRAME;
/// Calls that are held back leave once there are this many, so that the guest has work while the host makes more.
const MOST_HELD: usize = 16;
/// What a guest can send in one write, if the kernel grants so much.
const GUEST_BUFFER: usize = 2 << 20;

#[cfg(not(target_vendor = "apple"))]
const QUIETLY: SendFlags = SendFlags::NOSIGNAL;
#[cfg(target_vendor = "apple")]
const QUIETLY: SendFlags = SendFlags::empty();

pub(super) struct Outbox {
    pub(super) socket: UnixStream,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    backlog: Backlog,
    /// Whether a thread is writing what the socket would not take at once.
    has_writer: bool,
}

#[derive(Default)]
struct Backlog {
    /// Control frames, which go first.
    urgent: Vec<u8>,
    calls: VecDeque<(CallId, Vec<u8>)>,
    replies: Vec<u8>,
}

impl Backlog {
    /// The next bytes to write, if there are any.
    fn next_batch(&mut self) -> Option<Vec<u8>> {
        let mut batch = std::mem::take(&mut self.urgent);
        if batch.is_empty() {
            batch = std::mem::take(&mut self.replies);
        }
        while batch.len() < BATCH
            && let Some((_, frame)) = self.calls.pop_front()
        {
            append(&mut batch, frame);
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }
}

impl Outbox {
    /// Also gives the guest's end of the socket.
    pub(super) fn new() -> io::Result<(Arc<Self>, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        // The host's own end is left small, since a cancel cannot overtake what the kernel has taken.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&theirs, GUEST_BUFFER);
        Ok((Arc::new(Self { socket, queue: Mutex::default() }), theirs))
    }

    /// Sends a call, after all others. If it `can_wait`, a small one is held back to share a write with the next,
    /// until a [flush](Self::flush) at the latest.
    pub(super) fn send(self: &Arc<Self>, call: CallId, frame: Vec<u8>, can_wait: bool) {
        let (is_small, mut queue) = (frame.len() < BATCH / MOST_HELD, self.queue.lock());
        queue.backlog.calls.push_back((call, frame));
        if !(can_wait && is_small && queue.backlog.calls.len() < MOST_HELD) {
            self.write(&mut queue);
        }
    }

    /// Sends the calls that are held back.
    pub(super) fn flush(self: &Arc<Self>) {
        self.write(&mut self.queue.lock());
    }

    /// Sends a frame ahead of every one that has not been begun.
    pub(super) fn send_first(self: &Arc<Self>, frame: &ToGuest<'_>) {
        let Ok(frame) = wire::encode(frame) else { return self.close() };
        let mut queue = self.queue.lock();
        append(&mut queue.backlog.urgent, frame);
        self.write(&mut queue);
    }

    /// Sends a reply to an ask. A guest that asks and asks without reading is cut off.
    pub(super) fn send_reply(self: &Arc<Self>, frame: Vec<u8>) {
        let mut queue = self.queue.lock();
        if queue.backlog.replies.len() > MOST_OWED {
            return self.close();
        }
        append(&mut queue.backlog.replies, frame);
        self.write(&mut queue);
    }

    /// Takes a call back if none of it has been written, and says whether it did.
    pub(super) fn withdraw(&self, call: CallId) -> bool {
        let calls = &mut self.queue.lock().backlog.calls;
        calls.iter().position(|(queued, _)| *queued == call).and_then(|index| calls.remove(index)).is_some()
    }

    /// Ends the connection, which the reader then sees.
    pub(super) fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Writes what the socket takes at once, and leaves the rest to a thread.
    fn write(self: &Arc<Self>, queue: &mut Queue) {
        while !queue.has_writer
            && let Some(batch) = queue.backlog.next_batch()
        {
            let written = match rustix::net::send(&self.socket, &batch, QUIETLY | SendFlags::DONTWAIT) {
                Ok(written) => written,
                Err(Errno::AGAIN | Errno::INTR) => 0,
                // The guest is gone, and the reader will say how.
                Err(_) => continue,
            };
            if written < batch.len() {
                let (outbox, writer) =
                    (self.clone(), thread::Builder::new().name("capsule writer".to_owned()));
                let started = writer.spawn(move || outbox.drain(batch, written));
                queue.has_writer = started.inspect_err(|_| self.close()).is_ok();
            }
        }
    }

    fn drain(&self, mut batch: Vec<u8>, mut done: usize) {
        loop {
            while let Some(rest @ [_, ..]) = batch.get(done..) {
                match rustix::net::send(&self.socket, rest, QUIETLY) {
                    Ok(written) => done += written,
                    Err(Errno::INTR) => {}
                    Err(_) => break,
                }
            }
            let mut queue = self.queue.lock();
            let Some(next) = queue.backlog.next_batch() else { return queue.has_writer = false };
            (batch, done) = (next, 0);
        }
    }
}

/// A large frame usually travels alone, and is then not copied.
fn append(bytes: &mut Vec<u8>, frame: Vec<u8>) {
    if bytes.is_empty() { *bytes = frame } else { bytes.extend(frame) }
}
