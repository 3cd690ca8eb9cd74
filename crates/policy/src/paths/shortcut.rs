//! The decision on a usual path, without walking it through the index.
//!
//! What the literal patterns say of a path is what they say of the deepest *landmark* above it, and one lookup finds
//! that. Only a few names are then tried against the patterns that float, and only against those that could change the
//! answer. Whatever else could matter (an exception, a pattern that goes on after a wildcard, an odd spelling) is left to
//! the cursor, and so is naming the rule.

use super::cursor::{Cursor, Plain};
use super::extensions::Extensions;
use super::floating::{ANYWHERE, Group, Probe, Scope, Scopes};
use super::glance::{Glance, HALF, LIMIT, Offsets, take_first};
use super::index::Index;
use super::landmarks::{Landmark, Landmarks};
use super::matched::Matched;
use super::suspects::Suspects;
use crate::lists::Hits;
use crate::{Access, Decision};

#[derive(Debug)]
pub(super) struct Shortcut {
    at_root: Matched,
    root_scopes: Group,
    /// With the next, what the root's scopes say of a last name.
    extensions: Extensions,
    beside_extensions: Group,
    scopes: Scopes,
    landmarks: Landmarks,
    suspects: Suspects,
    /// On reading and on writing, by [`Matched::index`].
    decisions: [[Decision; 2]; Matched::SURE],
}

impl Shortcut {
    /// There is none where an exception lifts a restriction on the root itself.
    pub(super) fn new(
        index: &Index,
        at_root: &Cursor,
        decide: impl Fn(Access, &Hits) -> Decision,
    ) -> Option<Self> {
        let Plain { literal, matched, active, deep } = at_root.plain()?;
        let nodes = active.iter().map(|&id| (id, (0, 0))).chain(deep.iter().map(|&id| (id, ANYWHERE)));
        let (at_root, mut scopes) = (matched.saturated(), Scopes::default());
        let root_scopes =
            scopes.add(&Vec::from_iter(nodes.filter_map(|(id, starts)| Scope::new(index, id, starts))))?;
        let (extensions, beside_extensions) = scopes.split_extensions(index, &root_scopes);
        let both =
            |at| [Access::Read, Access::Write].map(|access| decide(access, &Matched::at(at).to_hits()));
        Some(Self {
            at_root,
            root_scopes,
            extensions,
            beside_extensions,
            landmarks: Landmarks::new(index, literal, at_root, &mut scopes),
            scopes,
            suspects: Suspects::new(index),
            decisions: std::array::from_fn(both),
        })
    }

    /// The decision on a path from the root, unless it takes the cursor to find it.
    #[inline(always)]
    pub(super) fn decide(&self, index: &Index, access: Access, path: &[u8]) -> Option<Decision> {
        let matched = match path.len() {
            ..HALF => self.matched_within::<HALF>(index, path),
            HALF..LIMIT => self.matched_within::<LIMIT>(index, path),
            LIMIT.. => self.matched_by_long(index, path),
        };
        let &[read, write] = self.decisions.get(matched?.index())?;
        Some(if access == Access::Read { read } else { write })
    }

    /// Compiled once for each bound, since a short path's offsets fit one word.
    #[inline(never)]
    fn matched_within<const BOUND: usize>(&self, index: &Index, path: &[u8]) -> Option<Matched> {
        let path = Some(path).filter(|path| path.len() < BOUND)?;
        self.matched(index, path, &[Glance::at(path, 0)?])
    }

    #[inline(never)]
    fn matched_by_long(&self, index: &Index, path: &[u8]) -> Option<Matched> {
        let first = Glance::at(path, 0)?;
        let second = Glance::at(path, first.path.len()).filter(|second| second.path.len() == path.len())?;
        self.matched(index, path, &[first, second])
    }

