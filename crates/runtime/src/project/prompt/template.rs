//! Markdown prompts, which are Handlebars templates.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use bailiwick_capsule::BoxError;
use handlebars::template::{self, Parameter, Subexpression, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperDef, Path, RenderContext, RenderError, ScopedJson, handlebars_helper,
};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Map, Value};

/// Handlebars recurses for each block, subexpression and partial.
const DEEPEST: usize = 32;

/// The start of a tag, and the word that follows.
static TAG: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r#"\\\{\{|\{\{~?[ \t\n]*(#>|#\*|[#/>^])?[ \t\n]*["']?([^ \t\n"'~}]*)([^}]*)"#)
});

const SHOW: &str = "$show";
const LENGTH: &str = "$length";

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
        registry.register_helper(LENGTH, Box::new(length_of));
        registry.register_helper("helperMissing", Box::new(no_such_helper));
        register(&mut registry, name, &mut Vec::new(), read)?;
        Ok(Self { name: name.to_owned(), registry })
    }

    /// Also gives the names that had no value.
    pub(super) fn render(
        mut self,
        props: &Map<String, Value>,
    ) -> Result<(String, BTreeSet<String>), BoxError> {
        let missing = Arc::new(Mutex::new(BTreeSet::new()));
        self.registry.register_helper(SHOW, Box::new(Show(missing.clone())));
        let text = self.registry.render(&self.name, props)?.trim_end().to_owned();
        Ok((text, std::mem::take(&mut *missing.lock())))
    }
}

/// Writes a value, and notes the names that have none. Handlebars itself would write an object as `[object]`.
struct Show(Arc<Mutex<BTreeSet<String>>>);

impl HelperDef for Show {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        tag: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let Some(given) = tag.param(0) else { return Ok(ScopedJson::Missing) };
        if given.is_value_missing() {
            self.0.lock().extend(given.relative_path().cloned());
        }
        let is_structure = |value: &Value| value.is_object() || value.is_array();
        Ok(ScopedJson::Derived(match given.value() {
            Value::Array(items) if !items.iter().any(is_structure) => given.value().clone(),
            value if is_structure(value) => format!("{value:#}").into(),
            value => value.clone(),
        }))
    }
}

fn no_such_helper(
    tag: &Helper<'_>,
    _: &Handlebars<'_>,
    _: &Context,
    _: &mut RenderContext<'_, '_>,
    _: &mut dyn handlebars::Output,
) -> handlebars::HelperResult {
    let fault = format!("there is no helper `{}`; write `\\{{{{` for literal braces", tag.name());
    Err(handlebars::RenderErrorReason::Other(fault).into())
}

/// Has [`Show`] write each plain value, and adds `list.length`, which JavaScript's Handlebars has and this one lacks.
fn adapt(element: &mut TemplateElement) {
    let tag = match element {
        TemplateElement::Expression(tag)
        | TemplateElement::HtmlExpression(tag)
        | TemplateElement::HelperBlock(tag) => tag,
        _ => return,
    };
    if !tag.block && tag.params.is_empty() && tag.hash.is_empty() && matches!(tag.name, Parameter::Path(_)) {
        let path = std::mem::replace(&mut tag.name, Parameter::Name(SHOW.to_owned()));
        tag.params.push(path);
    }
    for parameter in tag.params.iter_mut().chain(tag.hash.values_mut()) {
        match parameter {
            Parameter::Subexpression(inner) => adapt(&mut inner.element),
            Parameter::Path(Path::Relative((_, written))) => {
                if let Some(list) = written.strip_suffix(".length").and_then(|list| Path::parse(list).ok()) {
                    let call = Subexpression::new(
                        Parameter::Name(LENGTH.to_owned()),
                        vec![Parameter::Path(list)],
                        HashMap::new(),
                    );
                    *parameter = Parameter::Subexpression(call);
                }
            }
            _ => {}
        }
    }
    tag.template.iter_mut().chain(&mut tag.inverse).flat_map(|inner| &mut inner.elements).for_each(adapt);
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
    let mut compiled = template::Template::compile_with_name(&text, name.to_owned())?;
    compiled.elements.iter_mut().for_each(adapt);
    registry.register_template(name, compiled);
    Ok(())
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
