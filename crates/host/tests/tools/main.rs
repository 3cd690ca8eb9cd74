//! Tools of every kind, on real Bun and Node, in the real sandbox.

#![cfg(test)]

mod declared;
mod extend;
mod failures;
mod fixture;
mod forms;
mod holders;
mod policy;
mod variables;
