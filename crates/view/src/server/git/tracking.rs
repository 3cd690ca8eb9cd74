//! Lets git record which branch follows which, in a `config` that is otherwise protected.

use bailiwick_policy::{Access, Decision};
use rustix::fs::{AtFlags, Mode};
use rustix::io::Errno;

use crate::disk;
use crate::gate::CHECKED_CONFIG;
use crate::git::config;
use crate::server::Server;
use crate::server::names::Place;

impl Server {
    /// Git changes a `config` by moving `config.lock` onto it. If that is what this move is, and it changes only
    /// which branch follows which, does it and says so.
    ///
    /// The sandbox may still have the draft open, so what is put in place is a copy of what was checked.
    pub(in crate::server) fn update_tracking(
        &mut self,
        draft: &Place<'_>,
        config: &Place<'_>,
    ) -> Result<bool, Errno> {
        let is_draft = draft.parent == config.parent
            && draft.name == "config.lock"
            && self.gate.decision(Access::Write, draft.path) == Decision::Allow;
        if !is_draft || !self.gate.guards_config(config.path) {
            return Ok(false);
        }
        let read = |place: &Place<'_>| disk::read_file(place.folder, place.name, config::MAX_SIZE);
        let (Some((old, status)), Some((new, _))) = (read(config), read(draft)) else {
            return Ok(false);
        };
        if !config::changes_only_tracking(&old, &new) {
            return Ok(false);
        }
        let folder = config.folder;
        // One may be left from a host that was killed. Whoever holds `config.lock` is the only writer.
        let _ = rustix::fs::unlinkat(folder, CHECKED_CONFIG, AtFlags::empty());
        let copy = disk::create_file(folder, CHECKED_CONFIG, Mode::empty(), &new)?;
        let placed = rustix::fs::fchmod(&copy, Mode::from_raw_mode(status.stx_mode.into()))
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
