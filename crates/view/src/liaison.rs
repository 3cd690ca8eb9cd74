//! The way between the server and the host's own code: its approver and its sink for refusals.
//!
//! That code needs the host's descriptors and rights, which the server's thread has given up.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use bailiwick_policy::{Approvals, Policy, Refusal};
use rustix::event::{EventfdFlags, eventfd};

use crate::gate::{Escalations, request};

pub(crate) type Sink = Arc<dyn Fn(Refusal) + Send + Sync>;

/// What the host's threads tell the server.
#[derive(Debug)]
pub(crate) enum Message {
    Answer { question: u64, approved: bool },
    Stop,
}

/// Where the host's threads leave messages for the server.
#[derive(Clone, Debug)]
pub(crate) struct Inbox {
    messages: mpsc::Sender<Message>,
    bell: Arc<OwnedFd>,
}

impl Inbox {
    pub(crate) fn new() -> io::Result<(Self, mpsc::Receiver<Message>)> {
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (messages, receiver) = mpsc::channel();
        Ok((Self { messages, bell }, receiver))
    }

    /// Becomes readable when a message has been left.
    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    /// Leaves a message, which is lost if the server has ended.
    pub(crate) fn post(&self, message: Message) {
        let _ = self.messages.send(message);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

enum Errand {
    /// The sender is dropped once the sink has returned.
    Report(Box<Refusal>, mpsc::Sender<()>),
    Ask(u64, Escalations),
}

/// The server's end. The liaison's thread ends when this is dropped.
pub(crate) struct Liaison(mpsc::Sender<Errand>);

impl Liaison {
    pub(crate) fn start(
        policy: Policy,
        approvals: Approvals,
        sink: Sink,
        inbox: Inbox,
    ) -> io::Result<(Self, JoinHandle<()>)> {
        let host = Arc::new(Host { policy, approvals, sink, inbox });
        let (sender, errands) = mpsc::channel();
        let run = move || {
            for errand in errands {
                match errand {
                    Errand::Report(refusal, _done) => (host.sink)(*refusal),
                    Errand::Ask(question, escalations) => host.ask(question, escalations),
                }
            }
        };
        Ok((Self(sender), thread::Builder::new().name("view:liaison".to_owned()).spawn(run)?))
    }

    /// Returns when the host has heard of the refusal.
    pub(crate) fn report(&self, refusal: Box<Refusal>) {
        let (done, heard) = mpsc::channel();
        let _ = self.0.send(Errand::Report(refusal, done));
        let _ = heard.recv();
    }

    /// Asks the approver about each request; a [`Message::Answer`] follows. False if nothing can be asked.
    pub(crate) fn ask(&self, question: u64, escalations: Escalations) -> bool {
        self.0.send(Errand::Ask(question, escalations)).is_ok()
    }
}

struct Host {
    policy: Policy,
    approvals: Approvals,
    sink: Sink,
    inbox: Inbox,
}

impl Host {
    fn ask(self: &Arc<Self>, question: u64, escalations: Escalations) {
        let mut answer = Answer { host: Arc::clone(self), question, approved: false };
        let settle = move || answer.settle(&escalations);
        let _ = thread::Builder::new().name("view:question".to_owned()).spawn(settle);
    }
}

/// Posted when dropped, so that the caller hears "no" even if the thread cannot start or the sink panics.
struct Answer {
    host: Arc<Host>,
    question: u64,
    approved: bool,
}

impl Answer {
    fn settle(&mut self, escalations: &Escalations) {
        let Host { policy, approvals, sink, .. } = &*self.host;
        for (access, path) in escalations {
            if let Err(refusal) = approvals.settle(&request(*access, path), &policy.path(*access, path)) {
                return sink(refusal);
            }
        }
        self.approved = true;
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.host.inbox.post(Message::Answer { question: self.question, approved: self.approved });
    }
}
