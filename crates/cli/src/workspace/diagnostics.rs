//! Shows faults with the line that each is on.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use bailiwick_manifest::{Diagnostic, MAX_FILE_SIZE};
use camino::Utf8Path;

use crate::context::{Context, note};

/// A path from the start folder, if it is no further off than the account's files are from a workspace.
pub(super) fn shorten(context: &Context, file: &str) -> String {
    let nearby = context.directory.ancestors().take(3).filter(|folder| folder.parent().is_some()).enumerate();
    let from =
        |(up, folder)| Some("../".repeat(up) + Utf8Path::new(file).strip_prefix(folder).ok()?.as_str());
    let short = nearby.chain([(0, context.start.as_path())]).find_map(from);
    short.filter(|short| !short.is_empty()).unwrap_or_else(|| file.to_owned())
}

/// Writes each diagnostic to stderr.
pub(crate) fn report(context: &Context, diagnostics: &[Diagnostic]) {
    for of_one_file in diagnostics.chunk_by(|one, next| one.file == next.file) {
        let text = of_one_file.first().and_then(|first| source(&first.file)).unwrap_or_default();
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().collect();
        for diagnostic in of_one_file {
            note(render(
                &shorten(context, &diagnostic.file),
                diagnostic.line.checked_sub(1).and_then(|index| lines.get(index).copied()),
                diagnostic,
            ));
        }
    }
}

fn source(file: &str) -> Option<String> {
    std::fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_SIZE as u64)?;
    std::fs::read_to_string(file).ok()
}

fn render(file: &str, source: Option<&str>, diagnostic: &Diagnostic) -> String {
    let Diagnostic { line, column, code, message, fix, .. } = diagnostic;
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(message).id(*code);
    let group = match source
        .and_then(|source| Some((source, source.char_indices().nth(column.checked_sub(1)?)?.0)))
    {
        Some((source, start)) => {
            let word = source
                .get(start..)
                .and_then(|rest| rest.split([' ', ':', ',', ']', '"']).next())
                .unwrap_or_default();
            let mark = AnnotationKind::Primary.span(start..start + word.len());
            title.element(Snippet::source(source).path(file).line_start(*line).annotation(mark))
        }
        None => title.element(Origin::path(file).line(*line).char_column(*column)),
    };
    Renderer::styled().render(&[group.element(Level::HELP.with_name("fix").message(fix))]) + "\n"
}
