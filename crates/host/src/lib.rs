//! The standard composition of the Bailiwick crates: open a workspace, check it, build its image, confine a
//! command in it and, with the feature `tools`, call its tools.

pub mod confine;
#[cfg(unix)]
pub mod deploy;
pub mod image;
#[cfg(all(feature = "secrets", unix))]
pub mod secrets;
#[cfg(all(feature = "tools", unix))]
pub mod tools;
pub mod workspace;
