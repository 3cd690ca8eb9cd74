//! Path verdicts and compiling, beside two `GlobSet`s.

use bailiwick_policy::{Document, Policy};
use bench_harness::{Race, time, wanted};
use globset::{Candidate, GlobBuilder, GlobSet};
use serde_json::json;

use crate::workload::{self, Workload};

fn glob_set(rules: &[String]) -> GlobSet {
    GlobSet::new(rules.iter().map(|rule| GlobBuilder::new(rule).literal_separator(true).build().unwrap()))
        .unwrap()
}

fn glob_sets(work: &Workload) -> [GlobSet; 2] {
    [glob_set(&work.allow), glob_set(&work.deny)]
}

/// With the globs that it takes for a deny rule to cover what is beneath it, as ours does.
fn covering_glob_sets(work: &Workload) -> [GlobSet; 2] {
    let beneath = work.deny.iter().filter(|rule| !rule.ends_with("/**")).map(|rule| format!("{rule}/**"));
    [glob_set(&work.allow), glob_set(&beneath.chain(work.deny.clone()).collect::<Vec<_>>())]
}

fn allows([allow, deny]: &[GlobSet; 2], path: &str) -> bool {
    let candidate = Candidate::new(path);
    !deny.is_match_candidate(&candidate) && allow.is_match_candidate(&candidate)
}

fn document(work: &Workload) -> Document {
    serde_json::from_value(json!({"fs": {"read": work.allow, "deny": work.deny}})).unwrap()
}

fn verdicts(title: &str, work: &Workload, policy: &Policy, #[cfg(feature = "cedar")] is_regular: bool) {
    let (plain, covering) = (glob_sets(work), covering_glob_sets(work));
    let ours = |path: &&String| policy.read(path).is_allowed();
    for path in &work.paths {
        assert_eq!([allows(&plain, path), allows(&covering, path)], [ours(&path); 2], "{path}");
    }
    let race = Race::new(title)
        .rounds(11)
        .items(work.paths.len())
        .entry("bailiwick", || work.paths.iter().filter(ours).count())
        .entry("globset", || work.paths.iter().filter(|path| allows(&plain, path)).count())
        .entry("covering globset", || work.paths.iter().filter(|path| allows(&covering, path)).count());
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
                    let work = Workload::new(&tree, count, irregular);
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
                .rounds(5)
                .self_timed("bailiwick", compile)
                .self_timed("globset", || time(|| glob_sets(&work)))
                .run();
        }
    }
}
