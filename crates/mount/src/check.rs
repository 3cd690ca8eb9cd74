//! The faults that compiling a plan would meet, found without pinning anything.

use bailiwick_manifest::{DeliverableSpec, Diagnostic, Origin};
use bailiwick_resolve::Bound;
use serde_json::{Value, json};

use crate::harvest::check_schema;
use crate::plan::render;

/// The seeds of a [rehearsed](bailiwick_resolve::Composition::rehearse) composition that cannot be rendered.
pub fn check_seeds(bound: &Bound) -> Vec<Diagnostic> {
    // Only a caller knows the keys of an object, or what a list of anything holds.
    let is_open = |input: &Value| {
        input.is_object() || input.as_array().is_some_and(|items| !items.iter().any(Value::is_string))
    };
    if bound.inputs.values().any(is_open) {
        return Vec::new();
    }
    let faults = bound.seeds.iter().filter_map(|seed| {
        let path = format!("{}/{}", seed.slot, seed.path);
        let error = render(&seed.name, &seed.template, &json!(seed.vars), &path).err()?;
        Some(seed.origin.error("template", error.to_string(), "correct the template, or the seed's `vars`"))
    });
    faults.collect()
}

/// The fault in the `contentSchema` of the deliverable spec at `origin`, if it has one.
pub fn check_deliverable(spec: &DeliverableSpec, origin: &Origin) -> Option<Diagnostic> {
    let fix = "write JSON Schema 2020-12 that refers to no other file";
    check_schema(spec).err().map(|error| origin.error("invalid-value", error.to_string(), fix))
}
