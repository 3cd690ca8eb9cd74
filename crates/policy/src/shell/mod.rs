//! Shell lines: [`parse`] reads one into [`syntax`], and [`judge`] finds all that it could run, read or write.
//!
//! The reader is our own because a verdict needs three things that general parsers do not give: time that is
//! linear in the line, every place where bash would run a command (heredocs, `${...}`, arithmetic, nested
//! backticks), and a refusal wherever shells disagree or bash is surprising.

mod judge;
mod parse;
mod syntax;

pub(crate) use judge::{Judge, is_harmless_option};

/// How deeply commands, substitutions and wrappers may nest.
const MAX_DEPTH: usize = 32;

const TOO_DEEP: &str = "it nests more than 32 levels deep";

/// Which shell reads the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Bash,
    /// `sh` and others, which may read bash's own constructs as something else: to dash, `((curl x))` is a command.
    Other,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether `text` is the name of a variable.
fn is_name(text: &str) -> bool {
    text.bytes().all(is_name_byte) && text.starts_with(|first: char| !first.is_ascii_digit())
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
