//! `plan`, `apply`, `harvest` and `prune`, through the real binary.

#![cfg(test)]

mod bad_input;
mod commands;
#[cfg(target_os = "linux")]
mod confined;
mod credentials;
mod project;
#[cfg(target_os = "linux")]
mod survival;
