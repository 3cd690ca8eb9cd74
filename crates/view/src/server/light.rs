//! Opens that need no descriptor. In a rush most are of small files that the kernel holds whole, and are over within
//! microseconds. Such an open is judged and checked against the host's file like any other, but that file is opened
//! only if it is still in use at the next request of another kind, or the next tick.

use std::mem;

use rustix::fs::{OFlags, Statx};
use rustix::io::Errno;

use super::Server;
use super::files::{Handle, host_flags};
use crate::disk::{Identity, Stamp};
use crate::nodes::{Cached, NodeId};
use crate::wire::abi::{self, opened};

/// An open file with no descriptor behind it.
struct Light {
    handle: u64,
    node: NodeId,
    status: Statx,
}

#[derive(Default)]
pub(super) struct LightOpens {
    fresh: Vec<Light>,
    /// The host took the file away first. The kernel's copy goes on being read.
    orphaned: Vec<Light>,
}

impl LightOpens {
    /// Says whether the handle was one of these.
    pub(super) fn release(&mut self, handle: u64) -> bool {
        [&mut self.fresh, &mut self.orphaned].into_iter().any(|opens| {
            opens
                .iter()
                .position(|open| open.handle == handle)
                .map(|index| opens.swap_remove(index))
                .is_some()
        })
    }

    pub(super) fn status_of_orphan(&self, node: NodeId) -> Option<Statx> {
        self.orphaned.iter().find(|open| open.node == node).map(|open| open.status)
    }
}

impl Server {
    /// The reply to an open for reading that has been permitted, if it can be a light one.
    pub(super) fn open_lightly(&mut self, id: NodeId) -> Option<abi::OpenOut> {
        let node = self.nodes.get(id).ok().filter(|node| self.crowd.is_rush && node.was_sent_whole)?;
        let status = self.disk.peek(&node.path).ok().filter(|_| !self.locks.is_locked(node.identity))?;
        let stamp = Stamp::of(&status);
        if (node.identity, node.cached, node.described) != (Identity::of(&status), Cached::AsOf(stamp), stamp)
        {
            return None;
        }
        self.last_handle += 1;
        self.light_opens.fresh.push(Light { handle: self.last_handle, node: id, status });
        Some(abi::OpenOut {
            handle: self.last_handle,
            flags: opened::KEEP_CACHE | opened::NO_FLUSH,
            padding: 0,
        })
    }

    /// Gives each light open its descriptor.
    pub(super) fn complete_opens(&mut self) {
        for open in mem::take(&mut self.light_opens.fresh) {
            if self.complete(&open).is_err() {
                self.light_opens.orphaned.push(open);
            }
        }
    }

    fn complete(&mut self, open: &Light) -> Result<(), Errno> {
        let (file, _) = self.open_node(open.node, host_flags(OFlags::RDONLY))?;
        self.nodes.get_mut(open.node)?.handles.push(open.handle);
        self.handles.insert(open.handle, Handle::plain(file));
        Ok(())
    }
}
