//! `${input.x}`, `${input.x | default: LITERAL}`, `${credential.NAME}` and `$${`.

use crate::diagnostic::Problem;
use crate::names;

/// A piece of a string.
#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'t> {
    Text(&'t str),
    Input(Use<'t>),
    Credential(&'t str),
}

/// One use of an input.
#[derive(Debug, PartialEq)]
pub(crate) struct Use<'t> {
    pub(crate) name: &'t str,
    /// The YAML after `default:`.
    pub(crate) fallback: Option<&'t str>,
}

pub(crate) fn split(mut text: &str) -> Result<Vec<Piece<'_>>, Problem> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = after;
            continue;
        }
        let unclosed = || invalid(format!("`${{{}` is not closed", after.lines().next().unwrap_or_default()));
        let (inside, rest) = after.split_at(closing_brace(after).ok_or_else(unclosed)?);
        pieces.extend([Piece::Text(before), expression(inside)?]);
        text = rest.strip_prefix('}').unwrap_or(rest);
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// The brace that ends an expression, past any in a quoted or map-valued default.
fn closing_brace(text: &str) -> Option<usize> {
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    for (at, letter) in text.char_indices() {
        match (letter, quote) {
            (_, Some(open)) if letter == open && previous != '\\' => quote = None,
            (_, Some(_)) => {}
            ('"' | '\'', None) if !previous.is_alphanumeric() => quote = Some(letter),
            ('{', None) => depth += 1,
            ('}', None) if depth == 0 => return Some(at),
            ('}', None) => depth -= 1,
            _ => {}
        }
        previous = letter;
    }
    None
}

fn expression(inside: &str) -> Result<Piece<'_>, Problem> {
    let unknown = || invalid(format!("`${{{inside}}}` is not an expression"));
    let (subject, filter) =
        inside.split_once('|').map_or((inside, None), |(subject, filter)| (subject, Some(filter)));
    let fallback =
        filter.map(|filter| filter.trim().strip_prefix("default:").ok_or_else(unknown)).transpose()?;
    match subject.trim().split_once('.').filter(|(_, name)| names::identifier(name).is_ok()) {
        Some(("input", name)) => Ok(Piece::Input(Use { name, fallback: fallback.map(str::trim) })),
        Some(("credential", name)) if fallback.is_none() => Ok(Piece::Credential(name)),
        _ => Err(unknown()),
    }
}

fn invalid(message: String) -> Problem {
    let fix = "write `${input.name}` or `${input.name | default: value}`, or `$${` for a literal `${`";
    Problem::new("invalid-expression", message, fix)
}
