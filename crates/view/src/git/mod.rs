//! What a view must understand of git for git to work under its rules. All of it may have been written by the
//! sandbox, so whatever is not plainly well formed is left alone or refused.

pub(crate) mod command;
pub(crate) mod config;
pub(crate) mod index;
