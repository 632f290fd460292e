//! A form for a flat JSON schema, asked a page at a time until each field has a value.

use itertools::Itertools;
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use teamhand_text::clip;

use super::{
    Inquiry, label_of,
    property::{Property, distinct_labels},
};

const MAX_FIELDS: usize = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SchemaForm {
    message: String,
    /// The fields that have no valid value yet.
    open: Vec<OpenField>,
    /// The valid values so far.
    pub(super) content: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OpenField {
    name: String,
    property: Property,
    /// The last value that was given for it was invalid.
    #[serde(rename = "misfit")]
    was_invalid: bool,
}

impl OpenField {
    fn line(&self) -> String {
        self.property.note(self.was_invalid).unwrap_or_else(|| format!("• {}", self.property.label))
    }
}

impl SchemaForm {
    /// Returns None if the schema has too many fields.
    pub fn new(message: String, schema: Value) -> Option<Self> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let titles = Vec::from_iter(properties.clone().map(|(name, it)| label_of(name, it)));
        let listed = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let open = properties.zip(distinct_labels(titles.iter().map(String::as_str), 40)).map(
            |((name, property), label)| {
                let required = listed.iter().any(|it| it == name) && property["default"].is_null();
                let property = Property { label, schema: property.clone(), required };
                OpenField { name: name.clone(), property, was_invalid: false }
            },
        );
        let open: Vec<_> = open.collect();
        let message = clip(&message, 1000).into();
        (open.len() <= MAX_FIELDS).then(|| Self { message, open, content: Map::new() })
    }

    /// The next page. `heading` says who asks.
    pub fn inquiry(&self, heading: &str) -> Result<Inquiry, String> {
        let page = &self.open[..self.open.len().min(Inquiry::MAX_FIELDS)];
        let notes: Vec<_> = page.iter().map(OpenField::line).collect();
        let mut lines = vec![heading.into(), clip(&self.message, 900 - 140 * notes.len()).into()];
        lines.retain(|line: &String| !line.is_empty());
        lines.extend(notes);
        let later = self.open[page.len()..].iter().map(|it| &it.property.label).join(", ");
        lines.extend(
            (!later.is_empty()).then(|| t!("form.more_fields", list = clip(&later, 120)).into()),
        );
        let confirm = page.is_empty().then(|| t!("form.confirm").into());
        let fields = page.iter().map(|field| field.property.field(None)).collect();
        Inquiry::new(&lines.join("\n"), Vec::from_iter(confirm), fields)
    }

    /// Takes one page's values. Returns the whole content once no field is left to ask for.
    pub fn fill(&mut self, values: &[String]) -> Option<Map<String, Value>> {
        let mut values = values.iter().map(|value| value.trim());
        self.open.retain_mut(|OpenField { name, property, was_invalid }| {
            let Some(text) = values.next() else { return true };
            let value = match text {
                "" if !property.required => Some(property.schema["default"].clone()),
                "" => None,
                text => property.read(text),
            };
            *was_invalid = value.is_none();
            let value = value.filter(|value| !value.is_null());
            self.content.extend(value.map(|value| (name.clone(), value)));
            *was_invalid
        });
        self.open.is_empty().then(|| std::mem::take(&mut self.content))
    }
}
