//! The shapes that names and paths must have.

use crate::diagnostic::Problem;

const MAX_SLUG: usize = 64;

pub(crate) fn is_slug(text: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    text.len() <= MAX_SLUG && text.split('-').all(is_word)
}

pub(crate) fn slug(text: &str) -> Result<(), Problem> {
    let fix = "use 1 to 64 lower-case letters, digits and single hyphens, as in `code-review`";
    require(is_slug(text), text, "is not a kebab-case name", fix)
}

pub(crate) fn variable(text: &str) -> Result<(), Problem> {
    let is_upper_snake = text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    require(
        is_upper_snake,
        text,
        "is not an UPPER_SNAKE name",
        "use capitals, digits and `_`, as in `API_URL`",
    )
}

pub(crate) fn variable_value(text: &str) -> Result<(), Problem> {
    if text.contains('\0') {
        Err(Problem::invalid("a variable cannot hold NUL", "remove it"))
    } else {
        Ok(())
    }
}

/// A name that an expression can hold.
pub(crate) fn identifier(text: &str) -> Result<(), Problem> {
    let is_plain =
        !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    require(is_plain, text, "is not a plain name", "use only letters, digits, `_` and `-`")
}

/// The name of one file or folder.
pub(crate) fn segment(text: &str) -> Result<(), Problem> {
    require(
        is_segment(text),
        text,
        "cannot be a folder's name",
        "use a name with no `/`, other than `.` and `..`",
    )
}

fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.len() <= 255
        && !text.contains(|letter: char| letter.is_control() || letter == '/' || letter == '\\')
}

/// A path that stays beneath the folder that it starts from, without its `.` and empty segments.
pub(crate) fn relative_path(text: &str) -> Result<String, Problem> {
    let segments: Vec<_> = text.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if text.starts_with('/') || segments.is_empty() || !segments.iter().copied().all(is_segment) {
        let message = format!("`{}` is not a path inside its folder", text.escape_debug());
        return Err(Problem::new("unsafe-path", message, "write a relative path with `/` and without `..`"));
    }
    Ok(segments.join("/"))
}

fn require(holds: bool, text: &str, complaint: &str, fix: &str) -> Result<(), Problem> {
    if holds {
        Ok(())
    } else {
        Err(Problem::new("invalid-name", format!("`{}` {complaint}", text.escape_debug()), fix))
    }
}
