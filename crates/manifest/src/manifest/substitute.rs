//! Puts input values in place of expressions. It is one pass, so a value is never scanned in its turn.

use std::borrow::Cow;

use bailiwick_policy::{escape_path, escape_word};
use serde_json::{Map, Value as Json};

use super::OrderedMap;
use super::expression::{self, Piece, Use};
use super::fields::{EnvPart, SeedFile};
use super::inputs::{Input, InputType, Inputs};
use crate::diagnostic::Problem;
use crate::names;
use crate::reader::Reader;
use crate::yaml::{self, Entry, Node, Value};

/// What the text around an expression is, which decides how a value is kept literal in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Context {
    /// A typed field. A list that stands as an item of a list is spliced into it.
    Field,
    /// Free-form data, such as a template's variables.
    Data,
    /// The top of a policy block.
    Policy,
    PathRule,
    CommandRule,
    /// A host, tool or variable rule. These have no way to quote.
    NameRule,
}

impl Context {
    fn inside(self, key: &str) -> Self {
        match (self, key) {
            (Self::Field, "vars" | "defaultModel") => Self::Data,
            (Self::Policy, "fs") => Self::PathRule,
            (Self::Policy, "proc" | "procs" | "process") => Self::CommandRule,
            (Self::Policy, "limits") | (Self::PathRule | Self::CommandRule | Self::NameRule, "otherwise") => {
                Self::Field
            }
            (Self::Policy, _) => Self::NameRule,
            _ => self,
        }
    }

    fn is_rule(self) -> bool {
        !matches!(self, Self::Field | Self::Data)
    }
}

/// The inputs that expressions can see.
pub(crate) struct Scope<'a> {
    pub(crate) declared: &'a OrderedMap<&'a str, &'a Input>,
    pub(crate) values: &'a Inputs,
}

impl Scope<'_> {
    /// A copy of `node` with its expressions replaced, unless one of them has a fault. The value of the key
    /// `kept` is left as it is.
    pub(crate) fn node(
        &self,
        reader: &mut Reader,
        node: &Node,
        context: Context,
        kept: &str,
    ) -> Option<Node> {
        let value = match &node.value {
            Value::Scalar(text, _) if text.contains("${") => {
                return reader
                    .accept(node.at, self.text(text, context))
                    .map(|json| Node::from_json(node.at, &json));
            }
            Value::Scalar(..) => node.value.clone(),
            Value::List(items) => {
                let replaced: Vec<_> =
                    items.iter().map(|item| self.node(reader, item, context, "")).collect();
                let mut all = Vec::with_capacity(items.len());
                for (written, item) in items.iter().zip(replaced) {
                    match item? {
                        Node { value: Value::List(inner), .. }
                            if context != Context::Data && written.as_str().is_some() =>
                        {
                            all.extend(inner);
                        }
                        item => all.push(item),
                    }
                }
                Value::List(all)
            }
            Value::Map(entries) => {
                let replace = |Entry { key, at, node }: &Entry| {
                    let is_kept = !kept.is_empty() && key == kept;
                    let node = if is_kept {
                        node.clone()
                    } else {
                        self.node(reader, node, context.inside(key), "")?
                    };
                    Some(Entry { key: key.clone(), at: *at, node })
                };
                let replaced: Vec<_> = entries.iter().map(replace).collect();
                Value::Map(replaced.into_iter().collect::<Option<_>>()?)
            }
        };
        Some(Node { at: node.at, value })
    }

    pub(crate) fn text(&self, text: &str, context: Context) -> Result<Json, Problem> {
        let pieces = expression::split(text)?;
        if let [Piece::Input(input)] = pieces.as_slice() {
            let value = self.value(input)?;
            return if context.is_rule() {
                whole_rule(input.name, &value, context)
            } else {
                Ok(value.into_owned())
            };
        }
        let mut joined = String::new();
        for piece in &pieces {
            match piece {
                Piece::Text(text) => joined.push_str(text),
                Piece::Input(input) => {
                    let literal = literal(input.name, &as_text(&*self.value(input)?), &joined, context)?;
                    joined.push_str(&literal);
                }
                Piece::Credential(name) => return Err(misplaced_credential(name)),
            }
        }
        Ok(joined.into())
    }

    pub(crate) fn env_value(&self, text: &str) -> Result<Vec<EnvPart>, Problem> {
        let mut parts = Vec::new();
        for piece in expression::split(text)? {
            let text = match piece {
                Piece::Text(text) => text.to_owned(),
                Piece::Input(input) => as_text(&*self.value(&input)?).into_owned(),
                Piece::Credential(name) => {
                    parts.push(EnvPart::Credential(name.to_owned()));
                    continue;
                }
            };
            names::variable_value(&text)?;
            match parts.last_mut() {
                Some(EnvPart::Text(last)) => last.push_str(&text),
                _ => parts.push(EnvPart::Text(text)),
            }
        }
        Ok(parts)
    }

    /// Turns inline content into a Handlebars template whose input values are variables, so that Handlebars
    /// escapes them for the file and never reads them as template text.
    pub(crate) fn inline_template(&self, content: &str, seed: &mut SeedFile) -> Result<(), Problem> {
        let is_template = !seed.vars.is_empty();
        let pieces = expression::split(content)?;
        let mut template = String::new();
        for piece in &pieces {
            match piece {
                Piece::Text(text) if is_template => template.push_str(text),
                Piece::Text(text) => insert(&mut template, &mut seed.vars, text, false),
                Piece::Input(input) => {
                    let value = self.value(input)?;
                    let is_json_value = !value.is_string() && seed.path.ends_with(".json");
                    insert(
                        &mut template,
                        &mut seed.vars,
                        &as_text(&value),
                        pieces.len() > 1 && !is_json_value,
                    );
                }
                Piece::Credential(name) => return Err(misplaced_credential(name)),
            }
        }
        seed.content = Some(template);
        Ok(())
    }

    fn value(&self, Use { name, fallback }: &Use<'_>) -> Result<Cow<'_, Json>, Problem> {
        if let Some(value) = self.values.get(*name) {
            return Ok(Cow::Borrowed(value));
        }
        let Some((fallback, declared)) = fallback.zip(self.declared.get(name)) else {
            let fix = format!("pass it, declare a default, or write `${{input.{name} | default: ...}}`");
            return Err(Problem::new("missing-input", format!("the input `{name}` has no value"), fix));
        };
        fallback_value(name, fallback, declared.kind).map(Cow::Owned)
    }
}

