//! The thread that answers the kernel: its state, its loop, and which handler takes which request.

mod added;
mod attributes;
mod caching;
mod changes;
mod files;
mod index;
mod locking;
mod names;
mod questions;
mod tracking;

use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};
use std::{hint, io, mem};

use foldhash::HashMap;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;
use zerocopy::{Immutable, IntoBytes};

pub(crate) use self::added::AddedLink;
use self::caching::Caching;
use self::files::Handle;
use self::index::PassedOver;
pub(crate) use self::index::WorkTree;
use self::questions::Questions;
use crate::disk::{self, Disk, Identity, Volume};
use crate::gate::Gate;
use crate::liaison::{Liaison, Message};
use crate::locks::Locks;
use crate::nodes::{NodeId, Nodes};
use crate::wire::abi::{self, feature, opcode};
use crate::wire::{Call, Device, MAX_CALL, MAX_TRANSFER};

/// How often the server looks up from requests, at most, to see to messages, changes and waiting locks.
const TICK: Duration = Duration::from_millis(4);
/// How long the server keeps asking for the next request before it sleeps. Waking it costs a caller more than
/// most answers do. It does not yield meanwhile: on a busy machine the next caller would wait out a time slice.
const LINGER: Duration = Duration::from_micros(50);

/// The user to whom every file appears to belong. The kernel would let no one write to a file whose owner or
/// group has no id inside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

/// What the host has told a view beyond its rules.
#[derive(Default)]
pub(crate) struct Additions {
    pub(crate) links: Vec<AddedLink>,
    pub(crate) work_trees: Vec<WorkTree>,
}

/// Why a handler has no reply to give.
#[derive(Debug)]
enum Unanswered {
    Failed(Errno),
    /// The request is to be tried again later.
    Waits(Wait),
    /// Another thread replies, or the request takes no reply.
    Settled,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Wait {
    Approver,
    Lock,
    /// At most about a second, so a signal does not end it.
    Until(SystemTime),
}

impl From<Errno> for Unanswered {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

type Outcome<T = Vec<u8>> = Result<T, Unanswered>;

fn reply(record: impl IntoBytes + Immutable) -> Outcome {
    Ok(record.as_bytes().to_vec())
}

/// A request that waits.
struct Held {
    unique: u64,
    thread: u32,
    wait: Wait,
    bytes: Vec<u8>,
}

pub(crate) struct Server {
    device: Arc<Device>,
    disk: Disk,
    gate: Gate,
    additions: Additions,
    owner: Owner,
    /// The device of the source folder.
    home_device: u64,
    nodes: Nodes,
    /// The folders in which names were looked up since the last tick.
    entered: Vec<(NodeId, Rc<OwnedFd>)>,
    handles: HashMap<u64, Handle>,
    last_handle: u64,
    locks: Locks,
    caching: Caching,
    questions: Questions,
    passed_over: PassedOver,
    held: Vec<Held>,
    /// Threads that see to one slow request each.
    helpers: Vec<JoinHandle<()>>,
    liaison: Liaison,
    messages: mpsc::Receiver<Message>,
    bell: OwnedFd,
}

impl Server {
    /// Must be called on the thread that is to run it.
    pub(crate) fn new(
        [device, root, bell]: [OwnedFd; 3],
        path: &Path,
        gate: Gate,
        additions: Additions,
        liaison: Liaison,
        messages: mpsc::Receiver<Message>,
        owner: Owner,
    ) -> io::Result<Self> {
        // With the caller's own rights, the kernel refuses the server whatever it would refuse the caller.
        let mut capabilities = rustix::thread::capabilities(None)?;
        (capabilities.effective, capabilities.permitted) = (CapabilitySet::empty(), CapabilitySet::empty());
        rustix::thread::set_capabilities(None, capabilities)?;

        let status = disk::status(&root)?;
        let home_device = Identity::of(&status).device;
        let mut disk = Disk::new(root.try_clone()?, path);
        if disk.volume(home_device, root.as_fd(), ".".as_ref())? == Volume::Kernel {
            return Err(io::Error::other("it is one of the kernel's own file systems"));
        }
        Ok(Self {
            device: Arc::new(Device::new(device)?),
            nodes: Nodes::new(path, &status),
            entered: Vec::new(),
            handles: HashMap::default(),
            last_handle: 0,
            locks: Locks::default(),
            caching: Caching::default(),
            questions: Questions::default(),
            passed_over: PassedOver::default(),
            held: Vec::new(),
            helpers: Vec::new(),
            disk,
            gate,
            additions,
            owner,
            home_device,
            liaison,
            messages,
            bell,
        })
    }

