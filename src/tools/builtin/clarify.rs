//! `clarify`: asks the person, with buttons or a form.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use teamhand_protocol::Field;

use super::{built_in, typed};
use crate::{
    approvals::Inquiry,
    config::Offer,
    session::{Conversation, fence},
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
};

pub fn tool() -> Tool {
    let description = "Ask the person for something that you need and cannot find out. `options` become \
        buttons; `fields` (up to 5) become a form. They may also just type a reply.";
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let field = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "options": strings, "optional": {"type": "boolean"}},
        "required": ["name"],
    });
    let parameters = json!({
        "type": "object",
        "properties": {
            "question": {"type": "string", "minLength": 1},
            "options": strings,
            "fields": {"type": "array", "items": {"anyOf": [{"type": "string"}, field]}},
        },
        "required": ["question"],
    });
    built_in(("clarify", description), parameters, Nature::Idempotent, Offer::Always, Clarify)
}

#[derive(Deserialize)]
struct Arguments {
    question: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    fields: Vec<Wanted>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wanted {
    Named(String),
    Described {
        name: String,
        #[serde(default)]
        options: Vec<String>,
        #[serde(default)]
        optional: bool,
    },
}

struct Clarify;

#[async_trait]
impl Runner for Clarify {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        if let Some((inquiry, values)) = context.answers.last() {
            let labels = inquiry.fields.iter().map(|field| field.label.clone());
            let answer = match inquiry.fields.is_empty() {
                true => json!(values.concat()),
                false => {
                    Value::Object(labels.zip(values.iter().map(|value| json!(value))).collect())
                }
            };
            return Ok(Output::text(format!(
                "The person answered: {}",
                fence::defuse(&answer.to_string())
            )));
        }
        let Arguments { question, options, fields } = typed(arguments)?;
        let fields = fields.into_iter().map(|field| match field {
            Wanted::Named(label) => Field { label, required: true, ..Field::default() },
            Wanted::Described { name, options, optional } => {
                Field { label: name, options, required: !optional, value: String::new() }
            }
        });
        Err(Inquiry::new(&question, options, fields.collect())
            .map_or_else(ToolError::ForModel, |inquiry| ToolError::Asks(inquiry.into())))
    }
}
