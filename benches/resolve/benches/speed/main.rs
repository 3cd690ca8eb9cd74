//! Parsing, composing and looking up, each beside its peer.

mod compose;
mod disk;
mod lookup;
mod parse;

fn main() -> bench_resolve::Outcome {
    parse::run()?;
    compose::run()?;
    lookup::run()?;
    disk::run()
}
