//! The runtime's own cost: what a turn takes beyond writing the same request to a socket and reading the reply.

#![expect(
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "a benchmark stops at its first fault, and prints its results"
)]

mod model;
mod serve;
mod turns;

fn main() {
    turns::one();
    turns::long_threads();
    turns::working_threads();
    turns::opening();
    turns::built_in_tools();
    serve::many_threads();
}
