//! Lets git record which branch follows which, in a `config` that is otherwise protected.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use bailiwick_policy::{Access, Decision};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Statx};
use rustix::io::Errno;

use super::Server;
use super::files::{host_flags, read_at};
use super::names::Place;
use crate::disk::{self, Identity};
use crate::gate::CHECKED_CONFIG;
use crate::git::config;

impl Server {
    /// Git changes a `config` by moving `config.lock` onto it. If that is what this move is, and it changes only
    /// which branch follows which, does it and says so.
    ///
    /// The sandbox may still have the draft open, so what is put in place is a copy of what was checked.
    pub(super) fn update_tracking(&mut self, draft: &Place<'_>, config: &Place<'_>) -> Result<bool, Errno> {
        let is_draft = draft.parent == config.parent
            && draft.name == "config.lock"
            && self.gate.decision(Access::Write, draft.path) == Decision::Allow;
        if !is_draft || !self.gate.guards_config(config.path) {
            return Ok(false);
        }
        let (Some((old, status)), Some((new, _))) = (read_settings(config), read_settings(draft)) else {
            return Ok(false);
        };
        if !config::changes_only_tracking(&old, &new) {
            return Ok(false);
        }
        let folder = config.folder;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut copy = File::from(rustix::fs::openat(folder, CHECKED_CONFIG, flags, Mode::empty())?);
        let placed = (copy.write_all(&new).map_err(|_| Errno::IO))
            .and_then(|()| rustix::fs::fchmod(&copy, Mode::from_raw_mode(status.stx_mode.into())))
            .and_then(|()| rustix::fs::renameat(folder, CHECKED_CONFIG, folder, config.name));
        let spare = if placed.is_ok() { draft.name } else { CHECKED_CONFIG.as_ref() };
        placed.and(rustix::fs::unlinkat(folder, spare, AtFlags::empty()))?;

        // The kernel now takes the draft's node for `config`. Its next use finds it stale, and looks again.
        self.nodes.remove(config.parent, config.name);
        if let Some(node) = self.nodes.unname(draft.parent, draft.name) {
            self.nodes.rename(node, config.parent, config.name, config.path);
            let _ = self.device.expire_attributes(node);
        }
        Ok(true)
    }
}

fn read_settings(place: &Place<'_>) -> Option<(Vec<u8>, Statx)> {
    let file = disk::open_beneath(place.folder, place.name.as_bytes(), host_flags(OFlags::RDONLY)).ok()?;
    let status = disk::status(&file).ok()?;
    let is_small_file =
        Identity::of(&status).kind() == FileType::RegularFile && status.stx_size <= config::MAX_SIZE as u64;
    Some((is_small_file.then(|| read_at(&file, 0, status.stx_size as usize).ok())??, status))
}
