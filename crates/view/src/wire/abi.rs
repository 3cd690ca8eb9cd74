//! The numbers and records of the FUSE protocol that a view uses, as Linux's `<linux/fuse.h>` lays them out.
//! A record that the kernel sends may stop short after the last field that is read.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const MAJOR: u32 = 7;
pub(crate) const MINOR: u32 = 33;

/// What a request asks for.
pub(crate) mod opcode {
    pub(crate) const LOOKUP: u32 = 1;
    pub(crate) const FORGET: u32 = 2;
    pub(crate) const GETATTR: u32 = 3;
    pub(crate) const SETATTR: u32 = 4;
    pub(crate) const READLINK: u32 = 5;
    pub(crate) const SYMLINK: u32 = 6;
    pub(crate) const MKNOD: u32 = 8;
    pub(crate) const MKDIR: u32 = 9;
    pub(crate) const UNLINK: u32 = 10;
    pub(crate) const RMDIR: u32 = 11;
    pub(crate) const RENAME: u32 = 12;
    pub(crate) const LINK: u32 = 13;
    pub(crate) const OPEN: u32 = 14;
    pub(crate) const READ: u32 = 15;
    pub(crate) const WRITE: u32 = 16;
    pub(crate) const STATFS: u32 = 17;
    pub(crate) const RELEASE: u32 = 18;
    pub(crate) const FSYNC: u32 = 20;
    pub(crate) const SETXATTR: u32 = 21;
    pub(crate) const GETXATTR: u32 = 22;
    pub(crate) const LISTXATTR: u32 = 23;
    pub(crate) const REMOVEXATTR: u32 = 24;
    pub(crate) const FLUSH: u32 = 25;
    pub(crate) const INIT: u32 = 26;
    pub(crate) const FSYNCDIR: u32 = 30;
    pub(crate) const GETLK: u32 = 31;
    pub(crate) const SETLK: u32 = 32;
    pub(crate) const SETLKW: u32 = 33;
    pub(crate) const CREATE: u32 = 35;
    pub(crate) const INTERRUPT: u32 = 36;
    pub(crate) const BATCH_FORGET: u32 = 42;
    pub(crate) const FALLOCATE: u32 = 43;
    pub(crate) const READDIRPLUS: u32 = 44;
    pub(crate) const RENAME2: u32 = 45;
    pub(crate) const LSEEK: u32 = 46;
    pub(crate) const COPY_FILE_RANGE: u32 = 47;
}

/// What the kernel offers, and a server accepts, in `INIT`.
pub(crate) mod feature {
    pub(crate) const ASYNC_READ: u32 = 1 << 0;
    pub(crate) const POSIX_LOCKS: u32 = 1 << 1;
    pub(crate) const ATOMIC_O_TRUNC: u32 = 1 << 3;
    pub(crate) const BIG_WRITES: u32 = 1 << 5;
    pub(crate) const DONT_MASK: u32 = 1 << 6;
    pub(crate) const FLOCK_LOCKS: u32 = 1 << 10;
    pub(crate) const AUTO_INVAL_DATA: u32 = 1 << 12;
    pub(crate) const DO_READDIRPLUS: u32 = 1 << 13;
    pub(crate) const PARALLEL_DIROPS: u32 = 1 << 18;
    pub(crate) const MAX_PAGES: u32 = 1 << 22;
    pub(crate) const CACHE_SYMLINKS: u32 = 1 << 23;
    pub(crate) const HANDLE_KILLPRIV_V2: u32 = 1 << 28;
}

/// How the kernel is to treat an open file.
pub(crate) mod opened {
    pub(crate) const DIRECT_IO: u32 = 1 << 0;
    pub(crate) const KEEP_CACHE: u32 = 1 << 1;
    pub(crate) const NO_FLUSH: u32 = 1 << 5;
}

/// Which fields of a [`SetattrIn`] are to be set.
pub(crate) mod set {
    pub(crate) const MODE: u32 = 1 << 0;
    pub(crate) const UID: u32 = 1 << 1;
    pub(crate) const GID: u32 = 1 << 2;
    pub(crate) const SIZE: u32 = 1 << 3;
    pub(crate) const ATIME: u32 = 1 << 4;
    pub(crate) const MTIME: u32 = 1 << 5;
    pub(crate) const HANDLE: u32 = 1 << 6;
    pub(crate) const ATIME_NOW: u32 = 1 << 7;
    pub(crate) const MTIME_NOW: u32 = 1 << 8;
}

