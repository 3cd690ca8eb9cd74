//! From a place in a compiled module back to the place in its source.

use camino::{Utf8Path, Utf8PathBuf};

use super::Code;

/// A line and a column, from 1.
pub(super) type Position = (u32, u32);

/// Where the parts of one module came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Map {
    pub(super) source: Utf8PathBuf,
    /// Positions in the module, in order, each with that in the source.
    pub(super) positions: Vec<(Position, Position)>,
}

impl Code {
    /// A stack trace or a message, with each module of this code in `folder` named as its source, at the source's
    /// line and column.
    pub fn trace(&self, folder: &Utf8Path, text: &str) -> String {
        let start = format!("{folder}/");
        let text = text.replace(&format!("file://{start}"), &start);
        let mut pieces = text.split(&start);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |traced, piece| {
            traced + &self.locate(piece).unwrap_or_else(|| start.clone() + piece)
        })
    }

    /// `text` starts with a module's name, and perhaps a position.
    fn locate(&self, text: &str) -> Option<String> {
        let (name, rest) = text.split_at(
            text.find(|letter: char| !letter.is_alphanumeric() && letter != '.').unwrap_or(text.len()),
        );
        let Map { source, positions } = self.maps.get(name)?;
        let Some((line, rest)) = number(rest) else { return Some(format!("{source}{rest}")) };
        let (column, rest) = number(rest).unwrap_or((u32::MAX, rest));
        // What is before a line's first mapped position belongs to that position.
        let on_line = || positions.iter().filter(|((own, _), _)| *own == line);
        let found = on_line().rfind(|((_, own), _)| *own <= column).or_else(|| on_line().next());
        Some(found.map_or_else(
            || format!("{source}{rest}"),
            |(_, (line, column))| format!("{source}:{line}:{column}{rest}"),
        ))
    }
}

/// The number after a leading colon, and the rest.
fn number(text: &str) -> Option<(u32, &str)> {
    let text = text.strip_prefix(':')?;
    let (digits, rest) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}
