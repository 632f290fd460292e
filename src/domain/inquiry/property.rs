//! One value of a JSON schema as a form's field: how it is shown, and how typed text is read.

use std::collections::HashSet;

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_protocol::Field;
use teamhand_text::one_line;

use super::Inquiry;
use crate::text::unquoted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    pub label: String,
    pub schema: Value,
    pub required: bool,
}

/// Cuts each title to `max_chars`, and adds a number to those that then look the same.
pub fn distinct_labels<'t>(
    titles: impl IntoIterator<Item = &'t str>,
    max_chars: usize,
) -> Vec<String> {
    let mut seen = HashSet::new();
    let label = |(title, number): (&str, usize)| match one_line(title, max_chars) {
        label if !label.is_empty() && seen.insert(label.to_lowercase()) => label,
        label => format!("{label} ({number})").trim().to_owned(),
    };
    titles.into_iter().zip(1..).map(label).collect()
}

/// What the schema calls one of its allowed values, such as "Yes" for true.
pub fn title_of_value(schema: &Value, value: &Value) -> Option<String> {
    let property = Property { label: String::new(), schema: schema.clone(), required: false };
    property.choices().into_iter().find(|(_, choice)| choice == value).map(|(title, _)| title)
}

impl Property {
    fn kind(&self) -> &str {
        self.schema["type"].as_str().unwrap_or("string")
    }

    /// Whether it can be given only as JSON.
    pub fn is_structured(&self) -> bool {
        let items = &self.schema["items"];
        self.kind() == "object" || items["type"] == "object" || items["type"] == "array"
    }

    /// The allowed values, each with its label.
    fn choices(&self) -> Vec<(String, Value)> {
        if self.kind() == "boolean" {
            let (yes, no) = (t!("form.yes").into(), t!("form.no").into());
            return vec![(yes, true.into()), (no, false.into())];
        }
        let of = self.schema.get("items").unwrap_or(&self.schema);
        let list = |key: &str| of[key].as_array().into_iter().flatten();
        let plain = list("enum").enumerate().map(|(at, value)| (&of["enumNames"][at], value));
        let titled =
            list("oneOf").chain(list("anyOf")).map(|choice| (&choice["title"], &choice["const"]));
        let choices = plain.chain(titled).filter(|(_, value)| !value.is_null());
        let titled_choice = |(title, value): (&Value, &Value)| {
            (title.as_str().map_or_else(|| unquoted(value), Into::into), value.clone())
        };
        let (titles, values): (Vec<_>, Vec<_>) = choices.map(titled_choice).unzip();
        distinct_labels(titles.iter().map(String::as_str), 68).into_iter().zip(values).collect()
    }

    pub fn field(&self, value: Option<&Value>) -> Field {
        let choices = self.choices();
        let is_picked = choices.len() <= Inquiry::MAX_OPTIONS && self.kind() != "array";
        let shown = |value| {
            let choice = choices.iter().find(|(_, choice)| choice == value);
            choice.map_or_else(|| unquoted(value), |(label, _)| label.clone())
        };
        let value = value.map(shown).unwrap_or_default();
        let mut options: Vec<_> = choices.into_iter().map(|(label, _)| label).collect();
        if !is_picked || !(value.is_empty() || options.contains(&value)) {
            options.clear();
        }
        Field {
            label: self.label.clone(),
            options,
            required: self.required,
            value,
            is_multiple: false,
        }
    }

    /// A hint on the field's format and limits. `is_invalid` says that the last value was refused.
    pub fn note(&self, is_invalid: bool) -> Option<String> {
        let mut parts = Vec::from_iter(is_invalid.then(|| t!("form.misfit").into_owned()));
        let choices: Vec<_> = self.choices().into_iter().map(|(label, _)| label).collect();
        parts.extend(match self.kind() {
            _ if self.is_structured() => Some("JSON".into()),
            "array" if choices.is_empty() => Some(t!("form.list").into()),
            "array" => Some(t!("form.several", list = choices.join(", ")).into()),
            _ if choices.len() > Inquiry::MAX_OPTIONS => Some(choices.join(", ")),
            "integer" => Some(t!("form.integer").into()),
            "number" => Some(t!("form.number").into()),
            _ => self.schema["format"].as_str().and_then(|format| match format {
                "date" | "date-time" | "email" | "uri" => {
                    Some(t!(format!("form.format.{format}")).into())
                }
                _ => None,
            }),
        });
        let rules = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"].into_iter();
        for key in rules.chain(["minLength", "maxLength", "minItems", "maxItems", "default"]) {
            let Some(limit) = self.schema.get(key).filter(|it| !it.is_null()) else { continue };
            // That a field must not be empty goes without saying.
            if matches!(key, "minLength" | "minItems") && limit.as_u64().is_some_and(|it| it <= 1) {
                continue;
            }
            let title = title_of_value(&self.schema, limit).filter(|_| key == "default");
            let value = title
                .or_else(|| limit.as_f64().map(|it| it.to_string()))
                .unwrap_or_else(|| unquoted(limit));
            parts.push(t!(format!("form.rule.{key}"), value = value).into_owned());
        }
        parts.extend(self.schema["description"].as_str().map(str::to_owned));
        (!parts.is_empty())
            .then(|| one_line(&format!("• {}: {}", self.label, parts.join("; ")), 135))
    }

    /// Parses typed text. Returns None if the schema refuses the value.
    pub fn read(&self, text: &str) -> Option<Value> {
        let choices = self.choices();
        let scalar = |text: &str, kind: &Value| {
            let is_shown = |(label, value): &&(String, Value)| {
                label.to_lowercase() == text.to_lowercase() || unquoted(value) == text
            };
            match (choices.iter().find(is_shown), kind.as_str()) {
                (Some((_, value)), _) => Some(value.clone()),
                (None, Some("integer" | "number")) => text.parse().ok().map(Value::Number),
                (None, _) => Some(text.into()),
            }
        };
        let value = match self.kind() {
            kind if self.is_structured() || (kind == "array" && text.starts_with('[')) => {
                serde_json::from_str(text).ok()?
            }
            "array" => text
                .split([',', '，', '、', '\n'])
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(|item| scalar(item, &self.schema["items"]["type"]))
                .collect::<Option<_>>()?,
            _ => scalar(text, &self.schema["type"])?,
        };
        let validator = jsonschema::options().should_validate_formats(true).build(&self.schema);
        (!validator.is_ok_and(|validator| !validator.is_valid(&value))).then_some(value)
    }
}