    /// Serves until the view is dropped or unmounted.
    pub(crate) fn run(mut self) {
        let mut buffer = vec![0; MAX_CALL];
        let (mut last_call, mut last_tick) = (Instant::now(), Instant::now());
        while let Ok(received) = self.device.receive(&mut buffer) {
            let mut rung = false;
            if let Some(bytes) = received {
                self.answer(bytes);
                last_call = Instant::now();
            } else if last_call.elapsed() < LINGER {
                hint::spin_loop();
            } else {
                rung = self.sleep(TICK.checked_sub(last_tick.elapsed()));
            }
            if rung || last_tick.elapsed() >= TICK {
                if self.read_messages().is_break() {
                    break;
                }
                self.entered.clear();
                self.take_changes();
                self.retry(Wait::Lock);
                self.retry_if(|wait| matches!(wait, Wait::Until(time) if time <= SystemTime::now()));
                last_tick = Instant::now();
            }
        }
        self.stop(&mut buffer);
    }

    /// Sleeps until there is something to do, and says whether that is a message. Changes on the host gather until
    /// the next tick is due.
    fn sleep(&self, until_tick: Option<Duration>) -> bool {
        let watched = self.caching.watches.descriptor().filter(|_| until_tick.is_none());
        let sources = [self.bell.as_fd(), self.device.as_fd()].into_iter().chain(watched);
        let mut sources: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let timeout = until_tick.or(self.held.iter().any(|held| held.wait != Wait::Approver).then_some(TICK));
        let _ = rustix::event::poll(
            &mut sources,
            timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref(),
        );
        sources.first().is_some_and(|bell| !bell.revents().is_empty()) && {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
            true
        }
    }

    fn read_messages(&mut self) -> ControlFlow<()> {
        while let Ok(message) = self.messages.try_recv() {
            let Message::Answer { question, approved } = message else { return ControlFlow::Break(()) };
            self.questions.record(question, approved);
            self.retry(Wait::Approver);
        }
        ControlFlow::Continue(())
    }

    /// Fails every request until the other threads are done: the notifier may be waiting for one to finish.
    fn stop(mut self, buffer: &mut [u8]) {
        self.helpers.extend(self.caching.finish());
        for held in &self.held {
            self.device.reply(held.unique, Err(Errno::NOTCONN));
        }
        while !self.helpers.iter().all(JoinHandle::is_finished) {
            match self.device.receive(buffer).ok().flatten().and_then(Call::parse) {
                Some(call) => self.device.reply(call.unique, Err(Errno::NOTCONN)),
                None => thread::sleep(LINGER),
            }
        }
        self.helpers.into_iter().for_each(|helper| drop(helper.join()));
    }

    fn answer(&mut self, bytes: &[u8]) {
        let Some(call) = Call::parse(bytes) else { return };
        self.caching.count_call();
        match self.answer_for_added(call).unwrap_or_else(|| self.dispatch(call)) {
            Ok(body) => self.device.reply(call.unique, Ok(&body)),
            Err(Unanswered::Failed(errno)) => self.device.reply(call.unique, Err(errno)),
            Err(Unanswered::Waits(wait)) => {
                self.held.push(Held { unique: call.unique, thread: call.thread, wait, bytes: bytes.into() })
            }
            Err(Unanswered::Settled) => {}
        }
    }

    fn retry(&mut self, wait: Wait) {
        self.retry_if(|other| other == wait);
    }

