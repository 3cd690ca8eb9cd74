//! The entry point that also looks at the disk: it follows links as the kernel would.

pub(crate) mod route;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use camino::Utf8PathBuf;

use self::route::{Route, real_beneath, real_path, resolve};
use crate::layer::Compiled;
use crate::lists::{List, Mark, Outcome};
use crate::paths::{self, LinkTargets, pattern};
use crate::policy::bytes;
use crate::shell::Judge;
use crate::verdict::Subject;
use crate::{Access, Anchors, Decision, Finding, Policy, Request, Rule, Verdict};

/// A policy that resolves links before it judges a path.
///
/// Only the real path needs a grant, a deny or escalate rule on any spelling holds, and a path that cannot be
/// resolved is denied. The disk can change between a verdict and the action: only a sandbox closes that gap.
#[derive(Debug, Clone)]
pub struct OnDisk {
    written: Policy,
    real: Policy,
    /// For each layer, the paths that its restricting rules name.
    named: Arc<[Vec<Utf8PathBuf>]>,
}

impl Policy {
    /// This policy with its root and home resolved, and with each restricting rule that names a link extended to
    /// the link's target.
    pub fn on_disk(&self) -> OnDisk {
        let named = |layer: &Compiled| {
            let mut paths: Vec<_> =
                named_paths(layer, |mark| !mark.permits()).map(|(_, path)| path).collect();
            paths.sort_unstable();
            paths.dedup();
            paths
        };
        let real = self.map_layers(|_, layer| {
            let anchors = Anchors {
                root: real_path(&layer.anchors.root).into(),
                home: layer.anchors.home.as_deref().map(real_path),
            };
            (anchors != layer.anchors).then(|| {
                Compiled::leniently(layer.source.clone(), &anchors, layer.role, &LinkTargets::new()).0
            })
        });
        let mut on_disk = OnDisk { written: self.clone(), named: real.compiled().map(named).collect(), real };
        on_disk.refresh();
        on_disk
    }

    pub(crate) fn map_layers(&self, replace: impl Fn(usize, &Compiled) -> Option<Compiled>) -> Self {
        let layer =
            |(at, layer): (usize, &Arc<Compiled>)| replace(at, layer).map_or_else(|| layer.clone(), Arc::new);
        Self {
            base: layer((0, &self.base)),
            narrowings: (1..).zip(self.narrowings.iter()).map(layer).collect(),
        }
    }
}

impl OnDisk {
    /// Looks again at the links that rules name, which may have changed. The links in a request are always
    /// followed afresh.
    pub fn refresh(&mut self) {
        self.real = self.real.map_layers(|at, layer| {
            let named = self.named.get(at).filter(|named| !named.is_empty())?;
            let root = real_path(&layer.anchors.root);
            let link = |path: &Utf8PathBuf| {
                let target = real_beneath(&root, path.strip_prefix(&*layer.anchors.root).unwrap_or(path))?;
                (target != *path).then(|| (path.clone(), target))
            };
            let links: LinkTargets = named.iter().filter_map(link).collect();
            (links != layer.paths.links)
                .then(|| Compiled::leniently(layer.source.clone(), &layer.anchors, layer.role, &links).0)
        });
    }

    /// The pure policy over real paths, for a caller that resolves links by itself.
    pub fn policy(&self) -> &Policy {
        &self.real
    }

    /// Judges any request, from the root.
    pub fn decide<'a>(&'a self, request: &'a Request) -> Verdict<'a> {
        self.decide_in(self.real.root(), request)
    }

