//! From the words of `call` to a tool's input.

use bailiwick_host::tools::Tools;
use serde_json::{Map, Value};

use crate::context::Failure;

pub(super) fn input(tools: &Tools, name: &str, words: &[String]) -> Result<Value, Failure> {
    let listed = tools.capsule().tools();
    // The gate says why there is no such tool.
    let Some(tool) = listed.iter().find(|tool| tool.name() == name) else { return Ok(Value::Null) };
    let Some((parameters, variadic)) = tools.parameters(name) else {
        return match words {
            [] => Ok(Map::new().into()),
            [word] if word.trim_start().starts_with('{') => value(word, false),
            _ => {
                Err(Failure::usage(format!("`{name}` takes one JSON object; `tools --json` shows its keys")))
            }
        };
    };
    if words.len() > parameters.len() && !variadic {
        return Err(Failure::new(format!("too many arguments for `{name}({})`", parameters.join(", "))));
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

/// A word that is not JSON is text, unless it looks like a slip in JSON where text would not do.
fn value(word: &str, takes_text: bool) -> Result<Value, Failure> {
    match serde_json::from_str(word) {
        Err(error) if !takes_text && word.trim_start().starts_with(['{', '[', '"']) => {
            Err(Failure::usage(format!("`{word}` is not valid JSON: {error}")))
        }
        parsed => Ok(parsed.unwrap_or_else(|_| word.into())),
    }
}
