//! Path rules: [`pattern`] reads them, [`index`] holds them, and a [`Cursor`] walks a path through them, unless the
//! [`shortcut`] has the answer.

mod bounds;
mod cursor;
mod extensions;
mod filter;
mod floating;
mod glance;
mod index;
mod landmarks;
mod matched;
mod name;
pub(crate) mod pattern;
mod prefixes;
mod shortcut;
mod spelling;
mod suspects;
mod wilds;

use std::collections::BTreeMap;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use self::cursor::Cursor;
use self::glance::Glance;
use self::index::Index;
use self::name::Name;
pub use self::pattern::escape_path;
use self::pattern::{Pattern, Start};
use self::shortcut::Shortcut;
pub(crate) use self::spelling::{absolute, normalise, segments, tidy};
use crate::lists::{Breadth, Catalogue, Hits, List, Mark, Outcome, Terms};
use crate::{Access, Anchors, Decision, FsBlock, Grant};

/// Where the links that restricting rules name really lead.
pub(crate) type LinkTargets = BTreeMap<Utf8PathBuf, Utf8PathBuf>;

#[derive(Debug)]
pub(crate) struct PathRules {
    pub(crate) read: Terms,
    pub(crate) write: Terms,
    pub(crate) links: LinkTargets,
    /// Whether it has a deny or an escalate rule.
    pub(crate) restricts: bool,
    index: Index,
    anchor: Arc<Utf8Path>,
    at_root: Cursor,
    shortcut: Option<Shortcut>,
}

impl PathRules {
    pub(crate) fn new(
        catalogue: &mut Catalogue,
        block: Option<&FsBlock>,
        unmentioned: Breadth,
        anchors: &Anchors,
        links: &LinkTargets,
    ) -> Self {
        let empty = FsBlock::default();
        let block = block.unwrap_or(&empty);
        let listed =
            |grant: &Option<Grant>| if let Some(Grant::Only(rules)) = grant { rules.0.len() } else { 0 };
        let mut index = Index::for_rules(listed(&block.read) + listed(&block.write) + block.deny.any.0.len());
        let add = &mut |text: &str, mark: Mark| {
            pattern::read(text, mark, anchors, &mut |pattern| {
                if !mark.permits() && !links.is_empty() {
                    let (prefix, rest) = pattern.literal_prefix(&anchors.root);
                    if let Some(target) = links.get(&prefix) {
                        index.insert(
                            Pattern { start: Start::Folder(target), segments: rest.to_vec(), beneath: true },
                            mark,
                        );
                    }
                }
                index.insert(pattern, mark);
            })
        };
        let read = catalogue.grant("fs", List::Grant, block.read.as_ref(), unmentioned, add);
        let write = catalogue.grant("fs", List::WriteGrant, block.write.as_ref(), unmentioned, add);
        catalogue.list("fs", List::Deny, &block.deny.any, add);
        catalogue.list("fs", List::DenyWrite, &block.deny.write, add);
        catalogue.list("fs", List::Escalate, &block.escalate.any, add);
        catalogue.list("fs", List::EscalateWrite, &block.escalate.write, add);

        index.seal();
        let mut at_root = Cursor::top(&index);
        segments(anchors.root.as_str().as_bytes()).for_each(|name| at_root.step(&index, &Name::new(name)));
        let at_root = at_root.with_any_depth(&index);
        let mut write = Terms::new(write, block.otherwise, &block.escalate.any);
        write.escalates |= !block.escalate.write.is_empty();
        let read = Terms::new(read, block.otherwise, &block.escalate.any);
        let restricts = !block.deny.is_empty() || !block.escalate.is_empty();
        let mut rules = Self {
            read,
            write,
            restricts,
            links: links.clone(),
            shortcut: None,
            at_root,
            index,
            anchor: anchors.root.clone(),
        };
        let decide = |access, hits: &Hits| rules.outcome(access, hits).decision;
        rules.shortcut = Shortcut::new(&rules.index, &rules.at_root, decide);
        rules
    }

    /// What [`Self::judge`] would decide, for a path that the shortcut can take.
    #[inline(always)]
    pub(crate) fn decide_at_once(&self, access: Access, base: &[u8], path: &[u8]) -> Option<Decision> {
        let from_root = match path {
            [b'/', ..] => self.below_root(path)?.get(1..)?,
            _ if !self.is_root(base) => return None,
            [b'.', b'/', rest @ ..] => rest,
            _ => path,
        };
        self.shortcut.as_ref()?.decide(&self.index, access, from_root)
    }

    /// Judges `path`, which starts at the absolute folder `base` unless it is absolute itself. There is no outcome
    /// for one that holds a NUL.
    #[inline(never)]
    pub(crate) fn judge(&self, access: Access, base: &[u8], path: &[u8]) -> Option<Outcome> {
        let mut cursor = self.at_root.clone();
        if self.walk_plainly(&mut cursor, base, path).is_some() {
            return Some(self.outcome(access, cursor.finish(&self.index)));
        }
        (!path.contains(&0) && !base.contains(&0)).then(|| self.outcome(access, &self.hits(base, path)))
    }

