//! The heap that a ladder of manifests takes, for each manifest.
#![expect(clippy::print_stdout, reason = "the rows are the benchmark's result")]

use std::alloc::System;

use bailiwick_resolve::{Kind, Resolver, Snapshot};
use bench_resolve::{OnDisk, Outcome, SIZES, manifest, name};
use cap::Cap;

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// The value, and the bytes that making it left allocated for each of `count` resources.
fn weigh<T>(count: usize, make: impl FnOnce() -> Outcome<T>) -> Outcome<(T, usize)> {
    let before = HEAP.allocated();
    Ok((make()?, HEAP.allocated().saturating_sub(before) / count))
}

fn main() -> Outcome {
    println!("Each file holds {} bytes.", manifest(&name(0)).len());
    for count in SIZES.into_iter().filter(|count| bench_harness::wanted(&format!("memory {count} "))) {
        let ladder = OnDisk::new(count)?;
        let (_, indexed) = weigh(count, || {
            let snapshot = Snapshot::open(&ladder.tiers)?;
            snapshot.resources(Kind::Manifest)?;
            Ok(snapshot)
        })?;
        let (resolver, held) = weigh(count, || Ok(Resolver::new(&ladder.tiers)?))?;
        let ((), parsed) = weigh(count, || {
            Ok(resolver
                .latest()
                .resources(Kind::Manifest)?
                .iter()
                .try_for_each(|each| each.definition().map(drop))?)
        })?;
        println!(
            "| memory {count} | Snapshot::open {indexed} B | Resolver {held} B | once parsed {parsed} B more |"
        );
    }
    Ok(())
}
