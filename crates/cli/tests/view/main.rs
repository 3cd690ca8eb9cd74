//! A tree under `deny: [".env"]`, through `bailiwick exec`. Root runs each test again as an ordinary user.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "these are tests")]

mod fixture;
mod git;
mod locks;
mod ordinary_work;
mod secrets;
mod toolchains;
mod tracked;
