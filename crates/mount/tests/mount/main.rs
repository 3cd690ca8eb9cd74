//! The mount crate from outside, on real folders and real git.

#![cfg(test)]

mod applying;
mod cache;
mod crashes;
mod formats;
mod harvesting;
mod planning;
mod planted;
mod properties;
mod repositories;
mod sessions;
mod submodules;
mod terms;
mod world;
