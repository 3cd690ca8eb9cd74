//! What the line-based bodies of flows, evals and tools share.

use std::time::Duration;

use crate::diagnostic::Problem;

/// Each line from offset `from` on, with its own offset.
pub(super) fn with_offsets(text: &str, from: usize) -> impl Iterator<Item = (usize, &str)> {
    text.get(from..).unwrap_or_default().split('\n').scan(from, |at, line| {
        let start = std::mem::replace(at, *at + line.len() + 1);
        Some((start, line))
    })
}

/// A line of a Markdown body.
#[derive(Clone, Copy)]
pub(super) struct Line<'t> {
    /// The offset of `text`.
    pub(super) at: usize,
    /// In columns, a tab being four.
    pub(super) indent: usize,
    /// Without the space around it.
    pub(super) text: &'t str,
    pub(super) whole: &'t str,
    pub(super) place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Prose,
    /// The line that opens or closes a code block.
    Fence,
    Code,
    Comment,
}

pub(super) fn body(text: &str, from: usize) -> impl Iterator<Item = Line<'_>> {
    let (mut fence, mut in_comment) = (None::<&str>, false);
    with_offsets(text, from).map(move |(at, whole)| {
        let text = whole.trim();
        let space = whole.strip_suffix(whole.trim_start()).unwrap_or_default();
        let (mark, info) = text.split_at(text.len() - text.trim_start_matches(['`', '~']).len());
        let place = match fence {
            Some(open) if mark.starts_with(open) && info.is_empty() => {
                fence = None;
                Place::Fence
            }
            Some(_) => Place::Code,
            None if in_comment || text.starts_with("<!--") => {
                in_comment = !text.contains("-->");
                Place::Comment
            }
            None if mark.len() >= 3 && !info.contains('`') => {
                fence = Some(mark);
                Place::Fence
            }
            None => Place::Prose,
        };
        let indent = space.chars().map(|letter| if letter == '\t' { 4 } else { 1 }).sum();
        Line { at: at + space.len(), indent, text, whole, place }
    })
}

/// `key: value` or `key:`, where the key is one word.
pub(super) fn key_and_value(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_once(':')?;
    (crate::names::identifier(key).is_ok() && !value.starts_with("//")).then(|| (key, value.trim()))
}

/// Adds a line to a value that spans several. A lone `|` or `>` before them is YAML habit, not text.
pub(super) fn continue_with(value: &mut String, line: &str) {
    if matches!(value.as_str(), "" | "|" | "|-" | ">" | ">-") {
        value.clear();
    } else {
        value.push('\n');
    }
    value.push_str(line);
}

/// Takes off the quotes around a whole value, and a comment after them. People write these as YAML, and
/// `not-contains: "sorry"` must fail on a reply that has the bare word.
pub(super) fn unquoted(value: String) -> String {
    let inside = |(open, close, escaped): (char, char, &str)| {
        let quoted = value.strip_prefix(open)?;
        let before_comment = || Some(quoted.split_once(&format!("{close} #"))?.0);
        let text = quoted.strip_suffix(close).or_else(before_comment).filter(|text| !text.is_empty())?;
        let is_one_value = !text.replace(escaped, "").contains(close);
        is_one_value.then(|| text.replace(escaped, &close.to_string()))
    };
    let double = || Some(inside(('"', '"', "\\\""))?.replace(r"\\", r"\"));
    let others = [('\'', '\'', "''"), ('`', '`', r"\`"), ('“', '”', r"\”"), ('‘', '’', r"\’")];
    double().or_else(|| others.into_iter().find_map(inside)).unwrap_or(value)
}

/// `90s`, `2h`, or bare seconds.
pub(super) fn duration(text: &str) -> Result<Duration, Problem> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // humantime reads `M` as months.
    seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok()).ok_or_else(|| {
        Problem::invalid(
            format!("`{text}` is not a duration"),
            "write seconds, or a time such as `90s`, `15m` or `2h`",
        )
    })
}

pub(super) fn serialize_duration<S: serde::Serializer>(
    duration: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(
        &duration.map(|time| humantime::format_duration(time).to_string()),
        serializer,
    )
}
