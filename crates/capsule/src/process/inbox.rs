//! Reading from a guest: its frames, and what it prints. Nothing that it sends is trusted.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Deserialize;

use super::{Process, Step};
use crate::wire::{self, Deframer, Fault, ToHost, VERSION};
use crate::{BoxError, CallError, CallId, ErrorKind, Event, Stream, Trace};

/// The longest that one read waits, and so how late a cancel or a deadline can be noticed.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// A quick tool answers sooner than a sleeping thread wakes, so the reader stays awake this long.
const SPIN: Duration = Duration::from_micros(60);
/// What a pipe holds.
const PIPE_SIZE: usize = 64 << 10;

const GREETING: &str = "`hello` must come first, and once";

pub(super) struct Inbox {
    frames: Deframer,
    pipes: [Option<Pipe>; 2],
    is_greeted: bool,
    /// Where the guest sees the policy's root.
    root: Option<PathBuf>,
    trace: Option<Trace>,
}

struct Pipe {
    source: io::PipeReader,
    stream: Stream,
    /// The start of a character, or perhaps of a secret.
    held: Vec<u8>,
}

impl Inbox {
    pub(super) fn new(
        stdout: Option<OwnedFd>,
        stderr: Option<OwnedFd>,
        root: Option<PathBuf>,
        trace: Option<Trace>,
    ) -> Self {
        let pipe =
            |source: Option<OwnedFd>, stream| Some(Pipe { source: source?.into(), stream, held: Vec::new() });
        let pipes = [pipe(stdout, Stream::Stdout), pipe(stderr, Stream::Stderr)];
        Self { frames: Deframer::default(), pipes, is_greeted: false, root, trace }
    }

    fn traced(&self, fault: Fault) -> Fault {
        let Some(trace) = &self.trace else { return fault };
        Fault { message: trace(&fault.message), stack: fault.stack.as_deref().map(trace), ..fault }
    }
}