/// The value of the literal after `| default:`.
pub(crate) fn fallback_value(name: &str, literal: &str, kind: InputType) -> Result<Json, Problem> {
    if kind == InputType::String && !literal.starts_with(['"', '\'']) {
        return Ok(literal.into());
    }
    let value = yaml::parse(literal).0.map(|node| kind.value_of(&node));
    value.filter(|value| kind.admits(value)).ok_or_else(|| {
        let message = format!("the default `{literal}` is not of the type of the input `{name}`");
        Problem::new("wrong-type", message, format!("write {}", kind.describe()))
    })
}

/// Adds a variable that holds `text`, and a use of it.
fn insert(template: &mut String, vars: &mut Map<String, Json>, text: &str, is_escaped: bool) {
    let name = format!("__inline{}", vars.len());
    // A `{` or `\` just before the tag would change its meaning. `~` takes the space between them out again.
    let (space, trim) = if template.ends_with(['{', '\\']) { (" ", "~") } else { ("", "") };
    let raw = if is_escaped { "" } else { "&" };
    template.push_str(&format!("{space}{{{{{trim}{raw}{name}}}}}"));
    vars.insert(name, text.into());
}

fn as_text(value: &Json) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

pub(crate) fn misplaced_credential(name: &str) -> Problem {
    let message = format!("the credential `{name}` can be used only in the value of an `env` entry");
    Problem::new("misplaced-credential", message, "pass it in a variable, so that it never reaches the disk")
}

/// An input that stands for one rule, a list of rules or a whole grant.
fn whole_rule(name: &str, value: &Json, context: Context) -> Result<Json, Problem> {
    let rule = |item: &Json| match item {
        Json::String(_) | Json::Number(_) if context != Context::Policy => {
            literal(name, &as_text(item), "", context).map(Json::from)
        }
        _ => Err(Problem::new(
            "wrong-type",
            format!("the input `{name}` cannot be a policy block"),
            "write the block out",
        )),
    };
    match value {
        Json::Bool(_) => Ok(value.clone()),
        Json::Array(items) => items.iter().map(rule).collect(),
        _ => rule(value),
    }
}

/// `text` in a form that means only itself when it follows `before`.
fn literal(name: &str, text: &str, before: &str, context: Context) -> Result<String, Problem> {
    let refuse = |reason: &str| {
        let message =
            format!("the input `{name}` is used in a policy rule, so it cannot be `{}`", text.escape_debug());
        Err(Problem::new("unsafe-input", message, reason))
    };
    let starts_rule = matches!(before, "" | "!");
    match context {
        Context::Field | Context::Data => Ok(text.to_owned()),
        _ if text.is_empty() => refuse("give it a value"),
        Context::PathRule
            if text.split('/').any(|part| part == "..") || text.trim_matches(['.', '/']).is_empty() =>
        {
            refuse("pass a name or a path without `..`")
        }
        Context::PathRule if starts_rule && text.starts_with('/') => refuse("pass a relative path"),
        Context::PathRule => Ok(escape_path(text)),
        Context::CommandRule => {
            let quote = open_quote(before).map(String::from).unwrap_or_default();
            Ok(format!("{quote}{}{quote}", escape_word(text)))
        }
        _ if text.chars().all(|letter| letter.is_alphanumeric() || "-_.:".contains(letter)) => {
            Ok(text.to_owned())
        }
        _ => refuse("pass a plain name, without wildcards"),
    }
}

/// The quote that is open at the end of the start of a command rule.
fn open_quote(start: &str) -> Option<char> {
    let (mut open, mut letters) = (None, start.chars());
    while let Some(letter) = letters.next() {
        match (letter, open) {
            ('\\', None | Some('"')) => drop(letters.next()),
            ('"' | '\'', None) => open = Some(letter),
            _ if Some(letter) == open => open = None,
            _ => {}
        }
    }
    open
}
