//! Lists of names, in each of the ways that people write them.

use schemars::{Schema, SchemaGenerator, json_schema};

use crate::origin::Located;
use crate::reader::Reader;
use crate::yaml::{Node, Value};

/// A list, one name or a comma string. `[[x]]` is the name `x`, and the map entry `x: y` is the text `x: y`.
pub(super) fn names(reader: &mut Reader, node: &Node) -> Vec<Located<String>> {
    let place = |reader: &Reader, at, name: &str| reader.start.at(at).holding(unlinked(name).to_owned());
    match &node.value {
        Value::Scalar(..) => {
            let text = node.as_str().unwrap_or_default();
            let names = text.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty());
            names
                .map(|name| place(reader, node.at + (name.as_ptr().addr() - text.as_ptr().addr()), name))
                .collect()
        }
        Value::List(items) => items.iter().flat_map(|item| names(reader, item)).collect(),
        Value::Map(entries) => entries
            .iter()
            .filter_map(|entry| {
                let value: String = reader.decode(&entry.node)?;
                Some(place(reader, entry.at, &format!("{}: {value}", entry.key)))
            })
            .collect(),
    }
}

/// Exactly one name.
pub(super) fn name(reader: &mut Reader, node: &Node) -> Option<Located<String>> {
    let names = <[_; 1]>::try_from(names(reader, node));
    reader.accept(node.at, names.map(|[name]| name).map_err(|_| node.mismatch("one name")))
}

pub(super) fn unlinked(name: &str) -> &str {
    name.strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")).map_or(name, str::trim)
}

pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "array", "object", "null"], "items": { "type": ["string", "array", "object"] } })
}

/// A value whose text is read by hand, and which YAML may take for a number.
pub(super) fn scalar_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "number", "null"] })
}
