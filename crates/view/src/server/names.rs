//! Finding things: lookups, listings and links.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use bailiwick_policy::{Access, Decision};
use rustix::fs::{FileType, OFlags, RawDir, SeekFrom, Statx};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::caching::WATCHED;
use super::git::is_index_or_draft;
use super::{Outcome, Server, Unanswered, reply};
use crate::disk::{self, Identity};
use crate::gate::Visibility;
use crate::nodes::NodeId;
use crate::volumes::Volume;
use crate::wire::Call;
use crate::wire::abi::{self, opcode};

/// The most folders that are kept open between lookups.
const MAX_ENTERED: usize = 64;

/// An entry of a folder, which need not exist.
pub(super) struct Place<'a> {
    pub(super) parent: NodeId,
    pub(super) folder: BorrowedFd<'a>,
    pub(super) name: &'a OsStr,
    pub(super) path: &'a Path,
}

impl Server {
    /// Opens a node by its path. `ESTALE`, on which the kernel looks the path up again, if that leads elsewhere now.
    pub(super) fn open_node(&self, id: NodeId, flags: OFlags) -> Result<(OwnedFd, Statx), Errno> {
        let node = self.nodes.get(id)?;
        let file = self.disk.open(&node.path, flags).map_err(|errno| match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP | Errno::XDEV | Errno::NXIO => {
                Errno::STALE
            }
            errno => errno,
        })?;
        let status = disk::status(&file)?;
        if Identity::of(&status) == node.identity { Ok((file, status)) } else { Err(Errno::STALE) }
    }

    /// Opens the folder that the host has put in the place of a node's. The kernel opens folders unasked, so one
    /// may be open under a node that went stale a moment before, and `ESTALE` would then reach the caller.
    pub(super) fn successor(&mut self, id: NodeId, flags: OFlags) -> Result<OwnedFd, Errno> {
        let node = self.nodes.get(id)?;
        if node.folder.is_none() || node.was_removed {
            return Err(Errno::STALE);
        }
        let folder = self.disk.open(&node.path, flags | OFlags::DIRECTORY);
        let folder = folder.map_err(|errno| if errno == Errno::NOENT { errno } else { Errno::STALE })?;
        // Nothing has checked what kind of file system another device holds.
        if Identity::of(&disk::status(&folder)?).device != node.identity.device {
            return Err(Errno::STALE);
        }
        // Its watch is on the old folder, so nothing may be cached of this one.
        if let Some(watch) = self.nodes.folder_mut(id)?.watch.take() {
            self.caching.watches.remove(id, watch);
        }
        Ok(folder)
    }

    pub(super) fn path(&self, id: NodeId) -> Result<Arc<Path>, Errno> {
        let path = self.nodes.get(id).map(|node| &node.path);
        path.or_else(|errno| self.stand_ins.path(id).ok_or(errno)).cloned()
    }

    /// Watches and opens a folder, for work on its entries.
    pub(super) fn enter(&mut self, id: NodeId) -> Result<OwnedFd, Errno> {
        self.watch(id);
        Ok(self.open_node(id, OFlags::PATH)?.0)
    }

    /// Finds an entry. What is found in a folder that was kept open is checked again when it is used, while a name
    /// that is missing there must be missing at its path too.
    fn find(
        &mut self,
        parent: NodeId,
        name: &OsStr,
        path: &Path,
    ) -> Result<(Arc<OwnedFd>, Result<Statx, Errno>), Errno> {
        if let Some((_, folder)) = self.entered.iter().find(|(id, _)| *id == parent)
            && let found = disk::status_in(folder, name)
            && (found.is_ok() || self.disk.peek(path).err() == Some(Errno::NOENT))
        {
            return Ok((Arc::clone(folder), found));
        }
        self.entered.retain(|(id, _)| *id != parent);
        let folder = match self.enter(parent).map(Arc::new) {
            Err(Errno::STALE) => Arc::new(self.successor(parent, OFlags::PATH)?),
            Ok(folder) if self.entered.len() < MAX_ENTERED => {
                Arc::clone(&self.entered.push_mut((parent, folder)).1)
            }
            opened => opened?,
        };
        let found = disk::status_in(&folder, name);
        Ok((folder, found))
    }

    pub(super) fn lookup(&mut self, mut call: Call<'_>) -> Outcome {
        let (parent, name) = (call.node, call.name()?);
        self.watch(parent);
        let path = self.path(parent)?.join(name);
        let (folder, found) = self.find(parent, name, &path)?;
        let kind = found.as_ref().ok().map(|status| Identity::of(status).kind());
        let visibility = self.gate.visibility(&path, kind == Some(FileType::Directory));
        if visibility != Visibility::Listed
            && let Some(answer) = self.look_up_for_git(call.thread, &path, visibility, kind)
        {
            self.nodes.unname(parent, name);
            return answer;
        }
        let place = Place { parent, folder: folder.as_fd(), name, path: &path };
        match found {
            Ok(_) if !self.is_spelled_exactly(&place)? => {}
            Ok(status)
                if name == "index"
                    && let Some(answer) = self.index_for_git(call.thread, &place, &status) =>
            {
                return answer;
            }
            Ok(status) if visibility != Visibility::Absent => return reply(self.introduce(&place, status)?),
            Ok(_) => self.report(Access::Read, &path),
            Err(Errno::NOENT) if let Some(added) = self.look_up_added(&path) => return reply(added),
            Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
        self.nodes.unname(parent, name);
        let may_be_cached = visibility != Visibility::Unlisted && self.nodes.get(parent)?.watch().is_some();
        if may_be_cached && self.remember_missing(parent, name) {
            return reply(abi::EntryOut { entry_seconds: WATCHED, ..Default::default() });
        }
        Err(Errno::NOENT.into())
    }

    /// Describes an entry to the kernel, which takes a reference to its node.
    pub(super) fn introduce(&mut self, place: &Place<'_>, mut status: Statx) -> Result<abi::EntryOut, Errno> {
        let identity = Identity::of(&status);
        if self.volumes.of_entry(identity.device, place.folder, place.name)? == Volume::Kernel
            && !self.gate.is_mount_point(place.path)
        {
            return Err(Errno::ACCESS);
        }
        let node = self.nodes.look_up(place.parent, place.name, place.path, &status);
        if identity.kind() == FileType::Directory
            && self.nodes.get(node)?.watch().is_none()
            && self.watch(node)
        {
            // The first status was taken before the watch began.
            let again = disk::status_in(place.folder, place.name).ok();
            status = again.filter(|again| Identity::of(again) == identity).unwrap_or(status);
        }
        let abi::AttrOut { attr, valid_seconds, .. } = self.describe(node, &status)?;
        // Git may be shown something else at these names.
        let depends_on_caller =
            is_index_or_draft(place.name) || (valid_seconds == 0 && self.gate.is_unlisted(place.path));
        let is_watched = self.nodes.get(place.parent)?.watch().is_some();
        let entry_seconds = if is_watched && !depends_on_caller { WATCHED } else { 0 };
        Ok(abi::EntryOut { node, entry_seconds, attr_seconds: valid_seconds, attr, ..Default::default() })
    }

    pub(super) fn forget(&mut self, mut call: Call<'_>) -> Outcome {
        // A single FORGET has its count here, and a batch the number of the records that follow.
        let first: u64 = call.take()?;
        let single =
            (call.opcode == opcode::FORGET).then_some(abi::ForgetOne { node: call.node, lookups: first });
        for abi::ForgetOne { node, lookups } in
            single.into_iter().chain(std::iter::from_fn(|| call.take().ok()))
        {
            self.stand_ins.forget(node, lookups);
            if let Some(watch) = self.nodes.forget(node, lookups).and_then(|node| node.watch()) {
                self.caching.watches.remove(node, watch);
            }
        }
        Err(Unanswered::Settled)
    }

    /// Lists a folder from a position of the real file system's, so nothing is kept between requests.
    pub(super) fn list(&mut self, mut call: Call<'_>) -> Outcome {
        let abi::TransferIn { offset, size, .. } = call.take()?;
        let (parent, size) = (call.node, size as usize);
        let path = self.path(parent)?;
        let escalates = self.permit_listing(&call, &path, offset)?;
        let is_watched = self.watch(parent);
        let (folder, is_own) = match self.open_node(parent, OFlags::RDONLY | OFlags::DIRECTORY) {
            // `ENOENT` is what `readdir` says of a folder that was removed.
            Err(Errno::STALE) => (self.successor(parent, OFlags::RDONLY).map_err(|_| Errno::NOENT)?, false),
            opened => (opened?.0, true),
        };
        let may_be_cached = is_watched && is_own && !escalates;
        if offset != 0 {
            rustix::fs::seek(&folder, SeekFrom::Start(offset))?;
        }

        let mut listing = Vec::with_capacity(size);
        // An entry in the reply is several times its size on disk.
        let mut buffer = Vec::with_capacity((size / 4).max(1024));
        let mut entries = RawDir::new(&folder, buffer.spare_capacity_mut());
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let end =
                listing.len() + size_of::<(abi::EntryOut, abi::Dirent)>() + name.len().next_multiple_of(8);
            if end > size {
                break;
            }
            let described = if name == "." || name == ".." {
                Some(bare_entry(entry.ino(), FileType::Directory))
            } else {
                let place = Place { parent, folder: folder.as_fd(), name, path: &path.join(name) };
                self.list_entry(&place, entry.ino(), entry.file_type(), is_own)
            };
            if let Some(described) = described {
                let (ino, kind) = (described.attr.ino, described.attr.mode >> 12);
                let next = entry.next_entry_cookie();
                let dirent = abi::Dirent { ino, next, name_length: name.len() as u32, kind };
                for part in [described.as_bytes(), dirent.as_bytes(), name.as_bytes()] {
                    listing.extend_from_slice(part);
                }
                listing.resize(end, 0);
            }
        }
        if listing.is_empty() {
            self.nodes.folder_mut(parent)?.listing_approved = false;
            if !may_be_cached {
                // The kernel would cache the listing that this reply ends. A folder's pages are never left locked.
                let _ = self.device.expire_content(parent);
            }
        }
        Ok(listing)
    }

    /// Says whether the listing needed an approver, who is asked once for each pass through it.
    fn permit_listing(&mut self, call: &Call<'_>, path: &Path, offset: u64) -> Outcome<bool> {
        match self.gate.decision(Access::Read, path) {
            Decision::Allow => Ok(false),
            Decision::Deny if self.gate.visibility(path, true) == Visibility::Listed => Ok(false),
            _ if offset != 0 && self.nodes.folder_mut(call.node)?.listing_approved => Ok(true),
            _ => {
                self.permit(call, Access::Read, path)?;
                self.nodes.folder_mut(call.node)?.listing_approved = true;
                Ok(true)
            }
        }
    }

    /// `None` leaves the entry out. One that the kernel knows already, that has no status, or that is not in the
    /// node's own folder is only named.
    fn list_entry(
        &mut self,
        place: &Place<'_>,
        ino: u64,
        kind: FileType,
        is_own: bool,
    ) -> Option<abi::EntryOut> {
        let is_listed =
            |kind| self.gate.visibility(place.path, kind == FileType::Directory) == Visibility::Listed;
        let known = self.nodes.child(place.parent, place.name).and_then(|child| self.nodes.get(child).ok());
        if !is_own
            || known.is_some_and(|node| {
                (node.identity.device, node.identity.ino, node.identity.kind())
                    == (self.home_device, ino, kind)
            })
        {
            return is_listed(kind).then(|| bare_entry(ino, kind));
        }
        let status = disk::status_in(place.folder, place.name);
        let kind = status.as_ref().map_or(kind, |status| Identity::of(status).kind());
        if !is_listed(kind) {
            return None;
        }
        match status.and_then(|status| self.introduce(place, status)) {
            Err(Errno::NOENT) => None,
            described => Some(described.unwrap_or_else(|_| bare_entry(ino, kind))),
        }
    }

    /// The kernel follows the link itself, inside, so where it leads is judged like any other path.
    pub(super) fn read_link(&mut self, call: Call<'_>) -> Outcome {
        let path = self.path(call.node)?;
        if !self.additions.links.iter().any(|link| link.path == *path) {
            self.permit(&call, Access::Read, &path)?;
        }
        let (link, _) = self.open_node(call.node, OFlags::PATH)?;
        Ok(rustix::fs::readlinkat(link, c"", Vec::new())?.into_bytes())
    }
}

fn bare_entry(ino: u64, kind: FileType) -> abi::EntryOut {
    let mode = if kind == FileType::Unknown { 0 } else { kind.as_raw_mode() };
    abi::EntryOut { attr: abi::Attr { ino, mode, ..Default::default() }, ..Default::default() }
}
