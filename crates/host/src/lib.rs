//! The standard composition of the Bailiwick crates: open a workspace, check it, build its image and confine
//! a command in it.

pub mod confine;
pub mod image;
pub mod workspace;
