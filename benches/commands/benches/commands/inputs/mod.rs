//! Writes the inputs, the same on every run.

pub(crate) mod account;
pub(crate) mod history;
pub(crate) mod model;
pub(crate) mod project;
pub(crate) mod repository;

use std::hash::{DefaultHasher, Hash, Hasher};

const WORDS: [&str; 16] = [
    "flour", "oven", "the", "morning", "order", "of", "starter", "price", "and", "delivery", "crust",
    "weekly", "shelf", "to", "invoice", "seeded",
];

/// Lines of ten words, about 60 bytes each, that differ with the seed.
fn prose(seed: impl Hash, lines: usize) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let mut word = |place: usize| {
        place.hash(&mut hasher);
        let word = *WORDS.get(hasher.finish() as usize % WORDS.len()).unwrap();
        [word, if place % 10 == 9 { ".\n" } else { " " }]
    };
    (0..lines * 10).flat_map(&mut word).collect()
}

/// The texts of a range of numbers, joined.
fn joined(numbers: std::ops::Range<usize>, text: impl Fn(usize) -> String) -> String {
    numbers.map(text).collect()
}
