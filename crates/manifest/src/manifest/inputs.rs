//! `spec.inputs`: what a caller may pass, and whether a value fits.

use std::collections::BTreeMap;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnostic::Problem;
use crate::reader::Reader;
use crate::yaml::Node;

/// Values for a manifest's inputs, by name.
pub type Inputs = BTreeMap<String, Value>;

/// A value that the caller may pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Input {
    /// The type of the value.
    #[serde(rename = "type")]
    pub kind: InputType,
    /// Whether the caller must give it, when there is no default.
    #[serde(default)]
    pub required: bool,
    /// The value when the caller gives none.
    pub default: Option<Value>,
    /// The only values allowed; for a list, the only items.
    #[serde(rename = "enum")]
    pub choices: Option<Vec<Value>>,
    /// What it is for.
    pub description: Option<String>,
    /// A regular expression that must match somewhere in the text, or in each item of a `string[]`.
    pub pattern: Option<String>,
    /// The fewest characters of text, or items of a list.
    pub min_length: Option<u32>,
    /// The most characters of text, or items of a list.
    pub max_length: Option<u32>,
    /// The least number allowed.
    pub minimum: Option<f64>,
    /// The greatest number allowed.
    pub maximum: Option<f64>,
    /// A number must be greater than this.
    pub exclusive_minimum: Option<f64>,
    /// A number must be less than this.
    pub exclusive_maximum: Option<f64>,
}

/// The type of an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputType {
    /// Text.
    String,
    /// A number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// A list of texts.
    #[serde(rename = "string[]")]
    Strings,
    /// A list of anything.
    Array,
    /// A map.
    Object,
}