    /// Judges any request, with its relative paths starting at `cwd`.
    pub fn decide_in<'a>(
        &'a self,
        cwd: &'a (impl AsRef<Path> + ?Sized),
        request: &'a Request,
    ) -> Verdict<'a> {
        let cwd = bytes(cwd);
        match request {
            Request::Read(path) => self.path_from(Access::Read, cwd, bytes(path)),
            Request::Write(path) => self.path_from(Access::Write, cwd, bytes(path)),
            Request::Shell(line) => Judge::new(&self.real, Some(self)).line(cwd, line),
            Request::Argv(words) => Judge::new(&self.real, Some(self)).argv(cwd, words),
            Request::Connect(_) | Request::Tool(_) => self.real.decide(request),
        }
    }

    /// Each grant that names a link, and so grants nothing at its target, with the name of its layer.
    pub fn linked_grants(&self) -> Vec<(String, Finding)> {
        let finding = |layer: &Compiled, rule: &Rule, path: Utf8PathBuf| {
            let target = real_path(&path);
            let access = if rule.parts().1.list == List::WriteGrant { Access::Write } else { Access::Read };
            let is_denied = |outcome: Outcome| outcome.decision == Decision::Deny;
            let is_lost =
                target != path && layer.paths.judge(access, b"/", bytes(&target)).is_some_and(is_denied);
            let message = format!(
                "`{}` leads through a link to {target}, and only a real path can be granted",
                rule.text()
            );
            let fix = format!("grant `{}`", paths::escape_path(&layer.paths.spell(b"/", bytes(&target))));
            is_lost.then(|| {
                (layer.source.name.clone(), Finding::warning(rule.key(), "grant-names-link", message, fix))
            })
        };
        let findings = self.real.compiled().flat_map(|layer| {
            named_paths(layer, |mark| mark.list.is_grant() && !mark.exception)
                .filter_map(move |(rule, path)| finding(layer, rule, path))
        });
        findings.collect()
    }

    pub(crate) fn path_from(&self, access: Access, cwd: &[u8], path: &[u8]) -> Verdict<'_> {
        let route = match self.route(cwd, path) {
            Ok(route) => route,
            Err(cause) => return self.real.malformed(cause),
        };
        let real = self.real.path_from(access, b"/", bytes(&route.real).to_vec().into());
        // A file whose name is denied here is denied under that rule, wherever it leads.
        match self.restriction_along(access, &route, false) {
            Some(restriction) if restriction.decision() >= real.decision() && real.rule().is_none() => {
                restriction
            }
            Some(restriction) => real.strictest(restriction),
            None => real,
        }
    }

    /// What the deny and escalate rules say of a path that exists.
    pub(crate) fn existing_restriction(
        &self,
        access: Access,
        cwd: &[u8],
        path: &[u8],
    ) -> Option<Verdict<'_>> {
        self.restriction_along(access, &self.route(cwd, path).ok().filter(|route| route.exists)?, true)
    }

    fn restriction_along(&self, access: Access, route: &Route, with_real: bool) -> Option<Verdict<'_>> {
        let spellings = route.spellings.iter().chain(with_real.then_some(&route.real));
        let restrictions = spellings.filter_map(|spelling| {
            let subject = Subject::Path { access, base: b"/", path: bytes(spelling).to_vec().into() };
            self.real
                .restricted(subject, |layer| layer.paths.restriction(access, b"/", bytes(spelling), true))
        });
        restrictions.reduce(Verdict::strictest)
    }

    fn route(&self, cwd: &[u8], path: &[u8]) -> Result<Route, &'static str> {
        let (base, path) = self.real.place(cwd, Cow::Borrowed(path))?;
        let (Ok(base), Ok(path)) = (str::from_utf8(base), str::from_utf8(&path)) else {
            return Err("the path is not UTF-8");
        };
        if base.contains('\0') || path.contains('\0') {
            return Err("the path holds a NUL");
        }
        let whole = Path::new(base).join(path);
        // The links above the root are no spelling of anything in it.
        let whole = whole
            .strip_prefix(self.written.root())
            .map(|rest| self.real.root().as_std_path().join(rest))
            .unwrap_or(whole.clone());
        resolve(PathBuf::new(), &whole).ok_or("the path cannot be resolved: it has a loop of links, or passes through a file, /proc or a closed folder")
    }
}

/// The literal start of each pattern of the wanted path rules.
fn named_paths(layer: &Compiled, is_wanted: fn(Mark) -> bool) -> impl Iterator<Item = (&Rule, Utf8PathBuf)> {
    layer.rules.iter().filter(|rule| rule.key().block == "fs").flat_map(move |rule| {
        let ((text, mark), anchors) = (rule.parts(), &layer.anchors);
        let mut paths = Vec::new();
        if is_wanted(mark) {
            // The layer loaded, so each of its rules can be read.
            let _ = pattern::read(text, mark, anchors, &mut |pattern| {
                paths.push((rule, pattern.literal_prefix(&anchors.root).0))
            });
        }
        paths
    })
}
