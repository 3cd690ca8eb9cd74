//! From a command line's words to a tool's input.

use serde_json::{Map, Value};

use super::Tools;

/// Why some words are no input for a tool.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BadWords {
    /// The tool of this name has no parameters but one object.
    #[error("`{0}` takes one JSON object; `tools --json` shows its keys")]
    NotAnObject(String),
    /// There are more words than this signature has parameters.
    #[error("too many arguments for `{0}`")]
    TooMany(String),
    /// This word starts as JSON does.
    #[error("`{0}` is not valid JSON: {1}")]
    Json(String, serde_json::Error),
}

impl Tools {
    /// A tool's input, from a word for each argument. A word is JSON, or else text.
    pub fn input(&self, name: &str, words: &[String]) -> Result<Value, BadWords> {
        let listed = self.capsule().tools();
        // The gate says why there is no such tool.
        let Some(tool) = listed.iter().find(|tool| tool.name() == name) else { return Ok(Value::Null) };
        let Some((parameters, variadic)) = self.parameters(name) else {
            return match words {
                [] => Ok(Map::new().into()),
                [word] if word.trim_start().starts_with('{') => value(word, false),
                _ => Err(BadWords::NotAnObject(name.to_owned())),
            };
        };
        if words.len() > parameters.len() && !variadic {
            return Err(BadWords::TooMany(format!("{name}({})", parameters.join(", "))));
        }
        let (mut words, mut input) = (words.iter(), Map::new());
        for (index, parameter) in parameters.iter().enumerate() {
            let argument = if variadic && index + 1 == parameters.len() {
                Some(words.by_ref().map(|word| value(word, false)).collect())
            } else {
                let kind = tool.input_schema().pointer(&format!("/properties/{parameter}/type"));
                words.next().map(|word| value(word, kind.is_some_and(|kind| kind == "string")))
            };
            input.extend(argument.transpose()?.map(|argument| (parameter.clone(), argument)));
        }
        Ok(input.into())
    }
}

/// A word that is not JSON is text, unless it looks like a slip in JSON where text would not do.
fn value(word: &str, takes_text: bool) -> Result<Value, BadWords> {
    match serde_json::from_str(word) {
        Err(error) if !takes_text && word.trim_start().starts_with(['{', '[', '"']) => {
            Err(BadWords::Json(word.to_owned(), error))
        }
        parsed => Ok(parsed.unwrap_or_else(|_| word.into())),
    }
}