impl InputType {
    pub(crate) fn admits(self, value: &Value) -> bool {
        match self {
            Self::String => value.is_string(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::Strings => value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
            Self::Array => value.is_array(),
            Self::Object => value.is_object(),
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Number => "a number",
            Self::Boolean => "a boolean (`true` or `false`)",
            Self::Strings => "a list of strings",
            Self::Array => "a list",
            Self::Object => "an object",
        }
    }

    /// Reads command-line text as this type. Text that cannot be read so stays a string, which binding refuses.
    pub fn parse(self, text: &str) -> Value {
        let json = || serde_json::from_str(text).unwrap_or_else(|_| text.into());
        match self {
            Self::String => text.into(),
            Self::Strings | Self::Array if !text.trim_start().starts_with('[') => {
                text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            _ => json(),
        }
    }

    /// A value written in the manifest, where `1.10` stays as typed if a string is wanted.
    pub(crate) fn value_of(self, node: &Node) -> Value {
        match (self, node.as_str(), node.as_list()) {
            (Self::String | Self::Strings, Some(text), _) => text.into(),
            (Self::Strings, _, Some(items)) => items.iter().map(|item| Self::String.value_of(item)).collect(),
            _ => node.to_json(),
        }
    }
}

impl Input {
    pub(crate) fn read(reader: &mut Reader, node: &Node) -> Option<Self> {
        let mut input: Self = reader.decode(node)?;
        let kind = input.kind;
        input.default = node.get("default").map(|default| kind.value_of(default));
        let choices = node.get("enum").and_then(Node::as_list);
        input.choices = choices.map(|choices| choices.iter().map(|choice| kind.value_of(choice)).collect());
        if matches!(kind, InputType::String | InputType::Number | InputType::Boolean) {
            for choice in
                choices.unwrap_or_default().iter().filter(|choice| !kind.admits(&kind.value_of(choice)))
            {
                reader.error(choice.at, choice.mismatch(kind.describe()));
            }
        }
        if let Some(Err(error)) = input.pattern.as_deref().map(Regex::new) {
            reader.error(node.at_key("pattern"), Problem::unreadable_pattern(&error));
        } else if let Some(Err(reason)) = input.default.as_ref().map(|default| input.check(default)) {
            let fix = "change the default, or what the input allows";
            reader.error(node.at_key("default"), Problem::invalid(format!("the default {reason}"), fix));
        }
        input.check_constraints(reader, node);
        Some(input)
    }

    /// Reports the constraints that its type ignores, and the bounds that nothing fits between.
    fn check_constraints(&self, reader: &mut Reader, node: &Node) {
        use InputType::{Array, Number, String, Strings};
        let suited: [(&[&str], &[InputType]); 2] = [
            (&["pattern", "minLength", "maxLength"], &[String, Strings, Array]),
            (&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], &[Number]),
        ];
        let ignored = suited.into_iter().filter(|(_, kinds)| !kinds.contains(&self.kind));
        for key in ignored.flat_map(|(keys, _)| keys).filter(|key| node.get(key).is_some()) {
            let message = format!("`{key}` has no effect on {}", self.kind.describe());
            reader.warning(
                node.at_key(key),
                Problem::new("no-effect", message, "remove it, or change the type"),
            );
        }
        let (least, most) = (self.minimum, self.maximum);
        let (above, below) = (self.exclusive_minimum, self.exclusive_maximum);
        let mut open = [above.zip(most), above.zip(below), least.zip(below)].into_iter().flatten();
        if self.min_length.zip(self.max_length).is_some_and(|(least, most)| least > most)
            || least.zip(most).is_some_and(|(least, most)| least > most)
            || open.any(|(lower, upper)| lower >= upper)
        {
            reader
                .error(node.at, Problem::invalid("no value fits between these bounds", "swap or widen them"));
        }
    }

    /// Why `value` does not fit, as the rest of a sentence about it.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let must = |holds: bool, what: &dyn Fn() -> String| {
            let shown = || value.to_string().chars().take(80).collect::<String>();
            if holds { Ok(()) } else { Err(format!("must {}, but is {}", what(), shown())) }
        };
        must(self.kind.admits(value), &|| format!("be {}", self.kind.describe()))?;
        must(is_shallow(value, 64), &|| "nest at most 64 levels deep".to_owned())?;
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if let Some(choices) = &self.choices {
            let is_choice = |item| choices.iter().any(|choice| is_same(choice, item));
            must(is_choice(value) || items.iter().all(is_choice), &|| {
                format!("be one of {}", Value::from(choices.clone()))
            })?;
        }
        if let Some(pattern) = &self.pattern {
            let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
            must(items.iter().filter_map(Value::as_str).all(|text| regex.is_match(text)), &|| {
                format!("match `{pattern}`")
            })?;
        }
        let length = value.as_str().map(|text| text.chars().count()).or(value.as_array().map(Vec::len));
        let length = length.map(|length| length as f64);
        type Comparison = fn(&f64, &f64) -> bool;
        let bounds: [(_, _, Comparison, _); 6] = [
            (length, self.min_length.map(f64::from), f64::ge, "have a length of at least"),
            (length, self.max_length.map(f64::from), f64::le, "have a length of at most"),
            (value.as_f64(), self.minimum, f64::ge, "be at least"),
            (value.as_f64(), self.maximum, f64::le, "be at most"),
            (value.as_f64(), self.exclusive_minimum, f64::gt, "be greater than"),
            (value.as_f64(), self.exclusive_maximum, f64::lt, "be less than"),
        ];
        for (measure, bound, holds, what) in bounds {
            if let (Some(measure), Some(bound)) = (measure, bound) {
                must(holds(&measure, &bound), &|| format!("{what} {bound}"))?;
            }
        }
        Ok(())
    }
}

/// Equality in which `1` is `1.0`.
fn is_same(left: &Value, right: &Value) -> bool {
    left == right || (left.is_number() && left.as_f64() == right.as_f64())
}

fn is_shallow(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| is_shallow(item, levels - 1)),
        Value::Object(entries) => levels > 0 && entries.values().all(|item| is_shallow(item, levels - 1)),
        _ => true,
    }
}
