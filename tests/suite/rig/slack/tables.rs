//! Validates calls to the fake Slack against Slack's own method tables, if `TEAMHAND_OUTSIDE_DATA`
//! is set.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::message::list;

static TABLES: LazyLock<Option<Tables>> = LazyLock::new(|| {
    let data = std::env::var_os("TEAMHAND_OUTSIDE_DATA").filter(|data| !data.is_empty())?;
    Some(Tables::read(&PathBuf::from(data).join("platforms/slack")))
});

struct Tables {
    methods: HashMap<String, Value>,
    tiers: Value,
}

impl Tables {
    fn read(folder: &Path) -> Self {
        let json = |path: PathBuf| -> Value {
            let bytes = std::fs::read(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
            serde_json::from_slice(&bytes).unwrap()
        };
        let methods = (folder.join("methods").read_dir().unwrap())
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
            .map(json)
            .map(|table| (table["name"].as_str().unwrap().to_owned(), table["args"].clone()));
        Self {
            methods: methods.collect(),
            tiers: json(folder.join("shapes/rate_limit_tiers.json")),
        }
    }
}

/// How a call departs from its method's table. A query or a form holds only strings.
pub fn mismatches(method: &str, args: &Map<String, Value>, is_json: bool) -> Vec<String> {
    let Some(tables) = &*TABLES else { return Vec::new() };
    let Some(table) = tables.methods.get(method) else {
        let unknown = tables.tiers.get(method).is_none();
        return unknown.then(|| "Slack lists no such method".into()).into_iter().collect();
    };
    let missing = (table.as_object().into_iter().flatten())
        .filter(|(name, row)| row["required"] == true && !args.contains_key(*name))
        .map(|(name, _)| format!("{name} is required"));
    let wrong = args.iter().filter_map(|(name, value)| {
        let Some(row) = table.get(name) else { return Some(format!("{name} is no argument")) };
        let fits = |kind: &Value| fits(name, value, kind, is_json);
        let is_right = fits(&row["type"]) || list(&row["type"]).iter().any(fits);
        (!is_right).then(|| format!("{name} is not of the type {}", row["type"]))
    });
    missing.chain(wrong).collect()
}

fn fits(name: &str, value: &Value, kind: &Value, is_json: bool) -> bool {
    let decoded = value.as_str().filter(|_| !is_json).and_then(|it| serde_json::from_str(it).ok());
    let decoded = decoded.as_ref().unwrap_or(value);
    match kind.as_str() {
        None => kind.is_null() && !value.is_null(),
        Some("boolean") => decoded.is_boolean() || (!is_json && (*decoded == 0 || *decoded == 1)),
        Some("integer" | "number") => decoded.is_number(),
        Some("array") => decoded.is_array(),
        Some("timestamp") => value.as_str().is_some_and(|ts| ts.parse::<f64>().is_ok()),
        // The tables describe forms, where these are JSON in a string. A JSON body has them in place.
        Some(_) if is_json && matches!(name, "attachments" | "blocks" | "metadata") => {
            value.is_array() || value.is_object() || value.is_string()
        }
        Some(_) => value.is_string(),
    }
}
