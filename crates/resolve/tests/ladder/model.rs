//! The ladder beside a naive model of it.

use bailiwick_resolve::{Error, Kind, Memory, Reference, Snapshot, Tier, Tiers};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::manifest;

/// The places, nearest first: each one's rank, source and folder.
const PLACES: [(u8, &str, &str); 7] = [
    (0, "user", ""),
    (1, "project", ""),
    (2, "org", "library/"),
    (3, "org", "modules/a/"),
    (3, "org", "modules/b/"),
    (4, "project", "modules/c/"),
    (4, "project", "modules/d/"),
];

type Version = (u8, u8);

#[derive(Debug, Clone)]
struct File {
    place: usize,
    name: &'static str,
    version: Version,
    is_broken: bool,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Wins { file: usize, shadows: usize, passed_over: usize },
    Broken,
    Ambiguous,
    Missing,
}

fn accepts(pin: &str, (major, minor): Version) -> bool {
    match pin {
        "" | "@latest" => true,
        "@^1" => major == 1,
        "@>=1.10" => (major, minor) >= (1, 10),
        exact => exact == format!("@{major}.{minor}.0"),
    }
}

fn model(files: &[File], name: &str, pin: &str) -> Outcome {
    let rank = |file: &File| PLACES[file.place].0;
    let named: Vec<_> = files.iter().enumerate().filter(|(_, file)| file.name == name).collect();
    let matching = named.iter().filter(|(_, file)| accepts(pin, file.version));
    let Some(&(index, best)) = matching.min_by_key(|(_, file)| (rank(file), std::cmp::Reverse(file.version)))
    else {
        return Outcome::Missing;
    };
    let is_rival =
        |file: &File| rank(file) == rank(best) && (file.place != best.place || file.version == best.version);
    if named.iter().any(|(other, file)| *other != index && is_rival(file)) {
        return Outcome::Ambiguous;
    }
    let passed_over = named.iter().filter(|(_, file)| rank(file) < rank(best)).count();
    if best.is_broken {
        Outcome::Broken
    } else {
        Outcome::Wins { file: index, shadows: named.len() - 1 - passed_over, passed_over }
    }
}

fn snapshot(files: &[File]) -> Snapshot {
    let source = |tier: Tier| {
        let here = files.iter().enumerate().filter(|(_, file)| PLACES[file.place].1 == tier.as_str());
        here.fold(
            Memory::new(tier.as_str()),
            |source, (index, File { place, name, version: (major, minor), is_broken })| {
                let text =
                    manifest(name, &format!("{major}.{minor}.0"), if *is_broken { "spec: [" } else { "" });
                source.with(format!("{}manifests/{index}.yaml", PLACES[*place].2), text)
            },
        )
    };
    let tiers = [Tier::Org, Tier::User, Tier::Project]
        .into_iter()
        .fold(Tiers::new(), |tiers, tier| tiers.with_source(tier, source(tier)));
    Snapshot::open(&tiers).unwrap()
}

fn actual(snapshot: &Snapshot, reference: &Reference) -> Outcome {
    match snapshot.explain(Kind::Manifest, reference) {
        Ok(found) => Outcome::Wins {
            file: camino::Utf8Path::new(&found.winner.file()).file_stem().unwrap().parse().unwrap(),
            shadows: found.shadows.len(),
            passed_over: found.passed_over.len(),
        },
        Err(Error::Ambiguous { .. }) => Outcome::Ambiguous,
        Err(Error::NotFound { .. }) => Outcome::Missing,
        Err(_) => Outcome::Broken,
    }
}

fn file() -> impl Strategy<Value = File> {
    (0..PLACES.len(), select(vec!["a", "b"]), (1..3_u8, select(vec![2, 10])), prop::bool::weighted(0.15))
        .prop_map(|(place, name, version, is_broken)| File { place, name, version, is_broken })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_ladder_agrees_with_a_naive_model(files in prop::collection::vec(file(), 0..10)) {
        let snapshot = snapshot(&files);
        for name in ["a", "b"] {
            for pin in ["", "@latest", "@^1", "@>=1.10", "@1.2.0", "@2.10.0"] {
                prop_assert_eq!(actual(&snapshot, &format!("{name}{pin}").parse().unwrap()), model(&files, name, pin), "{}{}", name, pin);
            }
        }
    }
}
