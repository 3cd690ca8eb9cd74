//! Scripts as the agent's tools.

use std::sync::Arc;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Capsule, Context, Tool};
use bailiwick_policy::Decision;
use serde_json::{Value, json};

use super::{Output, Script, execute, list, run};
use crate::Cancel;
use crate::project::scope::Scope;
use crate::project::{Arguments, Error};
use crate::text::abridge;

/// How long a call may take, unless the host says. A script may make requests of its own.
const TIMEOUT: Duration = Duration::from_secs(600);
/// How often a call is checked for having run out of time.
const PULSE: Duration = Duration::from_millis(20);
/// Providers limit how many tools a request may have, so more scripts than this share one.
const MOST_TOOLS: usize = 32;
const SHARED: &str = "scripts.run";
/// Of the list in that tool's description.
const LONGEST_LIST: usize = 16 << 10;

/// Adds the scripts to `tools`, which are under the scope's policy.
pub(in crate::project) fn offer(scope: &Scope, tools: &Capsule) -> Result<Capsule, Error> {
    let scripts = list(&scope.edition)?;
    let is_free = |name: &str| !tools.has(name) && tools.policy().tool(name).decision() != Decision::Deny;
    let mut offered: Vec<_> =
        scripts.iter().map(|script| (script.tool(), script)).filter(|(name, _)| is_free(name)).collect();
    offered.sort_by(|(one, _), (other, _)| one.cmp(other));
    offered.dedup_by(|(one, _), (other, _)| one == other);
    let offered = offered.iter().map(|(_, script)| *script);
    let is_shared = offered.len() > MOST_TOOLS && is_free(SHARED);
    let listed = if is_shared { vec![shared(offered)] } else { offered.map(own).collect() };
    let timeout = scope.edition.common.settings.tools.timeout.unwrap_or(TIMEOUT);
    let listed = listed.into_iter().map(|tool| tool.with_timeout(timeout)).collect();

    let mut models = scope.clone();
    models.is_the_models = true;
    let kit = scope.edition.tools.host_kit(listed, move |_| {
        let (scripts, scope) = (Arc::clone(&scripts), models.clone());
        move |tool: &str, input: Value, call: &Context| {
            let arguments = Arguments::from_json(input.get("args").cloned().unwrap_or_default());
            match scripts.iter().find(|script| !is_shared && script.tool() == tool) {
                Some(script) => perform(&scope, call, |scope| execute(scope, script, &arguments, None)),
                // The script's own name has yet to pass the gate.
                None => {
                    let name = input.get("name").and_then(Value::as_str).unwrap_or_default();
                    perform(&scope, call, |scope| run(scope, name, &arguments, None))
                }
            }
        }
    });
    tools.with_kit(kit).map_err(Error::refused)
}

/// A script that the model may not call must not be reached through one that it may.
pub(super) fn pass_gate(scope: &Scope, script: &Script, arguments: &Arguments) -> Result<(), Error> {
    scope.capsule.permit(&own(script), &json!({ "args": arguments.values() })).map_err(Error::refused)
}

fn args_schema() -> Value {
    json!({ "type": "object", "description": "Its arguments, by name", "additionalProperties": true })
}

fn own(script: &Script) -> Tool {
    let schema =
        json!({ "type": "object", "properties": { "args": args_schema() }, "additionalProperties": false });
    let description =
        format!("Runs the script `{}`, and gives what it prints. {}", script.name, script.description);
    Tool::new(script.tool(), schema).with_description(description.trim_end())
}

fn shared<'a>(scripts: impl Iterator<Item = &'a Script> + Clone) -> Tool {
    let summary = |script: &Script| {
        format!("\n- {}: {}", script.name, script.description.lines().next().unwrap_or_default())
    };
    let mut listed: String = scripts.clone().map(summary).collect();
    if listed.len() > LONGEST_LIST {
        listed = abridge(scripts.flat_map(|script| [" ", &script.name]).collect(), LONGEST_LIST);
    }
    let properties = json!({ "name": { "type": "string" }, "args": args_schema() });
    let schema = json!({ "type": "object", "properties": properties, "required": ["name"], "additionalProperties": false });
    Tool::new(SHARED, schema)
        .with_description(format!("Runs one of these scripts, and gives what it prints:{listed}"))
}

fn perform(
    scope: &Scope,
    call: &Context,
    work: impl FnOnce(&Scope) -> Result<Output, Error>,
) -> Result<Value, BoxError> {
    let (scope, _listening) = scope.deeper(None)?.ended_by(&Cancel::new());
    let Output { text, value, .. } = std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, || {
            while !scope.cancel.wait(PULSE) && call.check().is_ok() {}
            scope.cancel.cancel();
        })?;
        let output = work(&scope);
        scope.cancel.cancel();
        Ok::<_, BoxError>(output?)
    })?;
    Ok(if value.is_null() { text.into() } else { json!({ "text": text, "value": value }) })
}
