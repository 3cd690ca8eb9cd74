//! TypeScript's operators and utility types, worked out on schemas.

use serde_json::{Map, Value, json};

/// A name, its schema, and whether it is required.
type Property = (String, Value, bool);

pub(super) fn anything() -> Value {
    json!({})
}

fn nothing() -> Value {
    json!({ "not": {} })
}

pub(super) fn describe(mut schema: Value, description: &str) -> Value {
    if let Some(schema) = schema.as_object_mut().filter(|_| !description.is_empty()) {
        schema.insert("description".to_owned(), description.into());
    }
    schema
}

pub(super) fn array(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(super) fn tuple(items: Vec<Value>, required: usize) -> Value {
    match items.len() {
        0 => json!({ "type": "array", "maxItems": 0 }),
        most => json!({ "type": "array", "prefixItems": items, "minItems": required, "maxItems": most }),
    }
}

pub(super) fn object(properties: Vec<Property>, others: Option<Value>) -> Value {
    let required: Vec<_> = properties
        .iter()
        .filter(|(.., is_required)| *is_required)
        .map(|(name, ..)| name.as_str().into())
        .collect();
    let properties: Map<_, _> = properties.into_iter().map(|(name, schema, _)| (name, schema)).collect();
    let required = Some(required).filter(|names| !names.is_empty()).map(Value::Array);
    let keys = [
        ("type", Some("object".into())),
        ("properties", Some(properties.into())),
        ("required", required),
        ("additionalProperties", others),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The properties of a schema that [`object`] made.
fn properties_of(schema: &Value) -> Option<Vec<Property>> {
    let is_required = |name: &str| {
        schema.get("required").and_then(Value::as_array).is_some_and(|names| names.contains(&name.into()))
    };
    let properties = schema.get("properties")?.as_object()?.iter();
    Some(properties.map(|(name, schema)| (name.clone(), schema.clone(), is_required(name))).collect())
}

fn others_of(schema: &Value) -> Option<Value> {
    schema.get("additionalProperties").cloned()
}

fn values_of(schema: &Value) -> Option<&Vec<Value>> {
    schema.get("enum")?.as_array()
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub(super) fn one_of(values: Vec<Value>) -> Value {
    match values.first().map(type_name) {
        None => nothing(),
        Some(name) if values.iter().all(|value| type_name(value) == name) => {
            json!({ "type": name, "enum": values })
        }
        Some(_) => json!({ "enum": values }),
    }
}

/// The type that TypeScript infers from a default value, or one wider.
pub(super) fn widened(value: &Value) -> Value {
    if value.is_null() { anything() } else { json!({ "type": type_name(value) }) }
}

/// `typeof` a constant, which `as const` makes exact.
pub(super) fn of_value(value: &Value, is_exact: bool) -> Value {
    match value {
        Value::Object(map) => object(
            map.iter().map(|(key, item)| (key.clone(), of_value(item, is_exact), true)).collect(),
            None,
        ),
        Value::Array(items) if is_exact => {
            tuple(items.iter().map(|item| of_value(item, true)).collect(), items.len())
        }
        _ if is_exact => one_of(vec![value.clone()]),
        _ => widened(value),
    }
}

fn options_of(schema: Value) -> Vec<Value> {
    schema.get("anyOf").and_then(Value::as_array).cloned().unwrap_or_else(|| vec![schema])
}

pub(super) fn union(schemas: Vec<Value>) -> Value {
    let (mut values, mut options) = (Vec::new(), Vec::new());
    for schema in schemas.into_iter().flat_map(options_of).filter(|schema| *schema != nothing()) {
        match values_of(&schema) {
            Some(more) => values.extend(more.iter().cloned()),
            None if schema == anything() => return schema,
            None => options.push(schema),
        }
    }
    if !values.is_empty() || options.is_empty() {
        options.insert(0, one_of(values));
    }
    if options.len() == 1 { options.remove(0) } else { json!({ "anyOf": options }) }
}

/// Of two properties with one name the later is taken, which accepts no less than both together.
pub(super) fn intersect(mut schemas: Vec<Value>) -> Value {
    let is_partly_unknown = schemas.contains(&anything());
    schemas.retain(|schema| *schema != anything());
    // A branded string is a string: the brand exists only for the type checker.
    let is_scalar = |schema: &&Value| {
        matches!(schema.get("type").and_then(Value::as_str), Some("string" | "number" | "boolean"))
    };
    if let Some(scalar) = schemas.iter().find(is_scalar) {
        return scalar.clone();
    }
    match schemas.iter().map(properties_of).collect::<Option<Vec<_>>>() {
        _ if schemas.is_empty() => anything(),
        Some(parts) => {
            let merged: indexmap::IndexMap<_, _> =
                parts.into_iter().flatten().map(|property| (property.0.clone(), property)).collect();
            // Saying that there may be other keys keeps `keyof` from listing only those that are known.
            let others = is_partly_unknown.then(anything).or_else(|| schemas.iter().find_map(others_of));
            object(merged.into_values().collect(), others)
        }
        None if schemas.len() == 1 => schemas.remove(0),
        None => json!({ "allOf": schemas }),
    }
}

pub(super) fn keys(schema: &Value) -> Value {
    let names = properties_of(schema).filter(|_| others_of(schema).is_none());
    let names = names.filter(|names| names.iter().all(|(name, ..)| name.parse::<f64>().is_err()));
    names.map_or_else(anything, |names| one_of(names.into_iter().map(|(name, ..)| name.into()).collect()))
}

pub(super) fn index(schema: &Value, key: &Value) -> Value {
    if let Some(items) = schema.get("prefixItems").and_then(Value::as_array) {
        return if *key == json!({ "type": "number" }) { union(items.clone()) } else { anything() };
    }
    let property = |name: &Value| schema.get("properties")?.get(name.as_str()?).cloned();
    match values_of(key).and_then(|names| names.iter().map(property).collect()) {
        Some(schemas) => union(schemas),
        None => schema
            .get("items")
            .filter(|_| key.get("type") == Some(&json!("number")))
            .cloned()
            .unwrap_or_else(anything),
    }
}

/// One of TypeScript's own types, given the schemas of its arguments.
pub(super) fn standard(name: &str, arguments: Vec<Value>) -> Value {
    let mut arguments = arguments.into_iter();
    let (first, second) =
        (arguments.next().unwrap_or_else(anything), arguments.next().unwrap_or_else(anything));
    let is_listed = |key: &str| values_of(&second).map(|keys| keys.contains(&key.into()));
    let remade = |change: &dyn Fn(Property) -> Option<Option<Property>>| {
        let properties: Option<Vec<_>> = properties_of(&first)?.into_iter().map(change).collect();
        Some(object(properties?.into_iter().flatten().collect(), others_of(&first).map(|_| anything())))
    };
    let known = match name {
        "Array" | "ReadonlyArray" => Some(array(first)),
        "Awaited" | "NoInfer" | "Promise" | "Readonly" => Some(first),
        "String" | "Lowercase" | "Uppercase" | "URL" => Some(json!({ "type": "string" })),
        "Date" => Some(json!({ "type": "string", "format": "date-time" })),
        "NonNullable" => Some(union(
            options_of(first).into_iter().filter(|own| *own != json!({ "type": "null" })).collect(),
        )),
        "Partial" => remade(&|(key, schema, _)| Some(Some((key, schema, false)))),
        "Required" => remade(&|(key, schema, _)| Some(Some((key, schema, true)))),
        "Pick" | "Omit" => {
            remade(&|property| Some((is_listed(&property.0)? == (name == "Pick")).then_some(property)))
        }
        "Exclude" | "Extract" => values_of(&first).zip(values_of(&second)).map(|(all, listed)| {
            one_of(
                all.iter().filter(|value| listed.contains(value) == (name == "Extract")).cloned().collect(),
            )
        }),
        "Record" => Some(match values_of(&first) {
            Some(keys) => {
                let key = |key: &Value| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                object(keys.iter().map(|own| (key(own), second.clone(), true)).collect(), None)
            }
            // Where the keys are not known, neither is which values they bind.
            None => object(Vec::new(), Some(if first == anything() { first } else { second })),
        }),
        _ => None,
    };
    known.unwrap_or_else(anything)
}
