//! A Handlebars template, which is checked here and rendered elsewhere.

use crate::diagnostic::{Problem, Report};
use crate::reader::Reader;

/// Checks the syntax of a template. `file` names it in diagnostics.
pub fn check_template(file: &str, text: &str) -> Report<()> {
    Reader::run(file, text, |reader| {
        let Some(((line, column), problem)) = syntax_fault(reader.start.text()) else { return Some(()) };
        reader.error(reader.start.offset_of(line, column), problem);
        None
    })
}

/// What is wrong with a template, and its line and column there.
pub(crate) fn syntax_fault(text: &str) -> Option<((usize, usize), Problem)> {
    let error = handlebars::Template::compile(text).err()?;
    let message = format!("this is not valid Handlebars: {}", error.reason());
    let fix = "close each `{{` and each block, or write `\\{{` for literal braces";
    Some((error.pos().unwrap_or_default(), Problem::new("syntax", message, fix)))
}
