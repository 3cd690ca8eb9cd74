//! Markdown prompts, which are Handlebars templates.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use bailiwick_capsule::BoxError;
use handlebars::{
    Context, Handlebars, Helper, HelperDef, RenderContext, RenderError, RenderErrorReason, ScopedJson,
    handlebars_helper,
};
use parking_lot::Mutex;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

/// Handlebars recurses for each block, subexpression and partial.
const DEEPEST: usize = 32;

/// The start of a tag, and the word that follows.
static TAG: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r#"\\\{\{|\{\{~?[ \t\n]*(#>|#\*|[#/>^])?[ \t\n]*["']?([^ \t\n"'~}]*)([^}]*)"#)
});

/// `list.length` in a tag, which JavaScript's Handlebars has and this one lacks.
static LENGTH: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(\{\{~?[ ]*)?([@\w./]+)\.length\b"));

handlebars_helper!(json: |value: Json| serde_json::to_string_pretty(value).unwrap_or_default());
handlebars_helper!(length_of: |value: Json| match value {
    Value::Array(items) => items.len().into(),
    Value::String(text) => text.chars().count().into(),
    other => other.get("length").cloned().unwrap_or_default(),
});

/// A prompt and its partials.
pub(super) struct Template {
    name: String,
    registry: Handlebars<'static>,
}

impl Template {
    /// `read` gives the text of a prompt by its name, for this one and for those that it includes.
    pub(super) fn read(
        name: &str,
        read: &dyn Fn(&str) -> Result<String, BoxError>,
    ) -> Result<Self, BoxError> {
        let mut registry = Handlebars::new();
        registry.register_escape_fn(handlebars::no_escape);
        registry.register_helper("json", Box::new(json));
        registry.register_helper("$length", Box::new(length_of));
        register(&mut registry, name, &mut Vec::new(), read)?;
        Ok(Self { name: name.to_owned(), registry })
    }

    /// Also gives the names that had no value.
    pub(super) fn render(
        mut self,
        props: &Map<String, Value>,
    ) -> Result<(String, BTreeSet<String>), BoxError> {
        let missing = Arc::new(Mutex::new(BTreeSet::new()));
        self.registry.register_helper("helperMissing", Box::new(Missing(missing.clone())));
        let text = self.registry.render(&self.name, props)?.trim_end().to_owned();
        Ok((text, std::mem::take(&mut *missing.lock())))
    }
}

/// Is called for a name that is neither a value nor a helper.
struct Missing(Arc<Mutex<BTreeSet<String>>>);

impl HelperDef for Missing {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        tag: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        if !tag.params().is_empty() || !tag.hash().is_empty() {
            let fault = format!("there is no helper `{}`; write `\\{{{{` for literal braces", tag.name());
            return Err(RenderErrorReason::Other(fault).into());
        }
        self.0.lock().insert(tag.name().to_owned());
        Ok(ScopedJson::Derived(Value::Null))
    }
}

fn with_lengths(text: &str) -> Result<String, BoxError> {
    if !text.contains(".length") {
        return Ok(text.to_owned());
    }
    let (tag, length) = (TAG.as_ref().map_err(Clone::clone)?, LENGTH.as_ref().map_err(Clone::clone)?);
    let call = |found: &Captures<'_>| {
        let list = found.get(2).map_or("", |list| list.as_str());
        found
            .get(1)
            .map_or_else(|| format!("($length {list})"), |start| format!("{}$length {list}", start.as_str()))
    };
    Ok(tag
        .replace_all(text, |found: &Captures<'_>| {
            length.replace_all(found.get_match().as_str(), call).into_owned()
        })
        .into_owned())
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
    Ok(registry.register_template_string(name, with_lengths(&text)?)?)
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
