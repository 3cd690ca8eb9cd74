//! The faults that compiling a plan would meet, found without pinning anything.

use std::path::Path;

use bailiwick_manifest::{DeliverableSpec, Diagnostic, Located, Origin, STAND_IN};
use bailiwick_resolve::{Bound, Seed};
use serde_json::{Value, json};

use crate::error::Error;
use crate::harvest::check_schema;
use crate::plan::{rehearse, render};

/// The seeds of a [rehearsed](bailiwick_resolve::Composition::rehearse) composition that cannot be rendered, and
/// the first seed or persistence path that has no place in the image.
pub fn check_seeds(bound: &Bound) -> Vec<Diagnostic> {
    unrendered(bound).into_iter().chain(misplaced(bound)).collect()
}

fn misplaced(bound: &Bound) -> Option<Diagnostic> {
    if bound.seeds.is_empty() && bound.persistence.is_empty() {
        return None;
    }
    let error = rehearse(bound).err().filter(|error| !error.to_string().contains(STAND_IN))?;
    let (code, path) = match &error {
        Error::Collision { path } => ("duplicate-entry", path),
        Error::BadPath { path, .. } => ("unsafe-path", path),
        Error::PersistenceInReadOnly { path, .. } => ("read-only-slot", path),
        _ => return None,
    };
    let in_the_way = |seed: &&Located<Seed>| Path::new(path).starts_with(path_of(seed));
    let origin = match bound.seeds.iter().rfind(in_the_way) {
        Some(seed) => seed.origin.clone(),
        None => Origin::start(&bound.lineage.first()?.file, ""),
    };
    Some(origin.error(code, error.to_string(), "choose another path"))
}

fn path_of(seed: &Seed) -> String {
    format!("{}/{}", seed.slot, seed.path)
}

fn unrendered(bound: &Bound) -> Vec<Diagnostic> {
    // Only a caller knows the keys of an object, or what a list of anything holds.
    let is_open = |input: &Value| {
        input.is_object() || input.as_array().is_some_and(|items| !items.iter().any(Value::is_string))
    };
    if bound.inputs.values().any(is_open) {
        return Vec::new();
    }
    let faults = bound.seeds.iter().filter_map(|seed| {
        let error = render(&seed.name, &seed.template, &json!(seed.vars), &path_of(seed)).err()?;
        Some(seed.origin.error("template", error.to_string(), "correct the template, or the seed's `vars`"))
    });
    faults.collect()
}

/// The fault in the `contentSchema` of the deliverable spec at `origin`, if it has one.
pub fn check_deliverable(spec: &DeliverableSpec, origin: &Origin) -> Option<Diagnostic> {
    let fix = "write JSON Schema 2020-12 that refers to no other file";
    check_schema(spec).err().map(|error| origin.error("invalid-value", error.to_string(), fix))
}