    #[inline(always)]
    fn matched(&self, index: &Index, path: &[u8], glances: &[Glance<'_>]) -> Option<Matched> {
        let end = glances.last()?;
        let last = Probe::new(end.last_name(), true)?;
        // A rule such as `**/*.rs` comes first: where it matches, few landmarks still matter.
        let mut known = self.at_root | self.extensions.get(end.extension());
        self.scopes.try_wildcards(index, &self.beside_extensions, &last, &mut known);
        known = known.saturated();
        let landmark = self.landmarks.deepest(path, glances, known)?;
        known |= landmark.matched;
        for glance in glances {
            let suspects = self.suspects.among(glance);
            if suspects != 0 {
                known = self.try_folders(index, landmark, *glance, suspects, known)?;
            }
        }
        self.scopes.try_wildcards(index, &landmark.scopes, &last, &mut known);
        self.scopes.try_names(index, [&self.root_scopes, &landmark.scopes], &last, &mut known);
        Some(known)
    }

    #[inline(never)]
    fn try_folders(
        &self,
        index: &Index,
        landmark: &Landmark,
        glance: Glance<'_>,
        mut suspects: Offsets,
        mut known: Matched,
    ) -> Option<Matched> {
        let groups = [&self.root_scopes, &landmark.scopes];
        while let Some(end) = take_first(&mut suspects) {
            let probe = Probe::new(glance.folder(end), false)?;
            groups.iter().for_each(|group| self.scopes.try_wildcards(index, group, &probe, &mut known));
            self.scopes.try_names(index, groups, &probe, &mut known);
        }
        Some(known)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;
    use serde_json::json;

    use crate::{Access, Anchors, Layer, Policy};

    const NAMES: &str = "a b ab a.x .x b.a.x ... c-1.2 node_modules migration-0001-of-users.sql migration-0002-of-users.sql \
        a-name-that-is-so-long-that-one-more-name-of-any-length-takes-it-close-to-the-most-that-one-glance-can-hold.of.it";
    const WILDCARDS: &str = "* ** ** a* *a *.x *.sql *.a.x *. *.it *.2 .x* a*x ab*b ?b* [ab] *.s?l *-1.2 node_modul* migration-0001*.sql m*-of-users.sql *_* a.*";

    fn joined(words: String, most: usize) -> impl Strategy<Value = String> {
        let words: Vec<_> = words.split_whitespace().map(str::to_owned).collect();
        prop::collection::vec(select(words), 1..=most).prop_map(|names| names.join("/"))
    }

    fn list() -> impl Strategy<Value = Vec<String>> {
        let start =
            prop_oneof![12 => Just(""), 4 => Just("**/"), 1 => select(&["!", "/", "/w/", "/*/", "/**/"][..])];
        let glob = prop_oneof![8 => joined(NAMES.into(), 3), 3 => joined(format!("{NAMES} {WILDCARDS}"), 3), 3 => joined(WILDCARDS.into(), 1)];
        let rule = (start, glob).prop_map(|(start, glob)| format!("{start}{glob}"));
        prop_oneof![5 => prop::collection::vec(rule.clone(), 0..3), 1 => prop::collection::vec(rule, 0..60)]
    }

    #[test]
    fn every_way_through_the_index_gives_the_same_answer() {
        let (mut runner, mut shortcuts) = (TestRunner::deterministic(), 0);
        let path = prop_oneof![5 => joined(NAMES.into(), 6), 1 => joined(format!("{NAMES} . .. /"), 9)];
        let cases = (
            select(&["/w", "/", "/a/b"][..]),
            [list(), list(), list(), list()],
            prop::collection::vec(path, 100),
        );
        for _ in 0..400 {
            let (root, [read, write, deny, escalate], paths) = cases.new_tree(&mut runner).unwrap().current();
            let document =
                json!({"fs": {"read": read, "write": write, "deny": deny, "escalate": {"write": escalate}}});
            let layer = Layer::new("test", serde_json::from_value(document.clone()).unwrap());
            let policy = Policy::new(layer, &Anchors::new(root)).unwrap();
            let rules = &policy.compiled().next().unwrap().paths;
            for path in paths.iter().flat_map(|path| [path.clone(), format!("{root}/{path}")]) {
                let (root, bytes) = (root.as_bytes(), path.as_bytes());
                let hits = rules.hits(root, bytes);
                for access in [Access::Read, Access::Write] {
                    let slowly = rules.outcome(access, &hits);
                    assert_eq!(rules.judge(access, root, bytes), Some(slowly), "{path} under {document}");
                    if let Some(decision) = rules.decide_at_once(access, root, bytes) {
                        assert_eq!(decision, slowly.decision, "{path} under {document}");
                        shortcuts += 1;
                    }
                }
            }
        }
        assert!(shortcuts > 40_000, "only {shortcuts} paths took the shortcut");
    }
}
