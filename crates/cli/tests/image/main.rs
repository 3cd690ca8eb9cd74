//! `plan`, `apply`, `harvest` and `prune`, through the real binary.

#![cfg(test)]

mod bad_input;
mod commands;
mod credentials;
mod project;
#[cfg(target_os = "linux")]
mod survival;
