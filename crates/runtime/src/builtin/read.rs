//! Reading a file.

use std::io::{self, BufRead};

use bailiwick_capsule::BoxError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::process::{Place, next_record, operand};
use super::{Builtin, PAGE, References};

#[derive(Deserialize)]
struct Input {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

fn parameters() -> (&'static [&'static str], Value) {
    let properties = json!({
        "path": { "type": "string" },
        "offset": { "type": "integer", "minimum": 0, "description": "The first line to read, from 1" },
        "limit": { "type": "integer", "minimum": 1, "description": "How many lines; 2000 by default" },
    });
    (&["path"], properties)
}

pub(super) fn file() -> Builtin {
    let description =
        "Read a text file. Each line comes after its number and a tab, which are not in the file.";
    Builtin::new("read.file", description, parameters(), read)
}

pub(super) fn reference(references: References) -> Builtin {
    let description = "Read one of the files that are listed to you, or a file in a listed skill's folder.";
    Builtin::new("read.reference", description, parameters(), move |place, input: Input| {
        if !references.covers(place.sandbox, &place.sandbox.outside(&input.path)) {
            return Err(format!("`{}` is not among the files that are listed to you", input.path).into());
        }
        read(place, input)
    })
}

fn read(place: &Place<'_>, Input { path, offset, limit }: Input) -> Result<String, BoxError> {
    let (first, limit) = (offset.unwrap_or(1).max(1), limit.unwrap_or(2000));
    place.explained(&path, place.run("cat", &[&operand(&path)], &[], |file| page(file, first, limit))?)
}

fn page(file: &mut dyn BufRead, first: usize, limit: usize) -> io::Result<String> {
    match file.fill_buf()? {
        [] => return Ok("(the file is empty)".to_owned()),
        start if start.contains(&0) => return Err(io::Error::other("the file is not UTF-8 text")),
        [0xEF, 0xBB, 0xBF, ..] => file.consume(3),
        _ => {}
    }
    let (mut text, mut number) = (String::new(), 1);
    while number < first && file.skip_until(b'\n')? > 0 {
        number += 1;
    }
    while let Some((line, is_cut)) = next_record(file, b'\n', PAGE)? {
        if number.saturating_sub(first) >= limit || (!text.is_empty() && text.len() + line.len() > PAGE) {
            return Ok(text + &format!("(there is more: read on with offset {number})"));
        }
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
        text += &format!("{number}\t{line}{}\n", if is_cut { " (the line is cut here)" } else { "" });
        number += 1;
    }
    text.pop().map(|_| text).ok_or_else(|| io::Error::other(format!("the file ends at line {}", number - 1)))
}
