//! The tree that a YAML text becomes.

use serde_json::{Number, Value as Json};

use crate::diagnostic::Problem;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// The offset of the value, or of the nearest thing before it whose offset is known.
    pub(crate) at: usize,
    pub(crate) value: Value,
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    /// The text as typed, which is what a reader that wants text gets, and what YAML takes it for.
    Scalar(String, Meaning),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Meaning {
    Text,
    Null,
    Bool(bool),
    Number(Number),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    /// The offset of the key.
    pub(crate) at: usize,
    pub(crate) node: Node,
}

impl Node {
    pub(crate) fn text(at: usize, text: impl Into<String>) -> Self {
        Self { at, value: Value::Scalar(text.into(), Meaning::Text) }
    }

    pub(crate) fn from_json(at: usize, json: &Json) -> Self {
        let entry =
            |(key, json): (&String, _)| Entry { key: key.clone(), at, node: Self::from_json(at, json) };
        let value = match json {
            Json::Null => Value::Scalar(String::new(), Meaning::Null),
            Json::Bool(flag) => Value::Scalar(flag.to_string(), Meaning::Bool(*flag)),
            Json::Number(number) => Value::Scalar(number.to_string(), Meaning::Number(number.clone())),
            Json::String(text) => Value::Scalar(text.clone(), Meaning::Text),
            Json::Array(items) => Value::List(items.iter().map(|item| Self::from_json(at, item)).collect()),
            Json::Object(entries) => Value::Map(entries.iter().map(entry).collect()),
        };
        Self { at, value }
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(text, Meaning::Text) => text.as_str().into(),
            Value::Scalar(_, Meaning::Null) => Json::Null,
            Value::Scalar(_, Meaning::Bool(flag)) => (*flag).into(),
            Value::Scalar(_, Meaning::Number(number)) => number.clone().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|entry| (&entry.key, entry.node.to_json())).collect(),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(_, Meaning::Null))
    }

    /// Any scalar that is not empty, as typed.
    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self.value {
            Value::Scalar(_, Meaning::Bool(flag)) => Some(flag),
            _ => None,
        }
    }

    pub(crate) fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn as_map(&self) -> Option<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The items of a list, or else this one value.
    pub(crate) fn one_or_many(&self) -> &[Node] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    /// The value of a key, unless it is empty.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.as_map()?.iter().find(|entry| entry.key == key)?;
        Some(&entry.node).filter(|node| !node.is_null())
    }

    /// The offset of a key's value, or else of this node.
    pub(crate) fn at_key(&self, key: &str) -> usize {
        self.get(key).unwrap_or(self).at
    }

    /// Calls `visit` with the offset and text of every string in the tree, keys aside.
    pub(crate) fn each_text<'a>(&'a self, visit: &mut impl FnMut(usize, &'a str)) {
        match &self.value {
            Value::Scalar(text, _) => visit(self.at, text),
            Value::List(items) => items.iter().for_each(|item| item.each_text(visit)),
            Value::Map(entries) => entries.iter().for_each(|entry| entry.node.each_text(visit)),
        }
    }

    /// The problem of finding this node where `wanted` belongs.
    pub(crate) fn mismatch(&self, wanted: &str) -> Problem {
        let found = match &self.value {
            Value::Scalar(_, Meaning::Null) => "nothing".to_owned(),
            Value::Scalar(text, _) => format!("`{}`", text.chars().take(80).collect::<String>()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        let fix = match wanted {
            "text" if self.as_map().is_some() => "put the text in quotes if it holds `: `".to_owned(),
            _ => format!("write {wanted} here"),
        };
        Problem::new("wrong-type", format!("expected {wanted}, found {found}"), fix)
    }
}
