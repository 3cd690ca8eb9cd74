//! Handlebars, in strict mode, escaping values for the file that they go into.

use std::io;

use camino::Utf8Path;
use handlebars::template::{Parameter, Template, TemplateElement};
use handlebars::{Handlebars, RenderError, RenderErrorReason, handlebars_helper};
use serde_json::Value;

use crate::error::{Error, Result};

const MAX_OUTPUT: usize = 16 << 20;
const MAX_NESTING: usize = 32;

pub(crate) fn render(name: &str, template: &str, data: &Value, path: &str) -> Result<String> {
    let fail =
        |message: String| Error::Template { path: path.to_owned(), template: format!("`{name}`"), message };
    let template = Template::compile(template.trim_start_matches('\u{feff}')).map_err(|error| {
        fail(format!("{}{}", position(error.pos()), error.reason().to_string().trim_end()))
    })?;
    template
        .elements
        .iter()
        .try_for_each(|element| check_structure(element, 0))
        .map_err(|reason| fail(reason.to_owned()))?;
    let mut engine = engine_for(path);
    engine.register_template("seed", template);
    let mut output = Capped(Vec::new());
    engine.render_to_write("seed", data, &mut output).map_err(|error| fail(describe(&error)))?;
    Ok(String::from_utf8_lossy(&output.0).into_owned())
}

fn engine_for(path: &str) -> Handlebars<'static> {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    match Utf8Path::new(path).extension().map(str::to_ascii_lowercase).as_deref() {
        Some("html" | "htm") => engine.register_escape_fn(handlebars::html_escape),
        Some("json") => engine.register_escape_fn(json_escape),
        _ => engine.register_escape_fn(handlebars::no_escape),
    }
    handlebars_helper!(json: |value: Json| value.to_string());
    engine.register_helper("json", Box::new(json));
    engine
}

/// The inside of a JSON string.
fn json_escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}

/// Rendering recurses, so what could exhaust the stack is refused first.
fn check_structure(element: &TemplateElement, depth: usize) -> Result<(), &'static str> {
    use TemplateElement::{Expression, HelperBlock, HtmlExpression, PartialBlock, PartialExpression};
    match element {
        _ if depth > MAX_NESTING => Err("its blocks and calls nest more than 32 deep"),
        PartialExpression(_) | PartialBlock(_) => Err("partials are not supported"),
        Expression(call) | HtmlExpression(call) | HelperBlock(call) => {
            let arguments =
                call.params.iter().chain(call.hash.values()).filter_map(|argument| match argument {
                    Parameter::Subexpression(inner) => Some(inner.as_element()),
                    _ => None,
                });
            let bodies = call.template.iter().chain(&call.inverse).flat_map(|body| &body.elements);
            arguments.chain(bodies).try_for_each(|inner| check_structure(inner, depth + 1))
        }
        _ => Ok(()),
    }
}

fn describe(error: &RenderError) -> String {
    let position = position(error.line_no.zip(error.column_no));
    match error.reason() {
        RenderErrorReason::MissingVariable(Some(name)) => {
            format!("{position}it uses `{name}`, which is not among its vars")
        }
        reason => format!("{position}{reason}"),
    }
}

fn position(place: Option<(usize, usize)>) -> String {
    place.map(|(line, column)| format!("line {line}, column {column}: ")).unwrap_or_default()
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT {
            return Err(io::Error::other("the result is over 16 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
