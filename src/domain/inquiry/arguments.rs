//! Splits a tool call's arguments into *slots*: values that a person can give or change one by one.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    in_words, label_of,
    property::{Property, distinct_labels},
};
use crate::domain::SHOWN_ARGUMENT;

/// Deeper objects, and longer chains of references, are left whole.
const MAX_DEPTH: usize = 4;
const MAX_SLOTS: usize = 200;

/// One value of the arguments, which may be missing.
pub struct ArgumentSlot {
    pub path: Vec<String>,
    pub property: Property,
    pub value: Option<Value>,
    /// The schema names it.
    pub is_declared: bool,
}

/// Lists the values in the schema's order, each with a label of its own.
pub fn slots(schema: &Value, arguments: &Value) -> Vec<ArgumentSlot> {
    let mut slots = Vec::new();
    collect_slots(schema, &resolved(schema, schema), Some(arguments), &[], &mut slots);
    let label = |ArgumentSlot { path, property, .. }: &ArgumentSlot| {
        let Some((name, parents)) = path.split_last() else { return String::new() };
        parents.iter().map(|it| in_words(it)).chain([label_of(name, &property.schema)]).join(" › ")
    };
    let labels = Vec::from_iter(slots.iter().map(label));
    let labels = distinct_labels(labels.iter().map(String::as_str), 39);
    slots.iter_mut().zip(labels).for_each(|(slot, label)| slot.property.label = label);
    slots
}

fn collect_slots(
    root: &Value,
    schema: &Value,
    object: Option<&Value>,
    path: &[String],
    slots: &mut Vec<ArgumentSlot>,
) {
    let keys = |of: Option<&Value>| -> Vec<String> {
        of.and_then(Value::as_object).into_iter().flat_map(Map::keys).cloned().collect()
    };
    let required = Vec::<String>::deserialize(&schema["required"]).unwrap_or_default();
    let declared = [keys(schema.get("properties")), required.clone()].concat();
    let mut seen = std::collections::HashSet::new();
    for name in [declared.clone(), keys(object)].concat() {
        // A tool that prepares its text for the card may add more arguments that are its own.
        let is_prepared =
            name.starts_with('_') && object.is_some_and(|it| it.get(SHOWN_ARGUMENT).is_some());
        if is_prepared || !seen.insert(name.clone()) || slots.len() >= MAX_SLOTS {
            continue;
        }
        let mut inner = resolved(root, &schema["properties"][&name]);
        let value = object.and_then(|object| object.get(&name)).filter(|value| !value.is_null());
        let (required, is_declared) = (required.contains(&name), declared.contains(&name));
        let path = [path, &[name]].concat();
        let has_parts = !keys(inner.get("properties")).is_empty() && path.len() < MAX_DEPTH;
        if has_parts && value.map_or(required, Value::is_object) {
            collect_slots(root, &inner, value, &path, slots);
            continue;
        }
        if let Some(items) = inner.get_mut("items") {
            *items = resolved(root, items);
        }
        if let Some(value) = value.filter(|_| !inner["type"].is_string()) {
            inner["type"] = kind_of(value).into();
        }
        let property = Property { label: String::new(), schema: inner, required };
        slots.push(ArgumentSlot { path, property, value: value.cloned(), is_declared });
    }
}

/// The schema as an object, with its reference followed and its "or null" taken off.
pub fn resolved(root: &Value, schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    for _ in 0..MAX_DEPTH {
        let only_branch = |key: &'static str| {
            let branches = schema.get(key)?.as_array()?.iter();
            let branches: Vec<_> = branches.filter(|branch| branch["type"] != "null").collect();
            (branches.len() == 1).then(|| (key, branches[0]))
        };
        let reference = schema.get("$ref").and_then(Value::as_str);
        let target = reference.and_then(|it| Some(("$ref", root.pointer(it.strip_prefix('#')?)?)));
        let target = target.or_else(|| ["allOf", "anyOf"].into_iter().find_map(only_branch));
        let Some((key, Value::Object(target))) = target.map(|(key, it)| (key, it.clone())) else {
            break;
        };
        schema.remove(key);
        schema = target.into_iter().chain(schema).collect();
    }
    if let Some(Value::Array(kinds)) = schema.get("type") {
        let kinds: Vec<_> = kinds.iter().filter(|kind| *kind != "null").cloned().collect();
        if let [kind] = &kinds[..] {
            schema.insert("type".into(), kind.clone());
        }
    }
    schema.into()
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::Null | Value::String(_) => "string",
    }
}

/// Sets the value at the path, or with None takes it out.
pub fn put(arguments: &mut Value, path: &[String], value: Option<Value>) {
    let Some((name, deeper)) = path.split_first() else { return };
    if !arguments.is_object() {
        *arguments = Map::new().into();
    }
    match (deeper, value, arguments.as_object_mut()) {
        ([], Some(value), Some(object)) => _ = object.insert(name.clone(), value),
        ([], None, Some(object)) => _ = object.shift_remove(name),
        (_, value, _) => put(&mut arguments[name], deeper, value),
    }
}
