//! Builds a form for the required arguments that a tool call lacks, and merges the answers in.

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Inquiry, SchemaForm, put, slots};

/// The required values that a call lacks, and the form that collects them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    paths: Vec<Vec<String>>,
    /// Its fields are named by their place in `paths`.
    form: SchemaForm,
}

impl Completion {
    /// Returns None if the model has to fix the call: a missing value could only be given as JSON,
    /// or may be there under a wrong name.
    pub fn of(schema: &Value, arguments: &Value) -> Option<Self> {
        let mut slots = slots(schema, arguments);
        if slots.iter().any(|slot| !slot.is_declared) {
            return None;
        }
        slots.retain(|slot| slot.property.required && slot.value.is_none());
        if slots.is_empty() || slots.iter().any(|slot| slot.property.is_structured()) {
            return None;
        }
        let names: Vec<_> = (0..slots.len()).map(|at| at.to_string()).collect();
        let properties = names.iter().cloned().zip(&slots).map(|(name, slot)| {
            let mut schema = slot.property.schema.clone();
            schema["title"] = json!(slot.property.label);
            (name, schema)
        });
        let schema = json!({"properties": Map::from_iter(properties), "required": names});
        let paths = slots.into_iter().map(|slot| slot.path).collect();
        Some(Self { paths, form: SchemaForm::new(String::new(), schema)? })
    }

    /// The next page. `title` says what the call would do.
    pub fn inquiry(&self, title: &str) -> Result<Inquiry, String> {
        self.form.inquiry(&t!("question.missing", title = title))
    }

    /// Takes one page's values. Returns the whole arguments once none is missing.
    pub fn fill(&mut self, values: &[String], arguments: &str) -> Option<Value> {
        let mut arguments = serde_json::from_str(arguments).unwrap_or_default();
        let mut content = self.form.fill(values)?;
        for (at, path) in self.paths.iter().enumerate() {
            put(&mut arguments, path, content.remove(&at.to_string()));
        }
        Some(arguments)
    }

    /// A clause for the model that lists the values given so far, including the open page's.
    pub fn so_far(&self, page: &Inquiry, given: &[String]) -> String {
        let name =
            |at: &String| self.paths.get(at.parse::<usize>().ok()?).map(|path| path.join("."));
        let earlier = self.form.content.iter().filter_map(|(at, it)| Some((name(at)?, it.clone())));
        let labels = page.fields.iter().map(|field| field.label.clone());
        let values: Map<_, _> =
            earlier.chain(labels.zip(given.iter().map(|it| json!(it)))).collect();
        if values.is_empty() { String::new() } else { format!(", gave {},", Value::from(values)) }
    }

    pub fn names(&self) -> String {
        self.paths.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", ")
    }
}