    /// Answers waiting requests afresh, so that nothing learned before the wait is relied on.
    fn retry_if(&mut self, is_due: impl Fn(Wait) -> bool) {
        let due: Vec<Held>;
        (due, self.held) = mem::take(&mut self.held).into_iter().partition(|held| is_due(held.wait));
        due.iter().for_each(|held| self.answer(&held.bytes));
    }

    fn dispatch(&mut self, call: Call<'_>) -> Outcome {
        match call.opcode {
            opcode::INIT => init(call),
            opcode::INTERRUPT => self.interrupt(call),

            opcode::LOOKUP => self.lookup(call),
            opcode::FORGET | opcode::BATCH_FORGET => self.forget(call),
            opcode::READDIRPLUS => self.list(call),
            opcode::READLINK => self.read_link(call),

            opcode::GETATTR => self.get_attributes(call),
            opcode::SETATTR => self.set_attributes(call),
            opcode::STATFS => self.describe_volume(call),
            opcode::GETXATTR => self.get_xattr(call),
            opcode::LISTXATTR => self.list_xattrs(call),
            opcode::SETXATTR | opcode::REMOVEXATTR => self.change_xattr(call),

            opcode::CREATE => self.create(call),
            opcode::MKNOD => self.make_node(call),
            opcode::MKDIR => self.make_folder(call),
            opcode::SYMLINK => self.make_symlink(call),
            opcode::LINK => self.link(call),
            opcode::UNLINK | opcode::RMDIR => self.remove(call),
            opcode::RENAME | opcode::RENAME2 => self.rename(call),

            opcode::OPEN => self.open(call),
            opcode::READ => self.read(call),
            opcode::WRITE => self.write(call),
            opcode::LSEEK => self.seek(call),
            opcode::FALLOCATE => self.allocate(call),
            opcode::COPY_FILE_RANGE => self.copy(call),
            opcode::FSYNC | opcode::FSYNCDIR => self.sync(call),
            opcode::RELEASE => self.release(call),

            opcode::GETLK => self.test_lock(call),
            opcode::SETLK | opcode::SETLKW => self.set_lock(call),
            opcode::FLUSH => self.flush(call),

            // The kernel does without the rest. After this answer to OPENDIR it opens folders unasked, and
            // caches their listings.
            _ => Err(Errno::NOSYS.into()),
        }
    }

    /// A caller got a signal.
    fn interrupt(&mut self, mut call: Call<'_>) -> Outcome {
        let unique: u64 = call.take()?;
        let ends = |held: &mut Held| held.unique == unique && !matches!(held.wait, Wait::Until(_));
        for held in self.held.extract_if(.., ends) {
            self.questions.let_go(held.thread);
            self.device.reply(held.unique, Err(Errno::INTR));
        }
        Err(Unanswered::Settled)
    }
}

fn init(mut call: Call<'_>) -> Outcome {
    const WANTED: u32 = feature::ASYNC_READ
        | feature::POSIX_LOCKS
        | feature::FLOCK_LOCKS
        | feature::ATOMIC_O_TRUNC
        | feature::BIG_WRITES
        | feature::MAX_PAGES
        | feature::DONT_MASK
        | feature::AUTO_INVAL_DATA
        | feature::DO_READDIRPLUS
        | feature::PARALLEL_DIROPS
        // The real file system clears set-id bits on a write, so the kernel need not ask before each one.
        | feature::HANDLE_KILLPRIV_V2;
    let offer: abi::InitIn = call.take()?;
    reply(abi::InitOut {
        major: abi::MAJOR,
        minor: abi::MINOR,
        max_readahead: offer.max_readahead,
        features: offer.features & WANTED,
        // Closes are sent in the background, and must not fall behind the requests that follow them.
        max_background: 1024,
        congestion_threshold: 768,
        max_write: MAX_TRANSFER,
        time_granularity: 1,
        max_pages: (MAX_TRANSFER / 4096) as u16,
        ..Default::default()
    })
}
