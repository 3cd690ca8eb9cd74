//! The two files of git's that a view must understand for git to work under its rules. Both may have been written
//! by the sandbox, so whatever is not plainly well formed is left alone or refused.

pub(crate) mod config;
pub(crate) mod index;
