//! A server's form as a chat can show it: five fields at a time, each of them text.

use std::collections::HashSet;

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use teamhand_protocol::Field;

use crate::{
    approvals::Inquiry,
    text::{clip, one_line},
};

const AT_A_TIME: usize = 5;
const MOST_FIELDS: usize = 40;

#[derive(Serialize, Deserialize)]
pub struct Form {
    message: String,
    /// The fields that have no fitting value yet.
    open: Vec<Property>,
    content: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Property {
    name: String,
    label: String,
    schema: Value,
    required: bool,
    misfit: bool,
}

impl Form {
    /// None if it is too long to ask of anybody.
    pub fn new(message: String, schema: Value) -> Option<Self> {
        let mut labels = HashSet::new();
        let properties = schema["properties"].as_object().into_iter().flatten().zip(1..);
        let open = properties.map(|((name, property), number)| {
            let title = one_line(property["title"].as_str().unwrap_or(name), 40);
            let is_distinct = !title.is_empty() && labels.insert(title.clone());
            let required = schema["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|it| it == name));
            Property {
                name: name.clone(),
                label: if is_distinct { title } else { format!("{title} ({number})") },
                schema: property.clone(),
                required: required && property["default"].is_null(),
                misfit: false,
            }
        });
        let open: Vec<_> = open.collect();
        (open.len() <= MOST_FIELDS).then(|| Self {
            message: clip(&message, 1000).into(),
            open,
            content: Map::new(),
        })
    }

    pub fn inquiry(&self, server: &str) -> Result<Inquiry, String> {
        let page = &self.open[..self.open.len().min(AT_A_TIME)];
        let mut lines = vec![t!("mcp.asks", server = server).into_owned()];
        let notes: Vec<_> = page.iter().filter_map(Property::note).collect();
        lines.push(clip(&self.message, 1000 - 140 * notes.len()).into());
        lines.extend(notes);
        let later = self.open.len() - page.len();
        lines.extend((later > 0).then(|| t!("mcp.more_fields", count = later).into()));
        let confirm = page.is_empty().then(|| t!("mcp.confirm").into());
        Inquiry::new(
            &lines.join("\n"),
            Vec::from_iter(confirm),
            page.iter().map(Property::field).collect(),
        )
    }

    /// Takes one page's values. Gives the whole content once no field is left to ask for.
    pub fn fill(&mut self, values: &[String]) -> Option<Map<String, Value>> {
        let mut values = values.iter().map(|value| value.trim());
        self.open.retain_mut(|property| {
            let Some(text) = values.next() else { return true };
            let value = match text {
                "" if !property.required => Some(property.schema["default"].clone()),
                "" => None,
                text => property.read(text),
            };
            property.misfit = value.is_none();
            self.content.extend(
                value.filter(|value| !value.is_null()).map(|value| (property.name.clone(), value)),
            );
            property.misfit
        });
        self.open.is_empty().then(|| std::mem::take(&mut self.content))
    }
}

impl Property {
    fn kind(&self) -> &str {
        self.schema["type"].as_str().unwrap_or("string")
    }

    /// What can be chosen, as it is shown and as it is sent.
    fn choices(&self) -> Vec<(String, Value)> {
        if self.kind() == "boolean" {
            return vec![(t!("mcp.yes").into(), true.into()), (t!("mcp.no").into(), false.into())];
        }
        let of = self.schema.get("items").unwrap_or(&self.schema);
        let list = |key: &str| of[key].as_array().into_iter().flatten();
        let plain = list("enum").enumerate().map(|(at, value)| (&of["enumNames"][at], value));
        let titled =
            list("oneOf").chain(list("anyOf")).map(|choice| (&choice["title"], &choice["const"]));
        let mut seen = HashSet::new();
        let choices = plain.chain(titled).zip(1..).map(|((title, value), number)| {
            let label = one_line(title.as_str().or(value.as_str()).unwrap_or_default(), 68);
            let is_distinct = !label.is_empty() && seen.insert(label.to_lowercase());
            (
                if is_distinct { label } else { format!("{label} ({number})").trim().to_owned() },
                value.clone(),
            )
        });
        choices.collect()
    }

    fn field(&self) -> Field {
        let labels: Vec<_> = self.choices().into_iter().map(|(label, _)| label).collect();
        let options =
            if labels.len() <= 20 && self.kind() != "array" { labels } else { Vec::new() };
        Field { label: self.label.clone(), options, required: self.required, value: String::new() }
    }

    /// What the person has to know that the label does not say.
    fn note(&self) -> Option<String> {
        let mut parts = Vec::from_iter(self.misfit.then(|| t!("mcp.misfit").into_owned()));
        let choices: Vec<_> = self.choices().into_iter().map(|(label, _)| label).collect();
        parts.extend(match self.kind() {
            "integer" => Some(t!("mcp.integer").into()),
            "number" => Some(t!("mcp.number").into()),
            "array" => Some(t!("mcp.several", list = choices.join(", ")).into()),
            _ if choices.len() > 20 => Some(choices.join(", ")),
            _ => self.schema["format"].as_str().map(|format| match format {
                "date" => "YYYY-MM-DD".into(),
                "date-time" => "YYYY-MM-DDThh:mm:ssZ".into(),
                other => other.into(),
            }),
        });
        for key in
            ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "default"]
        {
            parts.extend(self.schema.get(key).map(|value| {
                let value =
                    value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string());
                t!(format!("mcp.rule.{key}"), value = value).into_owned()
            }));
        }
        parts.extend(self.schema["description"].as_str().map(str::to_owned));
        (!parts.is_empty())
            .then(|| one_line(&format!("• {}: {}", self.label, parts.join("; ")), 135))
    }

    /// The value that the text stands for, if the schema takes it.
    fn read(&self, text: &str) -> Option<Value> {
        let choices = self.choices();
        let chosen = |text: &str| {
            let is_shown =
                |(label, _): &&(String, Value)| label.to_lowercase() == text.to_lowercase();
            choices.iter().find(is_shown).map_or_else(|| text.into(), |(_, value)| value.clone())
        };
        let value = match self.kind() {
            "integer" | "number" => Value::Number(text.parse().ok()?),
            "array" => text
                .split([',', '，', '、', '\n'])
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(chosen)
                .collect(),
            _ => chosen(text),
        };
        let validator = jsonschema::options().should_validate_formats(true).build(&self.schema);
        (!validator.is_ok_and(|validator| !validator.is_valid(&value))).then_some(value)
    }
}
