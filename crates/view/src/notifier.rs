//! The thread that empties the kernel's caches. Doing so can wait for a request that is under way, so the thread
//! that answers requests must not do it.

use std::ffi::{OsStr, OsString};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rustix::io::Errno;

use crate::nodes::NodeId;
use crate::wire::Device;

pub(crate) enum Notice {
    Name {
        folder: NodeId,
        name: OsString,
    },
    Node {
        node: NodeId,
        parent: Option<NodeId>,
        content: bool,
    },
    /// Answers a request with success, once the notices before this one have taken effect.
    Reply {
        unique: u64,
    },
}

pub(crate) struct Notifier {
    notices: mpsc::Sender<Vec<Notice>>,
    thread: JoinHandle<()>,
}

impl Notifier {
    pub(crate) fn start(device: Arc<Device>) -> Result<Self, Errno> {
        let (notices, batches) = mpsc::channel::<Vec<Notice>>();
        let run = move || batches.into_iter().flatten().for_each(|notice| deliver(&device, &notice));
        let thread = thread::Builder::new().name("view:notifier".to_owned()).spawn(run);
        Ok(Self { notices, thread: thread.map_err(|_| Errno::NOMEM)? })
    }

    pub(crate) fn send(&self, notices: Vec<Notice>) {
        // The thread outlives the sender.
        let _ = self.notices.send(notices);
    }

    /// The thread, which ends once it has delivered what it was sent.
    pub(crate) fn finish(self) -> JoinHandle<()> {
        self.thread
    }
}

/// Errors are left aside: they say that the kernel holds nothing to expire.
fn deliver(device: &Device, notice: &Notice) {
    match *notice {
        Notice::Name { folder, ref name } => drop(device.expire_name(folder, name)),
        Notice::Node { node, parent, content } => {
            let expire =
                || if content { device.expire_content(node) } else { device.expire_attributes(node) };
            if let (Err(Errno::NOENT), Some(parent)) = (expire(), parent) {
                // The reply that introduces the node, with what is now out of date, may be on its way. Expiring
                // a name, even one that no file can have, waits for the lookups in its folder to finish.
                let _ = device.expire_name(parent, OsStr::new("/"));
                let _ = expire();
            }
        }
        Notice::Reply { unique } => device.reply(unique, Ok(&[])),
    }
}
