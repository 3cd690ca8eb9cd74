//! The built-in tools: the groups `read`, `write`, `code` and `web`.
//!
//! The host reads and writes no file for them. Each call runs a system program in the tools' sandbox, narrowed as the call is,
//! so the kernel holds it to the policy, whatever links or races are on disk.

mod code;
mod process;
mod read;
mod references;
mod search;
mod web;
mod write;

use std::sync::Arc;

use bailiwick_capsule::{BoxError, Capsule, Context, Tool};
use bailiwick_host::tools::{Error, Tools};
pub use bailiwick_manifest::Group;
use bailiwick_policy::{Coverage, Grant, Otherwise, Policy};
use bailiwick_sandbox::Sandbox;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::process::Place;
pub(crate) use self::references::References;

/// The most text that one call gives.
const PAGE: usize = 48 << 10;

type Run = dyn Fn(&Place<'_>, Value) -> Result<String, BoxError> + Send + Sync;

/// One tool.
struct Builtin {
    tool: Tool,
    run: Box<Run>,
}

impl Builtin {
    fn new<I: DeserializeOwned>(
        name: &str,
        description: &str,
        (required, properties): (&[&str], Value),
        run: impl Fn(&Place<'_>, I) -> Result<String, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let run =
            move |place: &Place<'_>, input| run(place, serde_json::from_value(with_whole_numbers(input))?);
        Self { tool: Tool::new(name, schema).with_description(description), run: Box::new(run) }
    }
}

/// The tools' capsule with these groups added. A tool of the workspace's own keeps its name, and the policy's
/// `tools` rules apply to all.
pub fn with_groups(tools: &Tools, groups: &[Group]) -> Result<Capsule, Error> {
    add(tools, groups, None)
}

/// For a project: its tools' capsule with each group that its policy leaves a use for, and the list of its skills
/// and knowledge for the end of the system prompt, which may be empty.
pub fn equip(tools: &Tools) -> Result<(Capsule, String), Error> {
    let references = References::of_project(tools)?;
    Ok((with_groups(tools, &useful_groups(tools.sandbox().policy()))?, references.to_string()))
}

/// As [`with_groups`]. An agent without `read` can still read what is listed to it.
pub(crate) fn for_agent(tools: &Tools, groups: &[Group], references: References) -> Result<Capsule, Error> {
    let reads_files =
        groups.contains(&Group::Read) && tools.capsule().policy().tool("read.file").is_allowed();
    let needs_reader = !reads_files && !references.is_empty();
    add(tools, groups, needs_reader.then(|| read::reference(references)))
}

/// JSON Schema counts `1.0` as an integer, and serde does not.
fn with_whole_numbers(mut input: Value) -> Value {
    for value in input.as_object_mut().into_iter().flat_map(|object| object.values_mut()) {
        if let Some(number) = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0) {
            *value = (number as i64).into();
        }
    }
    input
}

fn of_group(group: Group) -> Vec<Builtin> {
    match group {
        Group::Read => vec![read::file(), search::list(), search::search()],
        Group::Write => write::tools(),
        Group::Code => vec![code::run()],
        Group::Web => vec![web::fetch()],
        Group::Hosted => Vec::new(),
    }
}

fn useful_groups(policy: &Policy) -> Vec<Group> {
    let regions = policy.regions();
    let commands = policy.layers().next().and_then(|base| base.document.proc.as_ref());
    let may_run = commands.is_some_and(|block| {
        block.allow.as_ref().is_some_and(|grant| *grant != Grant::from_iter([""; 0]))
            || !block.escalate.0.is_empty()
            || block.otherwise == Some(Otherwise::Escalate)
    });
    let uses = [
        (Group::Read, regions.iter().any(|region| region.read != Coverage::Denied)),
        (Group::Write, regions.iter().any(|region| region.write != Coverage::Denied)),
        (Group::Code, may_run),
        (Group::Web, policy.grants_network()),
    ];
    uses.into_iter().filter_map(|(group, is_useful)| is_useful.then_some(group)).collect()
}

fn add(tools: &Tools, groups: &[Group], extra: Option<Builtin>) -> Result<Capsule, Error> {
    let given = [Group::Read, Group::Write, Group::Code, Group::Web]
        .into_iter()
        .filter(|group| groups.contains(group));
    let is_free = |builtin: &Builtin| !tools.capsule().has(builtin.tool.name());
    let builtins: Arc<[_]> = given.flat_map(of_group).chain(extra).filter(is_free).collect();
    let listed = builtins.iter().map(|builtin| builtin.tool.clone()).collect();
    let kit = tools.host_kit(listed, move |sandbox: Sandbox| {
        let builtins = builtins.clone();
        move |name: &str, input: Value, call: &Context| {
            let builtin =
                builtins.iter().find(|builtin| builtin.tool.name() == name).ok_or("no such tool")?;
            (builtin.run)(&Place::new(&sandbox, call), input).map(Value::from)
        }
    });
    Ok(tools.capsule().with_kit(kit)?)
}
