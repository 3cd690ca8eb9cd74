//! Parts of a second folder, seen read-only within the root.
//!
//! The folders that hold them become the sandbox's own, so the host needs no mount points. The second folder's own
//! path becomes a link to the root: a script that is started by its real path then finds all that is beside it.

use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Coverage};

use super::{Content, Planner, Trail};
use crate::GapKind;

impl Planner<'_> {
    /// Whether what the host has at `path` is of no account, as a graft takes its place.
    pub(super) fn is_grafted_over(&self, path: &Path) -> bool {
        self.sandbox.graft.as_ref().is_some_and(|graft| {
            let is_named = |rest: &Path| graft.names.iter().any(|name| rest.starts_with(name));
            path.starts_with(&graft.source) || path.strip_prefix(self.root).is_ok_and(is_named)
        })
    }

    /// The folders in which the grafts, and the link, need room.
    pub(super) fn graft_holders(&self) -> Vec<PathBuf> {
        let Some(graft) = self.sandbox.graft.as_ref().filter(|_| self.means.namespaces) else {
            return Vec::new();
        };
        let seen = graft.names.iter().filter(|name| self.policy.leads_to_grant(name));
        let holders = seen.flat_map(|name| name.ancestors().skip(1)).map(|folder| self.root.join(folder));
        let is_shown = |folder: &&Path| self.policy.read(folder).is_allowed() && *folder != Path::new("/tmp");
        let of_link = graft.source.ancestors().skip(1).find(is_shown).map(Path::to_owned);
        holders.chain([self.root.to_owned()]).chain(of_link).collect()
    }

    /// Mounts each part where it really is. [`Self::move_grafts`] then takes it to its place.
    pub(super) fn add_grafts(&mut self) {
        let Some(graft) = &self.sandbox.graft else { return };
        for name in &graft.names {
            let trail = Trail::follow(&graft.source.join(name));
            let (path, seen) = (&trail.end, self.sandbox.as_seen(&trail.end));
            if !self.policy.leads_to_grant(name) && !self.policy.leads_to_grant(&seen) {
                continue;
            }
            // A link grants nothing: its target is shown by its own name, or not at all.
            if !trail.links.is_empty() {
                self.add_links(&trail);
            } else if trail.kind.is_some_and(|kind| kind.is_dir()) {
                self.add_grafted_folder(path, &seen);
            } else if self.policy.read(&seen).is_allowed() {
                self.bind(path, false);
            }
        }
    }

    fn add_grafted_folder(&mut self, path: &Path, seen: &Path) {
        if self.policy.beneath(Access::Read, seen) == Coverage::Allowed {
            self.bind(path, false);
        } else if self.means.fuse {
            self.view(path, self.policy, false);
        } else {
            self.bind(path, false);
            let case = format!("all of {} would be readable, whatever the rules within it", seen.display());
            self.give_up(GapKind::PathRules, case);
        }
    }

    pub(super) fn move_grafts(&mut self) {
        let Some(graft) = &self.sandbox.graft else { return };
        if !self.means.namespaces {
            let case = format!("{} would not be seen within {}", graft.source.display(), self.root.display());
            return self.give_up(GapKind::Links, case);
        }
        // A tool's code may be exposed by a folder that holds data too. Of that, only the parts are wanted.
        for part in graft.names.iter().map(|name| graft.source.join(name)) {
            let is_exposed = |(top, content): (&Path, &Content)| {
                top.starts_with(&graft.source) && matches!(content, Content::Bind(_))
            };
            if self.layout.cover_above(&part).is_some_and(is_exposed) && Trail::follow(&part).links.is_empty()
            {
                self.bind(&part, false);
            }
        }
        let parts: Vec<_> =
            self.layout.entries.extract_if(.., |path, _| path.starts_with(&graft.source)).collect();
        for (seen, content) in parts.into_iter().map(|(path, content)| (self.sandbox.as_seen(path), content))
        {
            if self.is_grafted_over(&seen) {
                self.put(seen, content);
            }
        }
        self.put(&graft.source, Content::Link(self.root.to_owned()));
    }
}
