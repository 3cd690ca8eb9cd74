//! Lets a checkout go past the denied files. Git changes one file after another and cannot turn back, so an error at
//! one would leave the work tree half way between two commits.
//!
//! To a checkout, no denied file is there. Making one is refused and reported as for anyone, but git is handed a
//! stand-in that keeps nothing, and goes on. The content that it meant to write is in the index.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision};
use foldhash::HashMap;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use crate::git::command::Intent;
use crate::git::index::Status;
use crate::server::files::Handle;
use crate::server::{Outcome, Server, reply};
use crate::wire::Call;
use crate::wire::abi::{self, opcode, opened};

/// The most stand-ins that are remembered. Git needs one for a moment, and does without it after that.
const MAX_MADE: usize = 65_536;

/// The mode of each stand-in that a checkout has made, and the thread that made it.
pub(in crate::server) type Made = HashMap<PathBuf, (u32, u32)>;

impl Server {
    /// The answer to a lookup of a name that is not listed, if a checkout asks. `found` is what the host has there.
    pub(in crate::server) fn look_up_for_checkout(
        &mut self,
        thread: u32,
        path: &Path,
        found: Option<FileType>,
    ) -> Option<Outcome> {
        let holds_exception = found == Some(FileType::Directory) && self.gate.policy().leads_to_grant(path);
        if holds_exception || !self.is_checking_out(thread, path) {
            return None;
        }
        // Git looks at a marked file only to replace or remove it, unless the checkout is sparse.
        if found.is_some() {
            self.report(Access::Write, path);
        }
        // Its workers share its folders. Another checkout knows nothing of its files.
        Some(match self.made.get(path) {
            Some(&(mode, maker)) if maker == thread || mode & libc::S_IFMT == libc::S_IFDIR => {
                reply(self.stand_in_for(path, mode))
            }
            _ => Err(Errno::NOENT.into()),
        })
    }

    /// The answer to a request that has been refused, if it is a checkout's change to a denied name.
    pub(in crate::server) fn excuse_checkout(&mut self, mut call: Call<'_>) -> Option<Vec<u8>> {
        let (mode, name): (_, &OsStr) = match call.opcode {
            opcode::CREATE => (Some(call.take::<abi::CreateIn>().ok()?.mode), call.name().ok()?),
            opcode::MKDIR => {
                (Some(libc::S_IFDIR | 0o755), call.take::<abi::MkdirIn>().and(call.name()).ok()?)
            }
            opcode::SYMLINK => (Some(libc::S_IFLNK | 0o777), call.name().ok()?),
            opcode::UNLINK | opcode::RMDIR => (None, call.name().ok()?),
            opcode::OPEN => return self.excuse_pointer(&call),
            _ => return None,
        };
        let path = self.path(call.node).ok()?.join(name);
        if !self.is_checking_out(call.thread, &path) {
            return None;
        }
        let Some(mode) = mode else { return self.made.remove(&path).map(|_| Vec::new()) };
        if self.made.len() == MAX_MADE {
            self.made.retain(|folder, _| path.starts_with(folder));
        }
        let entry = self.stand_in_for(&path, mode);
        self.made.insert(path, (mode, call.thread));
        let open = (call.opcode == opcode::CREATE)
            .then_some(abi::OpenOut { flags: opened::DIRECT_IO, ..Default::default() });
        Some([entry.as_bytes(), open.as_slice().as_bytes()].concat())
    }

    /// Whether `path` is a denied part of a work tree, and the thread that of a checkout.
    fn is_checking_out(&mut self, thread: u32, path: &Path) -> bool {
        self.gate.decision(Access::Read, path) == Decision::Deny
            && self.is_checkout_past(thread, path)
            && self.has_index_in_view(path)
    }

    /// One that names the file is told that it cannot have it.
    fn is_checkout_past(&mut self, thread: u32, path: &Path) -> bool {
        self.callers
            .git_command(thread)
            .is_some_and(|command| command.intent == Intent::Checkout && !command.names(path))
    }

    /// A checkout of a submodule writes its protected `.git` file again, as it was.
    fn excuse_pointer(&mut self, call: &Call<'_>) -> Option<Vec<u8>> {
        let path = self.path(call.node).ok()?;
        if !path.ends_with(".git")
            || self.gate.decision(Access::Write, &path) != Decision::Allow
            || !self.is_checkout_past(call.thread, &path)
        {
            return None;
        }
        let nowhere = rustix::fs::open("/dev/null", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        self.last_handle += 1;
        self.handles.insert(self.last_handle, Handle::plain(nowhere));
        let flags = opened::DIRECT_IO;
        Some(abi::OpenOut { handle: self.last_handle, flags, padding: 0 }.as_bytes().to_vec())
    }

    fn stand_in_for(&mut self, path: &Path, mode: u32) -> abi::EntryOut {
        let one = Status::OF_STAND_IN;
        let attr = self.stand_in_attributes(mode, one.into(), one.into());
        self.stand_ins.introduce(path, abi::Attr { mtime: one.into(), ctime: one.into(), ..attr }, None)
    }
}
