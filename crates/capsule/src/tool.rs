//! Tools as the host knows them. A guest is never asked what it offers.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jsonschema::Validator;
use serde::Serialize;
use serde_json::Value;

use crate::{CallError, ErrorKind, Launcher};

const MOST_FAULTS: usize = 5;

/// A tool's name, description and schema. It serialises as MCP lists a tool.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Tool {
    name: String,
    description: String,
    input_schema: Value,
    #[serde(skip)]
    pub(crate) timeout: Option<Duration>,
    #[serde(skip)]
    checks_itself: bool,
    #[serde(skip)]
    validator: OnceLock<Result<Validator, String>>,
}

impl Tool {
    /// A tool with a dotted name, whose input must fit a JSON Schema. A `$ref` may not leave the schema.
    pub fn new(name: impl Into<String>, input_schema: Value) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            input_schema,
            timeout: None,
            checks_itself: false,
            validator: OnceLock::new(),
        }
    }

    /// Tells a model what the tool does.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Gives its calls this long instead of the capsule's default.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// For another program's tool, which checks its own input: a schema that cannot be compiled here then lets
    /// calls through, instead of making the tool unavailable.
    pub fn checking_itself(self) -> Self {
        Self { checks_itself: true, ..self }
    }

    /// The dotted name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its input.
    pub fn input_schema(&self) -> &Value {
        &self.input_schema
    }

    pub(crate) fn check(&self, input: &Value) -> Result<(), CallError> {
        let compile = || jsonschema::validator_for(&self.input_schema).map_err(|error| error.to_string());
        let compiled = self.validator.get_or_init(compile);
        if compiled.is_err() && self.checks_itself {
            return Ok(());
        }
        let validator = compiled.as_ref().map_err(|error| {
            CallError::new(
                ErrorKind::Unavailable,
                format!("the schema of `{}` is not valid: {error}", self.name),
            )
        })?;
        if validator.is_valid(input) {
            return Ok(());
        }
        // The values are left out: they may be huge, or secret.
        let describe =
            |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str().strip_prefix('/') {
                Some(place) => format!("`{place}`: {}", error.masked_with("the value")),
                None => error.masked_with("the input").to_string(),
            };
        let faults: Vec<_> = validator.iter_errors(input).take(MOST_FAULTS).map(describe).collect();
        Err(CallError::new(
            ErrorKind::InvalidInput,
            format!("bad input for `{}`: {}", self.name, faults.join("; ")),
        ))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tool").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Some tools, and the launcher of the guest that runs them.
#[derive(Clone)]
pub struct Kit {
    pub(crate) launcher: Arc<dyn Launcher>,
    pub(crate) tools: Vec<Tool>,
}

impl Kit {
    /// Nothing is started until one of the tools is called.
    pub fn new(launcher: impl Launcher, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { launcher: Arc::new(launcher), tools: tools.into_iter().collect() }
    }

    /// Its tools.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }
}

impl fmt::Debug for Kit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Kit").field("tools", &self.tools).finish_non_exhaustive()
    }
}
