//! The hits of a usual path, without walking it through the index.
//!
//! What the literal patterns say of a path is what they say of the deepest *landmark* above it, and one lookup finds
//! that. Only a few names are then tried against the patterns that float. Whatever else could matter (an exception, a
//! pattern that goes on after a wildcard, an odd spelling) is left to the cursor.

use super::cursor::Cursor;
use super::glance::{Glance, LIMIT, Offsets, take_first};
use super::index::Index;
use super::landmarks::{Landmark, Landmarks, Scope};
use super::name::Name;
use super::suspects::Suspects;
use super::wilds::Sieve;
use crate::lists::PlainHits;

/// A name in a path, ready to be tried against floating patterns.
struct Probe<'a> {
    name: Name<'a>,
    start: u8,
    sieve: Sieve,
    may_be_named: bool,
}

impl<'a> Probe<'a> {
    #[inline(always)]
    fn new(index: &Index, (start, name): (usize, Name<'a>)) -> Option<Self> {
        let (sieve, may_be_named) = (Sieve::of_name(&name), index.may_float(&name));
        name.is_plain().then_some(Self { name, start: start as u8, sieve, may_be_named })
    }

    #[inline(always)]
    fn may_match(&self, scope: &Scope) -> bool {
        let is_within = (scope.starts.0 <= self.start) & (self.start <= scope.starts.1);
        is_within & (scope.sieve.meets(self.sieve) | scope.has_names & self.may_be_named)
    }
}

#[derive(Debug)]
pub(super) struct Shortcut {
    landmarks: Landmarks,
    suspects: Suspects,
}

impl Shortcut {
    pub(super) fn new(index: &Index, at_root: &Cursor) -> Option<Self> {
        Some(Self { landmarks: Landmarks::new(index, at_root)?, suspects: Suspects::new(index) })
    }

    /// The hits of a path from the root, unless it takes the cursor to find them.
    #[inline(always)]
    pub(super) fn hits(&self, index: &Index, path: &[u8]) -> Option<PlainHits> {
        if path.len() >= LIMIT {
            return self.hits_of_long(index, path);
        }
        self.hits_at(index, path, &[Glance::at(path, 0)?])
    }

    #[inline(never)]
    fn hits_of_long(&self, index: &Index, path: &[u8]) -> Option<PlainHits> {
        let first = Glance::at(path, 0)?;
        let second = Glance::at(path, first.path.len()).filter(|second| second.path.len() == path.len())?;
        self.hits_at(index, path, &[first, second])
    }

    #[inline(always)]
    fn hits_at(&self, index: &Index, path: &[u8], glances: &[Glance<'_>]) -> Option<PlainHits> {
        let last = Probe::new(index, glances.last()?.last_name())?;
        let landmark = self.landmarks.deepest(path, glances)?;
        let mut hits = landmark.hits?;
        for glance in glances {
            let suspects = self.suspects.among(glance);
            if suspects != 0 {
                hits = self.try_folders(index, landmark, *glance, suspects, hits)?;
            }
        }
        self.float(index, landmark, &last, true, &mut hits)?;
        Some(hits)
    }

    #[inline(never)]
    fn try_folders(
        &self,
        index: &Index,
        landmark: &Landmark,
        glance: Glance<'_>,
        mut suspects: Offsets,
        mut hits: PlainHits,
    ) -> Option<PlainHits> {
        while let Some(end) = take_first(&mut suspects) {
            self.float(index, landmark, &Probe::new(index, glance.folder(end))?, false, &mut hits)?;
        }
        Some(hits)
    }

    /// Adds the hits of the floating patterns that end at one name of a path.
    #[inline(always)]
    fn float(
        &self,
        index: &Index,
        landmark: &Landmark,
        probe: &Probe<'_>,
        is_last: bool,
        hits: &mut PlainHits,
    ) -> Option<()> {
        let &Probe { ref name, may_be_named, sieve, .. } = probe;
        if !(landmark.sieve.meets(sieve) | may_be_named) {
            return Some(());
        }
        let mut is_plain = true;
        for scope in self.landmarks.scopes(landmark)? {
            if probe.may_match(scope) {
                index.floating_children(
                    scope.node,
                    name,
                    may_be_named,
                    #[inline(always)]
                    |child| {
                        let Some(child) = index.node(child) else { return };
                        let mut endings = child
                            .endings
                            .iter()
                            .filter(|ending| ending.beneath | is_last | ending.mark.exception);
                        is_plain &= (is_last | !child.goes_on())
                            && endings.all(|ending| hits.add(ending.mark).is_some());
                    },
                );
            }
        }
        is_plain.then_some(())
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
    const WILDCARDS: &str = "* ** ** a* *a *.x .x* a*x ab*b ?b* [ab] *.s?l *-1.2 node_modul* migration-0001*.sql m*-of-users.sql *_* a.*";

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
    fn every_way_through_the_index_names_the_same_rule() {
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
                    let slowly = Some(rules.outcome(access, &hits));
                    assert_eq!(rules.judge(access, root, bytes), slowly, "{path} under {document}");
                    assert_eq!(
                        rules.judge_by_walking(access, root, bytes),
                        slowly,
                        "{path} under {document}"
                    );
                }
                let found = rules.shortcut.as_ref().and_then(|shortcut| shortcut.hits(&rules.index, bytes));
                shortcuts += usize::from(found.is_some());
            }
        }
        assert!(shortcuts > 10_000, "only {shortcuts} paths took the shortcut");
    }
}
