//! The one place that reads YAML.
//!
//! Text is parsed into a tree of [`Node`]s that know their offsets, and typed values are decoded from the tree.
//! Going through a tree is what lets merges, repeated keys, limits and spelling be handled once for all formats.

mod brackets;
mod decode;
mod node;
mod parse;
mod surrogates;

pub(crate) use decode::decode;
pub(crate) use node::{Entry, Meaning, Node, Value};
pub(crate) use parse::parse;

use crate::diagnostic::Problem;

/// A problem at a byte offset.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) at: usize,
    pub(crate) problem: Problem,
}
