//! Finding the winner of a name, beside five bare hash maps that are tried in turn.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::hint::black_box;

use bailiwick_resolve::{Kind, Pin, Resolver, Tier};
use bench_harness::{Race, wanted};
use bench_resolve::{Outcome, SIZES, TIERS, in_memory, name, tier};

const LOOKUPS: usize = 100_000;

struct Bare<S>(Vec<HashMap<String, Tier, S>>);

impl<S: BuildHasher + Default> Bare<S> {
    fn new(count: usize) -> Self {
        let of = |each| {
            (0..count).filter(|number| tier(*number) == each).map(|number| (name(number), each)).collect()
        };
        Self(TIERS.into_iter().map(of).collect())
    }

    fn find(&self, name: &str) -> Option<&Tier> {
        self.0.iter().find_map(|map| map.get(name))
    }
}

/// Has each of `threads` look up every name.
fn spread<T>(threads: usize, names: &[String], find: impl Fn(&str) -> T + Sync) {
    let all = || names.iter().for_each(|name| _ = black_box(find(name)));
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(all));
        all();
    });
}

pub(crate) fn run() -> Outcome {
    for count in SIZES {
        let title = |threads| format!("lookup {count} resources, {threads} thread(s)");
        if !wanted(&title(1)) && !wanted(&title(2)) {
            continue;
        }
        let snapshot = Resolver::new(&in_memory(count))?.latest();
        let (standard, fast) =
            (Bare::<std::hash::RandomState>::new(count), Bare::<foldhash::fast::RandomState>::new(count));
        let names: Vec<_> = (0..LOOKUPS).map(|turn| name(turn * 7_919 % count)).collect();
        let ours = |name: &str| snapshot.find(Kind::Manifest, name, &Pin::Any).ok();
        assert!(
            names.iter().all(|name| ours(name).map(|winner| winner.tier()) == standard.find(name).copied())
        );
        for threads in [1, 2] {
            Race::new(title(threads))
                .items(LOOKUPS * threads)
                .entry("bailiwick", || spread(threads, &names, ours))
                .entry("std maps", || spread(threads, &names, |name| standard.find(name)))
                .entry("foldhash maps", || spread(threads, &names, |name| fast.find(name)))
                .run();
        }
    }
    Ok(())
}
