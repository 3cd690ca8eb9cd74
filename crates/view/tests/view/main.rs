//! Views that are really mounted. Each test runs in user and mount namespaces of its own, and needs `/dev/fuse`.
#![cfg(target_os = "linux")]
#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::print_stdout,
    reason = "these are tests"
)]

mod caching;
mod escalation;
mod fixture;
mod locks;
mod rules;
mod rush;
mod server;