    /// The usual case: a path spelt as beneath the root, with no `..`.
    #[inline(always)]
    fn walk_plainly(&self, cursor: &mut Cursor, base: &[u8], path: &[u8]) -> Option<()> {
        let parts = if path.starts_with(b"/") {
            [&[], self.below_root(path)?]
        } else {
            [self.below_root(base)?, path]
        };
        for part in parts {
            let mut seen = 0;
            while seen < part.len() {
                let glance = Glance::at(part, seen)?;
                glance.folders(
                    #[inline(always)]
                    |start, slash| self.step(cursor, &Name::ending(glance.before(slash), start)),
                )?;
                self.step(cursor, &glance.last_name().1)?;
                seen = glance.path.len();
            }
        }
        Some(())
    }

    /// Fails at `..`.
    #[inline(always)]
    fn step(&self, cursor: &mut Cursor, name: &Name<'_>) -> Option<()> {
        if name.is_plain() {
            cursor.step(&self.index, name);
        }
        (name.bytes != b"..").then_some(())
    }

    /// Most requests start at the very root that the rules were compiled with, which spares comparing it.
    #[inline(always)]
    fn is_root(&self, base: &[u8]) -> bool {
        let root = self.anchor.as_str().as_bytes();
        std::ptr::eq(base, root) || base == root
    }

    /// The root with no slash at its end, so nothing for `/`.
    #[inline]
    fn root(&self) -> &[u8] {
        self.anchor.as_str().trim_end_matches('/').as_bytes()
    }

    #[inline]
    fn below_root<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        path.strip_prefix(self.root()).filter(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// Walks any path. The flag says whether it is under the root; elsewhere, any-depth rules take part only if
    /// `any_depth_elsewhere`.
    fn walk(&self, base: &[u8], path: &[u8], any_depth_elsewhere: bool) -> (Cursor, bool) {
        let names = normalise(base, path);
        let mut rest = names.iter();
        let is_under_root = segments(self.root()).all(|name| rest.next() == Some(&name));
        let (mut cursor, rest) = match (is_under_root, any_depth_elsewhere) {
            (true, _) => (self.at_root.clone(), rest),
            (false, true) => (Cursor::top(&self.index).with_any_depth(&self.index), names.iter()),
            (false, false) => (Cursor::top(&self.index), names.iter()),
        };
        rest.for_each(|name| cursor.step(&self.index, &Name::new(name)));
        (cursor, is_under_root)
    }

    pub(crate) fn hits(&self, base: &[u8], path: &[u8]) -> Hits {
        let (mut cursor, is_under_root) = self.walk(base, path, true);
        let hits = *cursor.finish(&self.index);
        // `escalate: "*.sql"` must not open every `.sql` file on the machine to approval.
        if is_under_root || self.read_grant(&hits).decision != Decision::Deny {
            return hits;
        }
        *self.walk(base, path, false).0.finish(&self.index)
    }

    /// What the deny and escalate rules alone say.
    pub(crate) fn restriction(
        &self,
        access: Access,
        base: &[u8],
        path: &[u8],
        any_depth_elsewhere: bool,
    ) -> Option<Outcome> {
        restriction(access, self.walk(base, path, any_depth_elsewhere).0.finish(&self.index))
    }

    pub(crate) fn is_granted(&self, base: &[u8], path: &[u8]) -> bool {
        self.read_grant(&self.hits(base, path)).decision == Decision::Allow
    }

    #[inline]
    fn read_grant(&self, hits: &Hits) -> Outcome {
        let by_read = self.read.granted(hits, List::Grant);
        if by_read.decision == Decision::Allow || self.write.grant == Breadth::NoOpinion {
            return by_read;
        }
        let by_write = self.write.granted(hits, List::WriteGrant);
        if by_write.decision == Decision::Allow { by_write } else { by_read }
    }

    #[inline(always)]
    fn outcome(&self, access: Access, hits: &Hits) -> Outcome {
        let read = hits.restriction(List::Deny, List::Escalate).unwrap_or_else(|| self.read_grant(hits));
        if access == Access::Read {
            return read;
        }
        let write = restriction(access, hits).unwrap_or_else(|| self.write.granted(hits, List::WriteGrant));
        if read.decision > write.decision { read } else { write }
    }

    /// Whether no path at all could pass, even with approval.
    pub(crate) fn is_closed(&self, access: Access) -> bool {
        let no_write_grant = matches!(self.write.grant, Breadth::Nothing | Breadth::NoOpinion);
        (self.read.is_closed() && no_write_grant) || (access == Access::Write && self.write.is_closed())
    }

    pub(crate) fn landmarks(&self) -> Vec<Utf8PathBuf> {
        self.index.landmarks()
    }

    pub(crate) fn names_exactly(&self, access: Access, base: &[u8], path: &[u8]) -> bool {
        let cursor = self.walk(base, path, false).0;
        cursor.is_named_by(&self.index, List::WriteGrant)
            || (access == Access::Read && cursor.is_named_by(&self.index, List::Grant))
    }

    /// A path as a rule would spell it: from the root if it is beneath it.
    pub(crate) fn spell(&self, base: &[u8], path: &[u8]) -> String {
        let absolute = absolute(base, path);
        match self.below_root(&absolute) {
            Some(rest) if !self.root().is_empty() => format!(".{}", String::from_utf8_lossy(rest)),
            _ => String::from_utf8_lossy(&absolute).into_owned(),
        }
    }
}

#[inline]
fn restriction(access: Access, hits: &Hits) -> Option<Outcome> {
    let any = hits.restriction(List::Deny, List::Escalate);
    let write = hits.restriction(List::DenyWrite, List::EscalateWrite).filter(|_| access == Access::Write);
    write.into_iter().chain(any).max_by_key(|outcome| outcome.decision)
}