/// What a server tells the kernel unasked.
pub(crate) mod notice {
    pub(crate) const INVAL_INODE: i32 = 2;
    pub(crate) const INVAL_ENTRY: i32 = 3;
    pub(crate) const STORE: i32 = 4;
}

/// In [`LockIn::flags`]: the lock is `flock`'s.
pub(crate) const LOCK_IS_FLOCK: u32 = 1;
/// In [`TransferIn::transfer_flags`]: the kernel is writing back a mapped page.
pub(crate) const WRITE_IS_FROM_CACHE: u32 = 1;
/// In [`FsyncIn::flags`].
pub(crate) const SYNC_DATA_ONLY: u32 = 1;

macro_rules! records {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, PartialEq)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }
    )*};
}

records! {
    InHeader { length: u32, opcode: u32, unique: u64, node: u64, uid: u32, gid: u32, thread: u32, padding: u32 }
    OutHeader { length: u32, error: i32, unique: u64 }

    InitIn { major: u32, minor: u32, max_readahead: u32, features: u32 }
    InitOut {
        major: u32, minor: u32, max_readahead: u32, features: u32, max_background: u16, congestion_threshold: u16,
        max_write: u32, time_granularity: u32, max_pages: u16, map_alignment: u16, unused: [u32; 8],
    }

    Attr {
        ino: u64, size: u64, blocks: u64, atime: i64, mtime: i64, ctime: i64, atime_ns: u32, mtime_ns: u32,
        ctime_ns: u32, mode: u32, links: u32, uid: u32, gid: u32, device: u32, block_size: u32, flags: u32,
    }
    AttrOut { valid_seconds: u64, valid_ns: u32, padding: u32, attr: Attr }
    EntryOut { node: u64, generation: u64, entry_seconds: u64, attr_seconds: u64, valid_ns: [u32; 2], attr: Attr }
    Dirent { ino: u64, next: u64, name_length: u32, kind: u32 }
    ForgetOne { node: u64, lookups: u64 }
    SetattrIn {
        valid: u32, padding: u32, handle: u64, size: u64, lock_owner: u64, atime: i64, mtime: i64, ctime: i64,
        atime_ns: u32, mtime_ns: u32, ctime_ns: u32, mode: u32, unused: u32, uid: u32, gid: u32, more_unused: u32,
    }
    StatfsOut {
        blocks: u64, free: u64, available: u64, files: u64, free_files: u64, block_size: u32, name_length: u32,
        fragment_size: u32, unused: [u32; 7],
    }
    XattrIn { size: u32, flags: u32 }

    MknodIn { mode: u32, device: u32, umask: u32, padding: u32 }
    MkdirIn { mode: u32, umask: u32 }
    CreateIn { flags: u32, mode: u32, umask: u32, padding: u32 }
    Rename2In { folder: u64, flags: u32, padding: u32 }

    OpenOut { handle: u64, flags: u32, padding: u32 }
    TransferIn { handle: u64, offset: u64, size: u32, transfer_flags: u32, lock_owner: u64, flags: u32, padding: u32 }
    SizeOut { size: u32, padding: u32 }
    FlushIn { handle: u64, unused: u64, lock_owner: u64 }
    FsyncIn { handle: u64, flags: u32, padding: u32 }
    FallocateIn { handle: u64, offset: u64, length: u64, mode: u32, padding: u32 }
    LseekIn { handle: u64, offset: u64, whence: i32, padding: u32 }
    CopyIn { from: u64, from_offset: u64, to_node: u64, to: u64, to_offset: u64, length: u64 }

    Lock { start: i64, end: i64, kind: i32, pid: u32 }
    LockIn { handle: u64, owner: u64, lock: Lock, flags: u32, padding: u32 }

    InvalInode { node: u64, offset: i64, length: i64 }
    InvalEntry { folder: u64, name_length: u32, flags: u32 }
    Store { node: u64, offset: u64, size: u32, padding: u32 }
}
