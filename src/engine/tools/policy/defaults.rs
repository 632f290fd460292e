//! Finds the values that a tool may use for an argument, counting the defaults in its schema.

use serde_json::Value;

use crate::engine::tools::JsonObject;

/// A place in the arguments: what the call has there, and the schemas that describe it.
struct Slot<'a> {
    value: Option<&'a Value>,
    schemas: Vec<&'a Value>,
}

/// The values at a dotted path. Where one is left out or null, its defaults stand in for it. A path
/// goes through lists, and through an object that is left out as a whole.
pub fn values_at<'a>(arguments: &'a JsonObject, root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut names = path.split('.');
    let first = names.next().unwrap_or_default();
    let mut slots = Vec::new();
    let schemas = property(&expand(vec![root], root), first, root);
    Slot { value: arguments.get(first), schemas }.resolve(root, &mut slots);
    for name in names {
        for Slot { value, schemas } in std::mem::take(&mut slots) {
            let (value, schemas) =
                (value.and_then(|it| it.get(name)), property(&schemas, name, root));
            Slot { value, schemas }.resolve(root, &mut slots);
        }
    }
    slots.into_iter().filter_map(|slot| slot.value).collect()
}

impl<'a> Slot<'a> {
    fn resolve(self, root: &'a Value, slots: &mut Vec<Self>) {
        let Self { value, schemas } = self;
        let mut values = Vec::from_iter(value.filter(|value| !value.is_null()));
        if values.is_empty() {
            let defaults = schemas.iter().filter_map(|schema| schema.get("default"));
            values.extend(defaults.filter(|default| !default.is_null()));
        }
        if values.is_empty() {
            return slots.push(Self { value: None, schemas });
        }
        values.into_iter().for_each(|value| Self::push_items(value, &schemas, root, slots));
    }

    fn push_items(value: &'a Value, schemas: &[&'a Value], root: &'a Value, slots: &mut Vec<Self>) {
        let Value::Array(items) = value else {
            let value = Some(value).filter(|value| !value.is_null());
            return slots.push(Self { value, schemas: schemas.to_vec() });
        };
        let of_items = schemas.iter().flat_map(|it| under(it, &["items", "prefixItems"]));
        let of_items = expand(of_items.collect(), root);
        items.iter().for_each(|item| Self::push_items(item, &of_items, root, slots));
    }
}

fn property<'a>(schemas: &[&'a Value], name: &str, root: &'a Value) -> Vec<&'a Value> {
    let described = schemas.iter().filter_map(|schema| {
        schema["properties"].get(name).or_else(|| schema.get("additionalProperties"))
    });
    expand(described.collect(), root)
}

/// Adds the schemas that these refer to or are made of, each once, since references can loop.
fn expand<'a>(mut pending: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut all = Vec::<&Value>::new();
    while let Some(schema) = pending.pop() {
        if !all.iter().any(|known| std::ptr::eq(*known, schema)) {
            all.push(schema);
            pending.extend(under(schema, &["allOf", "anyOf", "oneOf", "then", "else"]));
            let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            pending.extend(pointer.and_then(|pointer| root.pointer(pointer)));
        }
    }
    all
}

/// The schemas under these keywords, each of which holds one or a list.
fn under<'a>(schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let found = keywords.iter().filter_map(|keyword| schema.get(keyword));
    found.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice)).collect()
}
