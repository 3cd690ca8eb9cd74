//! Answers in JSON. They are asked for in words, since servers' own JSON modes seldom go with tools.

use jsonschema::Validator;
use serde_json::Value;

use super::Error;

const MOST_CORRECTIONS: u32 = 2;
const MOST_FAULTS: usize = 5;

pub(crate) struct Output {
    validator: Validator,
    /// What is added to the prompt.
    pub(super) instruction: String,
    corrections: u32,
}

/// What came of an answer.
pub(super) enum Verdict {
    Fits(Value),
    /// What to tell the model.
    Correct(String),
}

impl Output {
    pub(crate) fn new(schema: &Value) -> Result<Self, Error> {
        let validator =
            jsonschema::validator_for(schema).map_err(|error| Error::Schema(error.to_string()))?;
        let mut instruction = "\n\nGive your final answer as one JSON value and nothing else.".to_owned();
        if schema.as_object().is_some_and(|keywords| !keywords.is_empty()) {
            instruction += &format!(" It must fit this JSON Schema:\n{schema}");
        }
        Ok(Self { validator, instruction, corrections: 0 })
    }

    pub(super) fn judge(&mut self, answer: &str, has_turns_left: bool) -> Result<Verdict, Error> {
        match self.read(answer) {
            Ok(value) => Ok(Verdict::Fits(value)),
            Err(fault) if self.corrections == MOST_CORRECTIONS || !has_turns_left => {
                Err(Error::Output(fault))
            }
            Err(fault) => {
                self.corrections += 1;
                Ok(Verdict::Correct(format!(
                    "That answer cannot be used: {fault}. Reply with the JSON alone."
                )))
            }
        }
    }

    /// The part of an answer that is meant as its JSON.
    pub(crate) fn json_in(answer: &str) -> &str {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(answer).is_ok();
        fenced(answer).filter(|_| !is_json).unwrap_or(answer).trim()
    }

    pub(crate) fn read(&self, answer: &str) -> Result<Value, String> {
        let value = serde_json::from_str(Self::json_in(answer))
            .map_err(|error| format!("it is not JSON ({error})"))?;
        let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str() {
            "" => error.masked().to_string(),
            place => format!("at `{place}`, {}", error.masked()),
        };
        let faults: Vec<_> = self.validator.iter_errors(&value).take(MOST_FAULTS).map(describe).collect();
        if faults.is_empty() { Ok(value) } else { Err(faults.join("; ")) }
    }
}

/// What stands between the first fence and the last.
fn fenced(answer: &str) -> Option<&str> {
    let (inside, _) = answer.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside))
}
