//! A script's arguments, which it sees both by name and as words, however it was started.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use bailiwick_host::tools::text_of;
use serde_json::{Map, Value};

/// What a script finds in `args`, in `process.argv` and on its standard input.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    args: Map<String, Value>,
    argv: Vec<String>,
    pub(super) stdin: Option<Arc<OwnedFd>>,
}

impl Arguments {
    /// From a command line. `--name value` and `--name=value` give text, `--name` alone gives `true`, a repeated
    /// name gives a list, and the other words are the list `_`.
    pub fn from_words(argv: Vec<String>) -> Self {
        let (mut args, mut others) = (Map::new(), Vec::new());
        let mut words = argv.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            match word.strip_prefix("--") {
                Some("") => others.extend(words.by_ref()),
                Some(option) => {
                    let (name, value) = match option.split_once('=') {
                        Some((name, value)) => (name, Some(value)),
                        None => (option, words.next_if(|next| !next.starts_with("--"))),
                    };
                    add(&mut args, name, value.map_or(Value::Bool(true), Value::from));
                }
                None => others.push(word),
            }
        }
        args.extend((!others.is_empty()).then(|| ("_".to_owned(), others.into())));
        Self { args, argv, stdin: None }
    }

    /// From values by name, which keep their types in `args`.
    pub fn from_values(values: Map<String, Value>) -> Self {
        Self::default().with_values(values)
    }

    /// Adds values by name.
    #[must_use]
    pub fn with_values(mut self, values: Map<String, Value>) -> Self {
        let named = values.iter().filter(|(name, _)| *name != "_");
        self.argv.extend(values.get("_").into_iter().flat_map(items).map(text_of));
        for (name, value) in named.flat_map(|(name, value)| items(value).iter().map(move |item| (name, item)))
        {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => self.argv.push(format!("--{name}")),
                Value::String(text) if text.starts_with("--") => self.argv.push(format!("--{name}={text}")),
                _ => self.argv.extend([format!("--{name}"), text_of(value)]),
            }
        }
        self.args.extend(values);
        self
    }

    /// Gives it a standard input, such as a file or a pipe. Without this, that is empty. To a terminal, the
    /// script writes a NUL when it first turns to it.
    #[must_use]
    pub fn with_stdin(self, stdin: impl Into<OwnedFd>) -> Self {
        Self { stdin: Some(Arc::new(stdin.into())), ..self }
    }

    /// What the script finds in `args`.
    pub fn values(&self) -> &Map<String, Value> {
        &self.args
    }

    /// What it finds in `process.argv`, after the runtime and its own file.
    pub fn words(&self) -> &[String] {
        &self.argv
    }

    /// From what JavaScript or a model gave: an object, a list of words or one word.
    pub(super) fn from_json(given: Value) -> Self {
        match given {
            Value::Object(values) => Self::from_values(values),
            Value::Null => Self::default(),
            words => Self::from_words(items(&words).iter().map(text_of).collect()),
        }
    }
}

/// Values by name, from what a person typed. Each is text unless it is JSON. So is a number that would not read back
/// as it was typed, such as `1.10`.
pub fn typed_values(pairs: Vec<(String, String)>) -> Map<String, Value> {
    let value = |text: String| {
        let is_faithful = |value: &Value| value.as_number().is_none_or(|number| number.to_string() == text);
        serde_json::from_str(&text).ok().filter(is_faithful).unwrap_or_else(|| text.into())
    };
    pairs.into_iter().map(|(name, text)| (name, value(text))).collect()
}

fn add(args: &mut Map<String, Value>, name: &str, value: Value) {
    match args.get_mut(name) {
        Some(Value::Array(earlier)) => earlier.push(value),
        Some(earlier) => *earlier = Value::Array(vec![earlier.take(), value]),
        None => drop(args.insert(name.to_owned(), value)),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Arguments;

    #[test]
    fn words_and_values_give_each_other() {
        let words = ["a", "--dry", "--id", "007", "--tag", "x", "--tag=--y"].map(str::to_owned).to_vec();
        let parsed = Arguments::from_words(words);
        assert_eq!(json!(parsed.args), json!({ "_": ["a"], "dry": true, "id": "007", "tag": ["x", "--y"] }));
        assert_eq!(Arguments::from_words(Arguments::from_values(parsed.args.clone()).argv).args, parsed.args);
    }
}
