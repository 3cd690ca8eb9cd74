//! Paths that a deny or escalate rule spells out, and that a private folder stands in front of.
//!
//! Nothing hears of a look for `~/.ssh` in the private home, or for `/tmp/key` in the private `/tmp`. A link of that name
//! leads the look on to where it fails in a skeleton or a view.

use std::path::{Path, PathBuf};

use bailiwick_policy::Access;

use super::{Content, Layout, PRIVATE_HOME, children, identity};
use crate::Sandbox;
use crate::sandbox::rebase;

/// A folder that never exists. Beneath it is the host's path that is meant.
pub(in crate::platform) const WITHHELD: &str = "/.withheld";

impl Layout {
    /// Whether a rule spells out a path that the host has and no view answers for.
    pub(in crate::platform) fn withholds_by_rule(&self, sandbox: &Sandbox) -> bool {
        spelt_out(sandbox).any(|path| self.on_host(&self.inside(&path)).is_none())
    }

    pub(in crate::platform) fn mark_withheld(&mut self, sandbox: &Sandbox) {
        // A kept home gets none: they would outlast the rule, and be in the way of whoever fills it from outside.
        let is_private = sandbox.home.is_none() && self.granted_home(&sandbox.policy).is_none();
        let home = sandbox.policy.home().filter(|_| is_private);
        for path in spelt_out(sandbox) {
            let inside = self.inside(&path);
            let is_free = |name: &&Path| {
                let mut taken =
                    self.home_links.iter().map(|(name, _)| name.as_path()).chain([identity::GLOBAL.as_ref()]);
                !taken.any(|taken| name.starts_with(taken) || taken.starts_with(name))
            };
            if let Some(name) = home.and_then(|home| path.strip_prefix(home).ok()).filter(is_free) {
                self.home_links.push((name.to_owned(), inside.clone()));
            }
            if matches!(self.cover(&inside), Some((top, Content::Scratch)) if top != inside) {
                self.private_links
                    .extend(rebase(&path, "/".as_ref(), WITHHELD.as_ref()).map(|target| (inside, target)));
            }
        }
    }

    /// Whether a link in a private folder is one that [`mark_withheld`](Self::mark_withheld) made.
    pub(in crate::platform) fn marks(&self, sandbox: &Sandbox, link: &Path, target: &Path) -> bool {
        let real = sandbox.policy.home().and_then(|home| rebase(link, PRIVATE_HOME.as_ref(), home.as_ref()));
        target.starts_with(WITHHELD)
            || real.is_some_and(|real| self.inside(&real) == target && !sandbox.policy.leads_to_grant(&real))
    }
}

/// The host's paths, outside every grant, at which such a rule starts.
fn spelt_out(sandbox: &Sandbox) -> impl Iterator<Item = PathBuf> {
    let policy = &sandbox.policy;
    let is_restricted = |path: &PathBuf| policy.restriction(Access::Read, path).is_some();
    let starts = policy.regions().into_iter().map(|region| PathBuf::from(region.path));
    starts
        .filter(|path| !Path::new(policy.root()).starts_with(path) && !sandbox.concealed.contains(path))
        .filter(|path| !policy.read(path).is_allowed() && path.symlink_metadata().is_ok())
        .filter(move |path| is_restricted(path) || children(path).any(|child| is_restricted(&child)))
}
