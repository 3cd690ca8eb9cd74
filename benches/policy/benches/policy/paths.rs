//! Path verdicts and compiling, beside two `GlobSet`s.

use bailiwick_policy::{Document, Policy};
use bench_harness::{Race, time, wanted};
use globset::{Candidate, GlobBuilder, GlobSet};
use serde_json::json;

use crate::workload::{self, Workload};

/// How many rule sets a row is the mean of. One rule, such as a deny of the commonest extension, can halve globset's time.
const DRAWS: u64 = 5;

fn glob_sets(work: &Workload) -> [GlobSet; 2] {
    let glob = |rule: &String| GlobBuilder::new(rule).literal_separator(true).build().unwrap();
    [&work.allow, &work.deny].map(|rules| GlobSet::new(rules.iter().map(glob)).unwrap())
}

fn document(work: &Workload) -> Document {
    serde_json::from_value(json!({"fs": {"read": work.allow, "deny": work.deny}})).unwrap()
}

/// Leaves out the requests beneath a file rule's match: `**/*.d` denies what is inside `conf.d`, and not in globset.
fn comparable(mut work: Workload) -> Workload {
    let file_rules = work.deny.iter().filter(|rule| !rule.ends_with("/**")).cloned().collect();
    let [_, deny] = glob_sets(&Workload { allow: Vec::new(), deny: file_rules, paths: Vec::new() });
    work.paths.retain(|path| !path.match_indices('/').any(|(at, _)| deny.is_match(&path[..at])));
    work
}

/// One rule set in each engine, and its requests.
pub(crate) struct Draw {
    pub(crate) work: Workload,
    policy: Policy,
    sets: [GlobSet; 2],
}

impl Draw {
    fn new(work: Workload) -> Self {
        let work = comparable(work);
        let draw = Self { policy: crate::compile(document(&work)), sets: glob_sets(&work), work };
        for path in &draw.work.paths {
            assert_eq!(draw.ours(path), draw.by_globs(path), "{path}");
            assert_eq!(draw.our_rule(path), draw.rule_by_globs(path, &mut Vec::new()), "{path}");
        }
        draw
    }

    pub(crate) fn ours(&self, path: &str) -> bool {
        self.policy.read(path).is_allowed()
    }

    fn by_globs(&self, path: &str) -> bool {
        let ([allow, deny], candidate) = (&self.sets, Candidate::new(path));
        !deny.is_match_candidate(&candidate) && allow.is_match_candidate(&candidate)
    }

    /// The place in its list of the rule that decides.
    fn our_rule(&self, path: &str) -> Option<usize> {
        self.policy.read(path).rule().map(|rule| rule.key().index)
    }

    fn rule_by_globs(&self, path: &str, matches: &mut Vec<usize>) -> Option<usize> {
        let candidate = Candidate::new(path);
        self.sets.iter().rev().find_map(|set| {
            set.matches_candidate_into(&candidate, matches);
            matches.first().copied()
        })
    }
}

fn allowed(draws: &[Draw], mut allows: impl FnMut(&Draw, &str) -> bool) -> usize {
    draws.iter().map(|draw| draw.work.paths.iter().filter(|path| allows(draw, path)).count()).sum()
}

fn verdicts<'a>(title: &str, draws: &'a [Draw]) -> Race<'a> {
    Race::new(title)
        .items(draws.iter().map(|draw| draw.work.paths.len()).sum())
        .entry("bailiwick", || allowed(draws, Draw::ours))
        .entry("globset", || allowed(draws, Draw::by_globs))
}

fn verdicts_with_rules<'a>(title: &str, draws: &'a [Draw]) -> Race<'a> {
    let mut matches = Vec::new();
    Race::new(format!("{title}, naming the rule"))
        .items(draws.iter().map(|draw| draw.work.paths.len()).sum())
        .entry("bailiwick", || allowed(draws, |draw, path| draw.our_rule(path).is_some()))
        .entry("globset", move || {
            allowed(draws, |draw, path| draw.rule_by_globs(path, &mut matches).is_some())
        })
}

pub(crate) fn run() {
    for (tree_name, tree) in [("made-up", workload::made_up_tree()), ("real", workload::real_tree())] {
        for (mix, irregular) in [("regular", false), ("mixed", true)] {
            for count in [10, 100, 1000, 10_000] {
                let title = format!("path, {tree_name} tree, {count} {mix} rules");
                if wanted(&title) {
                    let draw = |seed| Draw::new(Workload::new(&tree, count, irregular, seed));
                    let draws: Vec<_> = (0..DRAWS).map(draw).collect();
                    let race = verdicts(&title, &draws);
                    #[cfg(feature = "cedar")]
                    let race = if irregular { race } else { crate::cedar::enter(race.rounds(9), &draws) };
                    race.run();
                    verdicts_with_rules(&title, &draws).run();
                }
            }
            let work = Workload::new(&tree, 10_000, irregular, 0);
            let compile = || {
                let document = document(&work);
                time(|| crate::compile(document))
            };
            Race::new(format!("compile, {tree_name} tree, 10000 {mix} rules"))
                .rounds(9)
                .self_timed("bailiwick", compile)
                .self_timed("globset", || time(|| glob_sets(&work)))
                .run();
        }
    }
}
