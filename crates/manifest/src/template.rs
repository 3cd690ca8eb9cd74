//! A Handlebars template, which is checked here and rendered elsewhere.

use crate::diagnostic::{Problem, Report};
use crate::reader::Reader;

/// Checks the syntax of a template. `file` names it in diagnostics.
pub fn check_template(file: &str, text: &str) -> Report<()> {
    Reader::run(file, text, |reader| {
        let Err(error) = handlebars::Template::compile(reader.start.text()) else { return Some(()) };
        let (line, column) = error.pos().unwrap_or_default();
        let message = format!("this is not valid Handlebars: {}", error.reason());
        let fix = "close each `{{` and each block, or write `\\{{` for literal braces";
        reader.error(reader.start.offset_of(line, column), Problem::new("syntax", message, fix));
        None
    })
}
