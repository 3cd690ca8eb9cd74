//! Path verdicts and compiling, beside two `GlobSet`s.

use bailiwick_policy::{Document, Policy};
use bench_harness::{Race, time, wanted};
use globset::{Candidate, GlobBuilder, GlobSet};
use serde_json::json;

use crate::workload::{self, Workload};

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

fn verdicts(title: &str, work: &Workload, policy: &Policy, #[cfg(feature = "cedar")] is_regular: bool) {
    let [allow, deny] = glob_sets(work);
    let by_globs = |path: &&String| {
        let candidate = Candidate::new(path);
        !deny.is_match_candidate(&candidate) && allow.is_match_candidate(&candidate)
    };
    let ours = |path: &&String| policy.read(path).is_allowed();
    work.paths.iter().for_each(|path| assert_eq!(ours(&path), by_globs(&path), "{path}"));
    let race = Race::new(title)
        .items(work.paths.len())
        .entry("bailiwick", || work.paths.iter().filter(ours).count())
        .entry("globset", || work.paths.iter().filter(by_globs).count());
    #[cfg(feature = "cedar")]
    let race = if is_regular { crate::cedar::enter(race, work, &|path| ours(&path)) } else { race };
    race.run();
}

pub(crate) fn run() {
    for (tree_name, tree) in [("made-up", workload::made_up_tree()), ("real", workload::real_tree())] {
        for (mix, irregular) in [("regular", false), ("mixed", true)] {
            for count in [10, 100, 1000, 10_000] {
                let title = format!("path, {tree_name} tree, {count} {mix} rules");
                if wanted(&title) {
                    let work = comparable(Workload::new(&tree, count, irregular));
                    verdicts(
                        &title,
                        &work,
                        &crate::compile(document(&work)),
                        #[cfg(feature = "cedar")]
                        !irregular,
                    );
                }
            }
            let work = Workload::new(&tree, 10_000, irregular);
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
