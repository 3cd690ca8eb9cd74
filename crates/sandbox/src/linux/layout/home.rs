//! The home. A private one at the path of the real one would swallow writes beside a project, so it has a
//! path of its own, with links to whatever the policy grants in the real one.

use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Policy};

use super::{Bind, Content, Layout, Planner, children};

pub(in crate::platform) const PRIVATE_HOME: &str = "/private-home";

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
        match (&self.sandbox.home, self.means.namespaces) {
            (Some(kept), true) => {
                let bind =
                    Bind { source: kept.clone(), is_folder: true, is_writable: true, is_optional: false };
                self.put(PRIVATE_HOME, Content::Bind(bind));
            }
            (Some(kept), false) => self.bind(kept, true),
            (None, true) => self.put(PRIVATE_HOME, Content::Scratch),
            (None, false) => {}
        }
    }

    /// The topmost granted paths in the real home, each by its name there and by where it is seen.
    fn granted_in(&self, home: &Path) -> Vec<(PathBuf, PathBuf)> {
        let regions = self.policy.regions().into_iter().map(|region| PathBuf::from(region.path));
        let mut named: Vec<_> = regions.filter(|path| path.starts_with(home) && path != home).collect();
        if self.shows(home) {
            named.extend(children(home));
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
