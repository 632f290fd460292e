//! Parses chosen fields of a JSON event that does not parse as a whole.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// Fields not in `names` are skipped, so a lone surrogate or deep nesting in them does no harm.
pub fn parse_fields<T: DeserializeOwned>(object: &str, names: &[&str]) -> Option<T> {
    let mut fields: HashMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    fields.retain(|name, _| names.contains(&name.as_str()));
    serde_json::from_str(&serde_json::to_string(&fields).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_other_fields_may_hold_anything() {
        let deep = "[".repeat(5_000) + &"]".repeat(5_000);
        for odd in [r#""\ud83d""#, &deep, "1e999"] {
            let object = format!(r#"{{"text": {odd}, "id": "7"}}"#);
            assert!(serde_json::from_str::<Value>(&object).is_err());
            assert_eq!(parse_fields(&object, &["id"]), Some(json!({"id": "7"})));
        }
    }
}