impl Process {
    /// Waits for the guest to send or print something, and deals with it.
    pub(super) fn read(self: &Arc<Self>, patience: Duration) {
        let inbox = &mut *self.inbox.lock();
        if !self.read_output(inbox, patience.min(TICK)).has_frames {
            return;
        }
        match inbox.frames.fill(&self.outbox.socket) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => self.bury(inbox),
            Ok(_) => {
                // What was printed before these frames were sent belongs to the calls that they end. The first
                // had been begun when the pipes were last read.
                if inbox.frames.has_second() {
                    self.read_output(inbox, Duration::ZERO);
                }
                if let Err(breach) = self.receive_all(inbox) {
                    self.stop(
                        ErrorKind::Protocol,
                        format!("broke the wire protocol: {breach:.200}", breach = breach.to_string()),
                    );
                    self.bury(inbox);
                }
            }
        }
    }

    fn read_output(&self, inbox: &mut Inbox, patience: Duration) -> Readiness {
        let socket = self.outbox.socket.as_fd();
        let [stdout, stderr] =
            inbox.pipes.each_ref().map(|pipe| pipe.as_ref().map(|pipe| pipe.source.as_fd()));
        let mut watched = [Some(socket), stdout, stderr]
            .map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(socket), PollFlags::IN));
        let mut is_silent_for =
            |time| rustix::event::poll(&mut watched, Timespec::try_from(time).ok().as_ref()) == Ok(0);
        let begun = Instant::now();
        while is_silent_for(Duration::ZERO) && !patience.is_zero() {
            if begun.elapsed() >= SPIN.min(patience) {
                is_silent_for(patience);
                break;
            }
            std::thread::yield_now();
        }
        let [has_frames, printed @ ..] = watched.map(|fd| !fd.revents().is_empty());
        let mut has_output = false;
        for (pipe, _) in
            inbox.pipes.iter_mut().zip(printed).filter(|(pipe, printed)| pipe.is_some() && *printed)
        {
            pipe.take_if(|pipe| !self.read_pipe(pipe));
            has_output = true;
        }
        Readiness { has_frames, has_output }
    }

    /// Says whether the pipe is still open.
    fn read_pipe(&self, pipe: &mut Pipe) -> bool {
        let held = pipe.held.len();
        pipe.held.resize(held + PIPE_SIZE, 0);
        let count = pipe.source.read(pipe.held.get_mut(held..).unwrap_or_default()).unwrap_or(0);
        pipe.held.truncate(held + count);
        let redactor = &self.reporter.redactor;
        let text = if count == 0 {
            redactor.text(String::from_utf8_lossy(&pipe.held))
        } else {
            redactor.drain(&mut pipe.held)
        };
        let call = self.state().calls.only();
        self.print(call, pipe.stream, text);
        count > 0
    }

    pub(super) fn read_last_output(&self, inbox: &mut Inbox) {
        let begun = Instant::now();
        while self.read_output(inbox, Duration::ZERO).has_output && begun.elapsed() < TICK {}
    }

    fn print(&self, call: Option<CallId>, stream: Stream, text: String) {
        if !text.is_empty() {
            self.state().calls.record_output(call, &text);
            self.reporter.emit(|| Event::Output { call, stream, text });
        }
    }

    fn receive_all(self: &Arc<Self>, inbox: &mut Inbox) -> Result<(), BoxError> {
        while let Some(json) = inbox.frames.take()? {
            let (frame, bytes) = (parse(json)?, json.len());
            match (frame, std::mem::replace(&mut inbox.is_greeted, true)) {
                (ToHost::Hello { version: VERSION }, false) => {}
                (ToHost::Hello { version }, false) => {
                    Err(format!("it speaks version {version}, and the host {VERSION}"))?
                }
                (_, false) => Err(GREETING)?,
                (frame, true) => self.receive(frame, bytes, inbox)?,
            }
        }
        Ok(())
    }

    /// Deals with a frame of this many `bytes`, after the greeting.
    fn receive(self: &Arc<Self>, frame: ToHost, bytes: usize, inbox: &Inbox) -> Result<(), BoxError> {
        match frame {
            ToHost::Hello { .. } => Err(GREETING)?,
            ToHost::Result { id, value } => self.conclude(CallId(id), Step::Result(Ok(value)))?,
            ToHost::End { id } => self.conclude(CallId(id), Step::End)?,
            ToHost::Error { id, fault } => {
                let error = self.explain(CallId(id), *fault, inbox);
                self.conclude(CallId(id), Step::Result(Err(error)))?;
            }
            ToHost::Item { id, value } => {
                let waiter = self.state().calls.push(CallId(id), Step::Item { value, bytes })?;
                waiter.into_iter().for_each(|waiter| waiter.wake());
            }
            ToHost::Cancelled { id } => {
                self.state().calls.abandoned.entry(CallId(id)).and_modify(|call| call.is_acknowledged = true);
            }
            ToHost::Output { id, stream, text } => {
                let call = self.state().calls.live_slot(CallId(id)).map(|_| CallId(id));
                self.print(call, stream, self.reporter.redactor.text(text));
            }
            ToHost::Ask { id, ask, method, input } => self.serve_ask(CallId(id), ask, method, input),
        }
        Ok(())
    }

    fn explain(&self, call: CallId, fault: Fault, inbox: &Inbox) -> CallError {
        let started = self.state().calls.live_slot(call).map(|slot| slot.started);
        match started {
            Some(started) => self.blame.explain(call, started, inbox.traced(fault), inbox.root.as_deref()),
            // The host has given the call up, so nobody sees this.
            None => CallError::new(ErrorKind::Cancelled, ""),
        }
    }

    fn conclude(&self, call: CallId, step: Step) -> Result<(), BoxError> {
        let mut state = self.state();
        let Some(ended) = state.calls.end(call, step) else {
            let was_abandoned = state.calls.abandoned.remove(&call);
            return Ok(was_abandoned
                .map(drop)
                .ok_or_else(|| format!("it ended call {call}, which it does not have"))?);
        };
        state.had_finished = true;
        drop(state);
        self.announce(call, ended);
        Ok(())
    }
}

struct Readiness {
    has_frames: bool,
    has_output: bool,
}

/// A well-formed result that cannot be held, being nested too deeply, fails its own call and no other.
fn parse(json: &[u8]) -> Result<ToHost, serde_json::Error> {
    #[derive(Deserialize)]
    struct Header {
        id: u64,
    }
    wire::parse(json).or_else(|error| {
        let frame = serde_json::from_slice::<BTreeMap<&str, Header>>(json).unwrap_or_default();
        let fault =
            Fault { message: format!("the tool's result cannot be read: {error}"), ..Fault::default() };
        frame.get("result").map(|header| ToHost::Error { id: header.id, fault: Box::new(fault) }).ok_or(error)
    })
}
