//! Markdown prompts, which are Handlebars templates.

use std::sync::LazyLock;

use bailiwick_capsule::BoxError;
use handlebars::{Handlebars, handlebars_helper};
use regex::Regex;
use serde_json::Value;

/// Handlebars recurses for each block, subexpression and partial.
const DEEPEST: usize = 32;

/// The start of a tag, and the word that follows.
static TAG: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r#"\\\{\{|\{\{~?[ \t\n]*(#>|#\*|[#/>^])?[ \t\n]*["']?([^ \t\n"'~}]*)([^}]*)"#)
});

handlebars_helper!(json: |value: Json| serde_json::to_string_pretty(value).unwrap_or_default());

/// `read` gives the text of a prompt by its name, for this one and for those that it includes as partials.
pub(super) fn render(
    name: &str,
    props: &Value,
    read: &dyn Fn(&str) -> Result<String, BoxError>,
) -> Result<String, BoxError> {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    registry.register_helper("json", Box::new(json));
    register(&mut registry, name, &mut Vec::new(), read)?;
    Ok(registry.render(name, props)?.trim_end().to_owned())
}

fn register(
    registry: &mut Handlebars<'_>,
    name: &str,
    including: &mut Vec<String>,
    read: &dyn Fn(&str) -> Result<String, BoxError>,
) -> Result<(), BoxError> {
    if including.iter().any(|outer| outer == name) || including.len() >= DEEPEST / 4 {
        return Err(
            format!("partials include each other without end: {} > {name}", including.join(" > ")).into()
        );
    }
    if registry.has_template(name) {
        return Ok(());
    }
    let text = read(name)?;
    including.push(name.to_owned());
    for partial in partials(&text)? {
        register(registry, partial, including, read)?;
    }
    including.pop();
    Ok(registry.register_template_string(name, text)?)
}

/// The names of the partials that a template includes. It fails for one that might overflow the stack.
fn partials(text: &str) -> Result<Vec<&str>, BoxError> {
    let (mut names, mut depth) = (Vec::new(), 0_usize);
    if !text.contains("{{") {
        return Ok(names);
    }
    for tag in TAG.as_ref().map_err(Clone::clone)?.captures_iter(text) {
        let part = |index| tag.get(index).map_or("", |found| found.as_str());
        match (part(1), part(2)) {
            ("#*" | "#>", _) => {
                return Err("inline and block partials are not supported; use `{{> name}}`".into());
            }
            (">", name) => names.push(name),
            ("#" | "^", word) if !word.is_empty() => depth += 1,
            ("/", _) => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth.max(part(0).matches(['(', '[', '{']).count()) > DEEPEST {
            return Err(format!("it nests more than {DEEPEST} deep").into());
        }
    }
    Ok(names)
}
