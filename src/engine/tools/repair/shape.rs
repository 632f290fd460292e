//! Fits arguments to a schema where only one reading is possible.

use jsonschema::{Validator, error::ValidationErrorKind};
use serde_json::{Value, json};

use crate::engine::tools::Tool;

/// Repairs the arguments, but only if that makes them valid.
pub fn fit_schema(tool: &Tool, arguments: &mut Value) {
    let Some(validator) = tool.validator() else { return };
    // Flattened arguments can be valid as they stand, and the tool would then ignore them all.
    let readings = wrapped(&tool.spec.parameters, arguments).into_iter().chain([arguments.clone()]);
    if let Some(valid) = readings.filter_map(|reading| unquoted(validator, reading)).next() {
        *arguments = valid;
    }
}

/// The arguments put back into the schema's one wrapper object, if they were sent without it.
fn wrapped(schema: &Value, arguments: &Value) -> Option<Value> {
    let (properties, given) = (schema["properties"].as_object()?, arguments.as_object()?);
    let (wrapper, inner) = properties.iter().next().filter(|_| properties.len() == 1)?;
    let branches = ["anyOf", "allOf"].into_iter().filter_map(|key| inner[key].as_array()).flatten();
    let mut shapes =
        [inner].into_iter().chain(branches).filter_map(|shape| match shape["$ref"].as_str() {
            Some(reference) => schema.pointer(reference.strip_prefix('#')?),
            None => Some(shape),
        });
    // A key that the wrapper does not know would be ignored inside it too.
    let belong_inside =
        shapes.any(|shape| given.keys().all(|key| shape["properties"].get(key).is_some()));
    (belong_inside && !given.is_empty() && !given.contains_key(wrapper))
        .then(|| json!({wrapper: arguments}))
}

/// Reads strings as the numbers, booleans, lists or objects that the schema wants, if valid.
fn unquoted(validator: &Validator, mut arguments: Value) -> Option<Value> {
    // A list that was sent as a string can hold numbers that were too.
    for _ in 0..3 {
        let mut places = Vec::new();
        validator.iter_errors(&arguments).for_each(|fault| mistyped(&fault, &mut places));
        if places.is_empty() {
            break;
        }
        for place in places {
            if let Some(value) = arguments.pointer_mut(&place)
                && let Some(meant) = value.as_str().and_then(read_exactly)
            {
                *value = meant;
            }
        }
    }
    drop_refused_nulls(validator, &mut arguments);
    validator.is_valid(&arguments).then_some(arguments)
}

/// Drops the nulls that the schema refuses. Models write null for what they mean to leave out. A
/// null that the schema takes is kept, since it may mean "clear this".
fn drop_refused_nulls(validator: &Validator, arguments: &mut Value) {
    let nulls = validator.iter_errors(arguments).filter(|fault| fault.instance().is_null());
    let places: Vec<_> = nulls.map(|fault| fault.instance_path().as_str().to_owned()).collect();
    for (parent, key) in places.iter().filter_map(|place| place.rsplit_once('/')) {
        if let Some(Value::Object(fields)) = arguments.pointer_mut(parent) {
            fields.shift_remove(&key.replace("~1", "/").replace("~0", "~"));
        }
    }
}

fn mistyped(fault: &jsonschema::ValidationError<'_>, places: &mut Vec<String>) {
    match fault.kind() {
        ValidationErrorKind::Type { .. } | ValidationErrorKind::Enum { .. }
            if fault.instance().is_string() =>
        {
            places.push(fault.instance_path().as_str().to_owned());
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            context.iter().flatten().for_each(|fault| mistyped(fault, places));
        }
        _ => {}
    }
}

fn read_exactly(text: &str) -> Option<Value> {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    match serde_json::from_str(text).ok()? {
        // More digits than a float keeps would become another number.
        Value::Number(number) if number.is_f64() && digits > 15 => None,
        Value::Null | Value::String(_) => None,
        value => Some(value),
    }
}
