//! Range locks, POSIX and OFD, held on the real files.
//!
//! Each owner inside gets an open file of its own on the host, whose OFD locks conflict with those of other
//! owners, other views and the host's processes just as the owner's own would.

use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use foldhash::HashMap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use crate::disk::{self, Identity};
use crate::sys::RangeLock;

/// The byte of a SQLite `-shm` file on which each connection holds a shared lock while it has the file mapped.
///
/// A map through a view does not share memory with a map of the real file, so the file may be in use on one side
/// only. A view therefore holds this byte exclusively for all its users, which turns away whichever side comes
/// second, and its users share [`WAL_USERS_INSIDE`] in its place.
const WAL_USERS: i64 = 128;
const WAL_USERS_INSIDE: i64 = i64::MAX - 1;

/// Who locks which file.
#[derive(Clone, Copy)]
pub(crate) struct Locker<'a> {
    pub(crate) identity: Identity,
    pub(crate) owner: u64,
    pub(crate) handle: u64,
    pub(crate) file: BorrowedFd<'a>,
    /// The file is named like the shared index of a SQLite database in WAL mode.
    pub(crate) is_wal_index: bool,
}

impl Locker<'_> {
    fn counts_wal_users(&self, lock: RangeLock) -> bool {
        self.is_wal_index && (lock.start, lock.end) == (WAL_USERS, WAL_USERS)
    }

    fn translate(&self, lock: RangeLock) -> RangeLock {
        let inside = RangeLock { start: WAL_USERS_INSIDE, end: WAL_USERS_INSIDE, ..lock };
        if self.counts_wal_users(lock) { inside } else { lock }
    }

    /// An owner may lock through any of its descriptors, so its file is opened for both kinds of lock if it can be.
    fn reopen(&self) -> Result<OwnedFd, Errno> {
        let reopen = |flags| disk::reopen(self.file, flags).ok();
        [OFlags::RDWR, OFlags::RDONLY, OFlags::WRONLY].into_iter().find_map(reopen).ok_or(Errno::NOLCK)
    }
}

struct Holder {
    file: OwnedFd,
    /// The handle through which the owner last locked.
    handle: u64,
}

#[derive(Default)]
struct LockedFile {
    holders: HashMap<u64, Holder>,
    /// Holds [`WAL_USERS`].
    wal_claim: Option<OwnedFd>,
}

#[derive(Default)]
pub(crate) struct Locks(HashMap<Identity, LockedFile>);

impl Locks {
    /// Takes or gives up a lock; `EAGAIN` if another stands in the way.
    pub(crate) fn set(&mut self, locker: Locker<'_>, lock: RangeLock) -> Result<(), Errno> {
        let locked = self.0.entry(locker.identity).or_default();
        let holder = match locked.holders.entry(locker.owner) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Holder { file: locker.reopen()?, handle: locker.handle }),
        };
        holder.handle = locker.handle;
        if locker.counts_wal_users(lock) && lock.kind != libc::F_UNLCK && locked.wal_claim.is_none() {
            let claim = locker.reopen()?;
            RangeLock { kind: libc::F_WRLCK, ..lock }.set(claim.as_fd())?;
            locked.wal_claim = Some(claim);
        }
        locker.translate(lock).set(holder.file.as_fd())
    }

    /// A lock that stands in the way of `lock`, or one of the kind `F_UNLCK`.
    pub(crate) fn obstacle(&self, locker: Locker<'_>, lock: RangeLock) -> Result<RangeLock, Errno> {
        let holder = self.0.get(&locker.identity).and_then(|locked| locked.holders.get(&locker.owner));
        let found =
            locker.translate(lock).obstacle(holder.map_or(locker.file, |holder| holder.file.as_fd()))?;
        Ok(if locker.counts_wal_users(lock) { RangeLock { kind: found.kind, ..lock } } else { found })
    }

    pub(crate) fn is_locked(&self, file: Identity) -> bool {
        self.0.contains_key(&file)
    }

    /// Whether this view has a WAL index to itself.
    pub(crate) fn has_claimed(&self, file: Identity) -> bool {
        self.0.get(&file).is_some_and(|locked| locked.wal_claim.is_some())
    }

    /// A process has closed one of its descriptors of the file, which ends its POSIX locks.
    pub(crate) fn release_owner(&mut self, file: Identity, owner: u64) {
        self.release(file, |other, _| other == owner);
    }

    /// The last descriptor of an open file is gone, which ends its OFD locks.
    pub(crate) fn release_handle(&mut self, file: Identity, handle: u64) {
        self.release(file, |_, holder| holder.handle == handle);
    }

    fn release(&mut self, file: Identity, ends: impl Fn(u64, &Holder) -> bool) {
        if let Entry::Occupied(mut locked) = self.0.entry(file) {
            locked.get_mut().holders.retain(|&owner, holder| !ends(owner, holder));
            if locked.get().holders.is_empty() {
                locked.remove();
            }
        }
    }
}
