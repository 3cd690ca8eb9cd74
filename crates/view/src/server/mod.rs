//! What answers the kernel: its state, and which handler takes which request.

mod attributes;
mod caching;
mod changes;
mod denied;
mod files;
mod git;
mod light;
mod locking;
mod names;
mod questions;
mod serving;
mod spelling;
mod stand_ins;

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use std::{io, mem};

use foldhash::HashMap;

use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::CapabilitySet;
use zerocopy::{Immutable, IntoBytes};

use self::caching::Caching;
use self::files::Handle;
pub(crate) use self::git::WorkTree;
use self::git::{Indexes, Made};
use self::light::LightOpens;
use self::questions::Questions;
use self::serving::Crowd;
use self::spelling::Spellings;
pub(crate) use self::stand_ins::AddedLink;
use self::stand_ins::StandIns;
use crate::callers::Callers;
use crate::disk::{self, Disk, Identity};
use crate::gate::Gate;
use crate::liaison::{Liaison, Message};
use crate::locks::Locks;
use crate::nodes::{NodeId, Nodes};
use crate::volumes::{Volume, Volumes};
use crate::wire::abi::{self, feature, opcode};
use crate::wire::{Call, Device, MAX_TRANSFER};

/// The user to whom every file appears to belong. The kernel would let no one write to a file whose owner or
/// group has no id inside.
struct Owner {
    uid: u32,
    gid: u32,
}

/// What the host has told a view beyond its rules.
#[derive(Default)]
pub(crate) struct Additions {
    pub(crate) links: Vec<AddedLink>,
    pub(crate) work_trees: Vec<WorkTree>,
    /// A folder as the policy spells it, and where it is seen inside.
    pub(crate) shown: Option<(PathBuf, PathBuf)>,
    pub(crate) processes: Option<PathBuf>,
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

struct Reply {
    unique: u64,
    result: Result<Vec<u8>, Errno>,
}

impl Reply {
    fn send(self, device: &Device) {
        device.reply(self.unique, self.result.as_deref().map_err(|&errno| errno));
    }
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
    volumes: Volumes,
    gate: Gate,
    additions: Additions,
    owner: Owner,
    /// The device of the source folder.
    home_device: u64,
    nodes: Nodes,
    spellings: Spellings,
    /// The folders that are kept open until the next tick.
    entered: Vec<(NodeId, Arc<OwnedFd>)>,
    handles: HashMap<u64, Handle>,
    last_handle: u64,
    light_opens: LightOpens,
    locks: Locks,
    caching: Caching,
    questions: Questions,
    callers: Callers,
    stand_ins: StandIns,
    indexes: Indexes,
    made: Made,
    held: Vec<Held>,
    crowd: Crowd,
    /// Threads that see to one slow request each.
    helpers: Vec<JoinHandle<()>>,
    liaison: Liaison,
    messages: mpsc::Receiver<Message>,
}

impl Server {
    /// Must be called on the thread that is to run it.
    pub(crate) fn new(
        [device, root]: [OwnedFd; 2],
        path: &Path,
        gate: Gate,
        additions: Additions,
        liaison: Liaison,
        messages: mpsc::Receiver<Message>,
    ) -> io::Result<Self> {
        // With the caller's own rights, the kernel refuses the server whatever it would refuse the caller.
        let mut capabilities = rustix::thread::capabilities(None)?;
        (capabilities.effective, capabilities.permitted) = (CapabilitySet::empty(), CapabilitySet::empty());
        rustix::thread::set_capabilities(None, capabilities)?;

        let status = disk::status(&root)?;
        let home_device = Identity::of(&status).device;
        let mut volumes = Volumes::default();
        if volumes.of_entry(home_device, root.as_fd(), ".".as_ref())? == Volume::Kernel {
            return Err(io::Error::other("it is one of the kernel's own file systems"));
        }
        Ok(Self {
            device: Arc::new(Device::new(device)?),
            nodes: Nodes::new(path, &status),
            spellings: Spellings::default(),
            entered: Vec::new(),
            handles: HashMap::default(),
            last_handle: 0,
            light_opens: LightOpens::default(),
            crowd: Crowd::default(),
            locks: Locks::default(),
            caching: Caching::default(),
            questions: Questions::default(),
            callers: Callers::new(additions.processes.clone()),
            stand_ins: StandIns::default(),
            indexes: Indexes::default(),
            made: Made::default(),
            held: Vec::new(),
            helpers: Vec::new(),
            disk: Disk::new(root, path),
            volumes,
            gate,
            additions,
            owner: Owner { uid: geteuid().as_raw(), gid: getegid().as_raw() },
            home_device,
            liaison,
            messages,
        })
    }

    fn answer(&mut self, bytes: &[u8]) -> Option<Reply> {
        let call @ Call { unique, thread, .. } = Call::parse(bytes)?;
        self.caching.count_call();
        self.crowd.count(&call);
        let is_of_stand_in = self.stand_ins.path(call.node).is_some();
        match if is_of_stand_in { self.dispatch_to_stand_in(call) } else { self.dispatch(call) } {
            Ok(body) => Some(Reply { unique, result: Ok(body) }),
            Err(Unanswered::Failed(Errno::ACCESS)) => {
                Some(Reply { unique, result: self.excuse_checkout(call).ok_or(Errno::ACCESS) })
            }
            Err(Unanswered::Failed(errno)) => Some(Reply { unique, result: Err(errno) }),
            Err(Unanswered::Waits(wait)) => {
                self.held.push(Held { unique, thread, wait, bytes: bytes.into() });
                None
            }
            Err(Unanswered::Settled) => None,
        }
    }

    /// Answers waiting requests afresh, so that nothing learned before the wait is relied on.
    fn retry(&mut self, wait: Wait) {
        let due: Vec<Held>;
        (due, self.held) = mem::take(&mut self.held).into_iter().partition(|held| held.wait == wait);
        for held in due {
            if let Some(reply) = self.answer(&held.bytes) {
                reply.send(&self.device);
            }
        }
    }

    fn dispatch(&mut self, call: Call<'_>) -> Outcome {
        if ![opcode::OPEN, opcode::RELEASE].contains(&call.opcode) {
            self.complete_opens();
        }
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

        for held in self.held.extract_if(.., |held| held.unique == unique) {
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
