//! Rules that are written in some other tool's syntax.

use crate::RuleKey;

/// Why the rule matches nothing, and the fix.
pub(super) fn misspelling(key: RuleKey, text: &str) -> Option<(&'static str, &'static str)> {
    let first = text.split_whitespace().next().unwrap_or_default();
    // A script may be named `test:unit`, but no program, option or subcommand of these is.
    let is_colon_form = key.list == "allow"
        && text.ends_with(":*")
        && text.rsplit_once(' ').is_none_or(|(before, last)| {
            last.starts_with('-') || matches!(before, "git" | "npm" | "cargo" | "docker" | "go" | "gh")
        });
    let mut words = text.split_whitespace().filter(|_| !text.contains(['\'', '"']));
    let is_phrase =
        first != text && first.starts_with('*') && !first.contains(|letter: char| letter.is_lowercase());
    let spans_words =
        words.clone().any(|word| word.contains("*--")) || (is_phrase && first.contains(char::is_uppercase));
    let has_choice = words.any(|word| word.contains('{') && word.contains(',') && word.contains('}'));
    Some(match key.block {
        "proc" if first.contains('=') && first != text => {
            ("assignments are judged apart from their command", "leave the assignment out")
        }
        "proc" if is_colon_form => ("its colon is part of a word", "write a space in place of the colon"),
        "proc" if text.contains(", ") && !text.contains(['\'', '"']) => {
            ("its comma is part of a word", "write each rule as an item of a list")
        }
        "proc" if spans_words => (
            "a `*` stays within one word",
            "start with the program, and write each word apart, as in `git push --force*`",
        ),
        "proc" if has_choice => ("only `*` is special in a command", "write a rule for each choice"),
        "fs" if text.contains(", ") => (
            "its comma and space are part of the path",
            "write each rule as an item of a list, or `{a,b}` with no space",
        ),
        "fs" if text.starts_with('$') && text.contains('/') => {
            ("variables are not expanded", "write the path, from the root, `/` or `~/`")
        }
        "fs" if text.starts_with('~') && !text.starts_with("~/") && text.contains('/') => {
            ("only `~/` stands for a home folder", "write the path in full")
        }
        "fs" if text.starts_with('^') || text.ends_with('$') => {
            ("a rule is a glob, not a regular expression", "use `*`, `**`, `?` and `{a,b}`")
        }
        _ => return None,
    })
}
