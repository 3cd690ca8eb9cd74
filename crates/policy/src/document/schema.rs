//! JSON Schema for the forms that are read by hand.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{FsRules, Grant, Rules};

impl JsonSchema for Rules {
    fn schema_name() -> Cow<'static, str> {
        "Rules".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "One rule or a list. A rule that starts with `!` is an exception to its own list.",
            "type": ["string", "array", "null"],
            "items": { "type": "string" },
        })
    }
}

impl JsonSchema for Grant {
    fn schema_name() -> Cow<'static, str> {
        "Grant".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Rules, `true` for everything, or `false` for nothing.",
            "anyOf": [{ "type": "boolean" }, generator.subschema_for::<Rules>()],
        })
    }
}

impl JsonSchema for FsRules {
    fn schema_name() -> Cow<'static, str> {
        "FsRules".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let rules = generator.subschema_for::<Rules>();
        json_schema!({
            "description": "Rules on reading and writing, or `{write: rules}` to leave reading alone.",
            "anyOf": [
                rules,
                { "type": "object", "properties": { "write": rules, "any": rules }, "additionalProperties": false },
            ],
        })
    }
}

pub(super) fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["string", "integer"], "minimum": 1 })
}

/// schemars leaves serde's aliases out.
pub(super) fn add_proc_spellings(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties").and_then(|properties| properties.as_object_mut())
        && let Some(proc) = properties.get("proc").cloned()
    {
        properties.insert("procs".to_owned(), proc.clone());
        properties.insert("process".to_owned(), proc);
    }
}
