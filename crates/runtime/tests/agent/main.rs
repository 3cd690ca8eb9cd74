//! The loop, over the real HTTP client and the real sandbox, against a scripted server on loopback.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    reason = "a fixture that fails should fail its test"
)]

mod builtins;
mod context;
mod fixture;
mod keys;
mod serving;
mod threads;
mod turns;
mod wire;
mod workspace;
