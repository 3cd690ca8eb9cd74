//! Lock requests. A lock that must be waited for is tried again at each tick and whenever one is given up inside.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashMap;
use rustix::fs::FlockOperation;
use rustix::io::Errno;

use super::files::Handle;
use super::{Outcome, Server, Unanswered, Wait, reply};
use crate::disk::{self, Stamp};
use crate::locks::Locker;
use crate::nodes::{Cached, Node, NodeId};
use crate::notifier::Notice;
use crate::sys::RangeLock;
use crate::wire::Call;
use crate::wire::abi::{self, opcode};

impl Server {
    pub(super) fn test_lock(&mut self, mut call: Call<'_>) -> Outcome {
        let (locker, lock) = locker(self.nodes.get(call.node)?, &self.handles, &call.take()?)?;
        let RangeLock { kind, start, end } = self.locks.obstacle(locker, lock)?;
        reply(abi::Lock { start, end, kind, pid: 0 })
    }

    pub(super) fn set_lock(&mut self, mut call: Call<'_>) -> Outcome {
        let asked: abi::LockIn = call.take()?;
        let (locker, lock) = locker(self.nodes.get(call.node)?, &self.handles, &asked)?;
        let had_claimed = self.locks.has_claimed(locker.identity);
        let result = match (asked.flags & abi::LOCK_IS_FLOCK != 0, lock.kind) {
            (false, _) => self.locks.set(locker, lock),
            (true, libc::F_RDLCK) => rustix::fs::flock(locker.file, FlockOperation::NonBlockingLockShared),
            (true, libc::F_WRLCK) => rustix::fs::flock(locker.file, FlockOperation::NonBlockingLockExclusive),
            (true, _) => rustix::fs::flock(locker.file, FlockOperation::Unlock),
        };
        match result {
            Err(Errno::AGAIN) if call.opcode == opcode::SETLKW => return Err(Unanswered::Waits(Wait::Lock)),
            Err(errno) => return Err(errno.into()),
            Ok(()) if lock.kind == libc::F_UNLCK => self.retry(Wait::Lock),
            // No one outside can have touched a database that this view has claimed.
            Ok(()) if had_claimed => {}
            Ok(()) => return self.catch_up(&call),
        }
        Ok(Vec::new())
    }

    /// Grants a lock once the kernel has dropped whatever the last holder may have changed.
    fn catch_up(&mut self, call: &Call<'_>) -> Outcome {
        let mut notices = self.changed();
        for id in self.guarded_by(call.node)? {
            let node = self.nodes.get_mut(id)?;
            let Some(handle) = node.handles.first().and_then(|handle| self.handles.get(handle)) else {
                continue;
            };
            let stamp = Stamp::of(&disk::status(&handle.file)?);
            if node.cached != Cached::AsOf(stamp) {
                node.cached = Cached::as_of(stamp);
                notices.push(Notice::Node { node: id, parent: None, content: true });
            }
        }
        if notices.is_empty() {
            return Ok(Vec::new());
        }
        notices.push(Notice::Reply { unique: call.unique });
        self.notify(notices)?;
        Err(Unanswered::Settled)
    }

    /// The locked file and, for a WAL index, its database and log.
    fn guarded_by(&self, id: NodeId) -> Result<Vec<NodeId>, Errno> {
        let node = self.nodes.get(id)?;
        let mut guarded = vec![id];
        if let Some((folder, database)) = node.parent.zip(indexed_database(node)) {
            let names = [database, &[database, b"-wal"].concat()];
            guarded.extend(names.iter().filter_map(|name| self.nodes.child(folder, OsStr::from_bytes(name))));
        }
        Ok(guarded)
    }

    pub(super) fn flush(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::FlushIn { lock_owner, .. } = call.take()?;
        self.locks.release_owner(self.nodes.get(call.node)?.identity, lock_owner);
        self.retry(Wait::Lock);
        self.check_unstaging(&call)?;
        Ok(Vec::new())
    }
}

/// The name of the database, if the node is named like SQLite's index of a write-ahead log.
fn indexed_database(node: &Node) -> Option<&[u8]> {
    node.path.file_name()?.as_bytes().strip_suffix(b"-shm")
}

fn locker<'a>(
    node: &Node,
    handles: &'a HashMap<u64, Handle>,
    asked: &abi::LockIn,
) -> Result<(Locker<'a>, RangeLock), Errno> {
    let abi::LockIn { handle, owner, lock: abi::Lock { start, end, kind, .. }, .. } = *asked;
    let file = handles.get(&handle).ok_or(Errno::STALE)?.file.as_fd();
    let is_wal_index = indexed_database(node).is_some();
    Ok((
        Locker { identity: node.identity, owner, handle, file, is_wal_index },
        RangeLock { kind, start, end },
    ))
}
