//! `cargo bench -p bench-policy [--features cedar] [-- FILTER]`
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::string_slice,
    reason = "a benchmark fails by panicking"
)]

#[cfg(feature = "cedar")]
mod cedar;
mod paths;
mod shell;
mod workload;

use bailiwick_policy::{Anchors, Document, Layer, Policy};

fn compile(document: Document) -> Policy {
    Policy::new(Layer::new("bench", document), &Anchors::new("/srv/projects/app")).unwrap()
}

fn main() {
    paths::run();
    shell::run();
}
