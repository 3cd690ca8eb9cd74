//! The home. A private one at the path of the real one would swallow writes beside a project, so it has a
//! path of its own, with links to whatever the policy grants in the real one.

use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Coverage, Decision, Policy};

use super::{Bind, Content, Layout, Planner, View, children};
use crate::GapKind;
use crate::sandbox::rebase;

pub(in crate::platform) const PRIVATE_HOME: &str = "/private-home";

/// Another name for `/` that only the sandbox has. A kept home's links go by it, or whoever put a file there from
/// outside could overwrite the real one.
pub(in crate::platform) const GRANTED: &str = "/.granted";

/// In a kept home, the names of the links that the last start made, one to a line.
pub(in crate::platform) const LIST_OF_LINKS: &str = ".granted-links";

impl Layout {
    /// The real home, if the policy lets all of it be written and so a private one would be in the way.
    pub(in crate::platform) fn granted_home(&self, policy: &Policy) -> Option<PathBuf> {
        let home: &Path = policy.home()?.as_ref();
        (policy.write(home).is_allowed() && self.on_host(home).is_some()).then(|| home.to_owned())
    }
}

impl Planner<'_> {
    pub(super) fn add_home(&mut self) {
        let is_replaced = self.sandbox.home.is_some() || self.layout.granted_home(self.policy).is_none();
        if let Some(real) = self.policy.home().map(AsRef::as_ref).filter(|_| is_replaced) {
            self.layout.home_links = self.granted_in(real);
            self.layout.home_files = self.git_identity(real);
        }
        match &self.sandbox.home {
            Some(kept) => self.add_kept_home(kept),
            None if self.means.namespaces => self.put(PRIVATE_HOME, Content::Scratch),
            None => {}
        }
    }

    /// It needs no grant, and the deny and escalate rules on its path on the host still hold.
    fn add_kept_home(&mut self, kept: &Path) {
        let restricted = self.policy.granting_only(kept).on_disk().policy().clone();
        let is_whole = restricted.beneath(Access::Write, kept) == Coverage::Allowed;
        let (source, is_writable) = (kept.to_owned(), true);
        let content = if is_whole || !self.means.fuse {
            Content::Bind(Bind { source, is_folder: true, is_writable, is_optional: false })
        } else {
            Content::View(View { source, policy: restricted, is_writable })
        };
        if !is_whole && !self.means.fuse {
            self.give_up(GapKind::PathRules, format!("the rules within {} would not hold", kept.display()));
        }
        let links = &mut self.layout.home_links;
        if !links.is_empty() {
            let names = links.iter().map(|(name, _)| format!("{}\n", name.display()));
            self.layout.home_files.push((LIST_OF_LINKS.into(), names.collect()));
        }
        if !self.means.namespaces {
            return self.put(kept, content);
        }
        for (_, target) in links {
            *target = rebase(target, "/".as_ref(), GRANTED.as_ref()).unwrap_or_default();
        }
        self.put(GRANTED, Content::Link("/".into()));
        self.put(PRIVATE_HOME, content);
    }

    /// Under `otherwise: escalate`, every program would have a person asked about its settings, and git stops at a no.
    fn is_unnamed_setting(&self, path: &Path) -> bool {
        let verdict = self.policy.read(path);
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && verdict.decision() == Decision::Escalate
            && verdict.rule().is_none()
    }

    /// The topmost granted paths in the real home, each by its name there and by where it is seen.
    fn granted_in(&self, home: &Path) -> Vec<(PathBuf, PathBuf)> {
        let regions = self.policy.regions().into_iter().map(|region| PathBuf::from(region.path));
        let mut named: Vec<_> = regions.filter(|path| path.starts_with(home) && path != home).collect();
        if self.shows(home) {
            named.extend(children(home).filter(|path| !self.is_unnamed_setting(path)));
        }
        named.retain(|path| {
            let is_there = self.shows(path) || matches!(self.layout.at(path), Some(Content::Link(_)));
            let could_exist = path.exists() || self.policy.path(Access::Write, path).is_allowed();
            is_there && could_exist && self.policy.leads_to_grant(path)
        });
        named.sort();
        named.dedup_by(|deeper, top| deeper.starts_with(top));
        let link =
            |path: PathBuf| Some((path.strip_prefix(home).ok()?.to_owned(), self.layout.inside(&path)));
        named.into_iter().filter_map(link).collect()
    }
}
