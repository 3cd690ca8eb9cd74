//! Making, removing and moving names.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::process::umask;
use zerocopy::IntoBytes;

use super::attributes::SET_ID;
use super::files::host_flags;
use super::git::is_index_or_draft;
use super::names::Place;
use super::{Outcome, Server, reply};
use crate::disk::{self, Identity};
use crate::gate::Escalations;
use crate::notifier::Notice;
use crate::wire::Call;
use crate::wire::abi::{self, opcode};

impl Server {
    /// Judges a change to an entry of the request's folder, and returns its path.
    fn permit_entry(&mut self, call: &Call<'_>, name: &OsStr) -> Outcome<PathBuf> {
        let path = self.path(call.node)?.join(name);
        self.permit_all(call, Some(call.node), |gate, escalations| {
            gate.judge(Access::Write, &path, escalations)
        })?;
        Ok(path)
    }

    /// Has `make` make the entry at `path` in the request's folder, and describes it.
    fn make(
        &mut self,
        call: &Call<'_>,
        path: &Path,
        make: impl FnOnce(BorrowedFd<'_>, &OsStr) -> Result<(), Errno>,
    ) -> Outcome {
        let (folder, name) = (self.enter(call.node)?, path.file_name().ok_or(Errno::INVAL)?);
        make(folder.as_fd(), name)?;
        let status = disk::status_in(&folder, name)?;
        reply(self.introduce(&Place { parent: call.node, folder: folder.as_fd(), name, path }, status)?)
    }

    pub(super) fn create(&mut self, mut call: Call<'_>) -> Outcome {
        let (creation, name): (abi::CreateIn, _) = (call.take()?, call.name()?);
        let path = self.permit_entry(&call, name)?;
        let (folder, asked) = (self.enter(call.node)?, OFlags::from_bits_retain(creation.flags));
        let flags = host_flags(asked) | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = file_mode(creation.mode, creation.umask);
        let file = match rustix::fs::openat(&folder, name, flags, mode) {
            // The host made it since the kernel looked. Looking again leads to an ordinary open.
            Err(Errno::EXIST) if !asked.contains(OFlags::EXCL) => Err(Errno::STALE),
            opened => opened,
        }?;
        let (place, status) =
            (Place { parent: call.node, folder: folder.as_fd(), name, path: &path }, disk::status(&file)?);

        let entry = self.introduce(&place, status)?;
        Ok([entry.as_bytes(), self.add_handle(entry.node, file, &status, asked)?.as_bytes()].concat())
    }

    pub(super) fn make_node(&mut self, mut call: Call<'_>) -> Outcome {
        let (node, name): (abi::MknodIn, _) = (call.take()?, call.name()?);
        let kind = FileType::from_raw_mode(node.mode);
        let path = self.path(call.node)?.join(name);
        match kind {
            FileType::RegularFile | FileType::Fifo => drop(self.permit_entry(&call, name)?),
            // `bind` does not start over, so it waits with the folder locked.
            FileType::Socket => self.permit(&call, Access::Write, &path)?,
            _ => return Err(Errno::PERM.into()),
        }
        let mode = file_mode(node.mode, node.umask);
        self.make(&call, &path, |folder, name| rustix::fs::mknodat(folder, name, kind, mode, 0))
    }

    pub(super) fn make_folder(&mut self, mut call: Call<'_>) -> Outcome {
        let (asked, name): (abi::MkdirIn, _) = (call.take()?, call.name()?);
        let path = self.permit_entry(&call, name)?;
        let mode = file_mode(asked.mode, asked.umask);
        let made = self.make(&call, &path, |folder, name| rustix::fs::mkdirat(folder, name, mode))?;
        self.gate.note_folder(&path);
        Ok(made)
    }

    pub(super) fn make_symlink(&mut self, mut call: Call<'_>) -> Outcome {
        let (name, target) = (call.name()?, call.text()?);
        self.enforce(self.gate.judge_link(&self.path(call.node)?.join(name)))?;
        let path = self.permit_entry(&call, name)?;
        self.make(&call, &path, |folder, name| rustix::fs::symlinkat(target, folder, name))
    }

    /// The new name could be written through, so the old one must be writable too.
    pub(super) fn link(&mut self, mut call: Call<'_>) -> Outcome {
        let (old, name): (u64, _) = (call.take()?, call.name()?);
        let (from, to) = (self.path(old)?, self.path(call.node)?.join(name));
        let (file, status) = self.open_node(old, OFlags::PATH)?;
        let kind = Identity::of(&status).kind();
        self.permit_all(&call, Some(call.node), |gate, escalations| {
            gate.judge_move(&from, &to, kind, escalations)
        })?;
        // Its attributes may have been cached while it had one name.
        let _ = self.device.expire_attributes(old);
        self.make(&call, &to, |folder, name| {
            rustix::fs::linkat(CWD, disk::alias(&file), folder, name, AtFlags::SYMLINK_FOLLOW)
        })
    }

    pub(super) fn remove(&mut self, mut call: Call<'_>) -> Outcome {
        let name = call.name()?;
        let flags = if call.opcode == opcode::RMDIR { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        if flags == AtFlags::REMOVEDIR && self.is_kept_and_full(&self.path(call.node)?.join(name)) {
            return Err(Errno::NOTEMPTY.into());
        }
        let path = self.permit_entry(&call, name)?;
        self.enforce(self.gate.judge_removal(&path))?;
        match rustix::fs::unlinkat(self.enter(call.node)?, name, flags) {
            Err(Errno::NOTEMPTY) => self.keep_folder(&call, &path),
            removed => removed,
        }?;
        self.nodes.remove(call.node, name);
        Ok(Vec::new())
    }

    /// Tools tidy up by removing each folder above a file until one is not empty. That is no refusal.
    fn is_kept_and_full(&self, folder: &Path) -> bool {
        let first_entry = |opened| disk::each_entry(opened, |_, _| Err(Errno::NOTEMPTY));
        self.gate.judge(Access::Write, folder, &mut Vec::new()).is_err()
            && self.gate.decision(Access::Read, folder) == Decision::Allow
            && self.disk.open(folder, OFlags::RDONLY | OFlags::DIRECTORY).and_then(first_entry)
                == Err(Errno::NOTEMPTY)
    }

    pub(super) fn rename(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::Rename2In { folder: new_parent, flags, .. } = match call.opcode {
            opcode::RENAME2 => call.take()?,
            _ => abi::Rename2In { folder: call.take()?, ..Default::default() },
        };
        let flags = RenameFlags::from_bits_retain(flags);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        let (old_name, new_name) = (call.name()?, call.name()?);
        let (old_folder, new_folder) = (self.enter(call.node)?, self.enter(new_parent)?);
        let (from, to) = (self.path(call.node)?.join(old_name), self.path(new_parent)?.join(new_name));
        let old = Place { parent: call.node, folder: old_folder.as_fd(), name: old_name, path: &from };
        let new = Place { parent: new_parent, folder: new_folder.as_fd(), name: new_name, path: &to };

        if disk::status_in(new.folder, new.name).is_ok() && !self.is_spelled_exactly(&new)? {
            return Err(Errno::EXIST.into());
        }
        if flags.is_empty() && self.update_tracking(&old, &new)? {
            return Ok(Vec::new());
        }
        let exchanges = flags.contains(RenameFlags::EXCHANGE);
        let mut escalations = Vec::new();
        self.judge_move(&old, &to, &mut escalations)?;
        if exchanges {
            self.judge_move(&new, &from, &mut escalations)?;
        }
        self.approve(&call, Some(call.node), escalations)?;
        if flags.is_empty() {
            self.settle_index(call.thread, &old, &new)?;
        }
        rustix::fs::renameat_with(old.folder, old.name, new.folder, new.name, flags)?;

        if is_index_or_draft(new_name) && !is_index_or_draft(old_name) {
            let _ = self.notify(vec![Notice::Name { folder: new_parent, name: new_name.into() }]);
        }
        let moved = self.nodes.unname(old.parent, old.name);
        if !exchanges {
            self.nodes.remove(new.parent, new.name);
        }
        let exchanged = self.nodes.unname(new.parent, new.name);
        for (node, place) in [(moved, new), (exchanged, old)] {
            if let Some(node) = node {
                self.nodes.rename(node, place.parent, place.name, place.path);
            }
        }
        Ok(Vec::new())
    }

    /// Judges a move of an entry and, if it is a folder, of everything in it, listed or not.
    fn judge_move(&self, from: &Place<'_>, to: &Path, escalations: &mut Escalations) -> Result<(), Errno> {
        let kind = Identity::of(&disk::status_in(from.folder, from.name)?).kind();
        self.enforce(self.gate.judge_move(from.path, to, kind, escalations))?;
        let mut folders =
            Vec::from_iter((kind == FileType::Directory).then(|| (from.path.to_owned(), to.to_owned())));
        while let Some((from, to)) = folders.pop() {
            disk::each_entry(self.disk.open(&from, OFlags::RDONLY | OFlags::DIRECTORY)?, |name, kind| {
                let (from, to) = (from.join(name), to.join(name));
                self.enforce(self.gate.judge_carried(&from, &to, kind, escalations))?;
                folders.extend((kind == FileType::Directory).then_some((from, to)));
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The mode of a new entry. The caller's umask becomes this thread's, so a default ACL overrides it as it should.
fn file_mode(mode: u32, mask: u32) -> Mode {
    umask(Mode::from_raw_mode(mask));
    Mode::from_raw_mode(mode & !SET_ID)
}
