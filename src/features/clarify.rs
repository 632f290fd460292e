//! The `clarify` tool: pauses the run to ask the person a question, with buttons or a form. The
//! engine calls it again with the answer, which it returns to the model.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::Field;

use crate::{
    domain::{Inquiry, fence},
    engine::{
        feature::Feature,
        tools::{
            Agents, HandlerResult, Offer, Purpose, Tool, ToolContext, ToolError, ToolOutput,
            ToolProperties,
        },
    },
};

pub struct ClarifyFeature;

impl Feature for ClarifyFeature {
    fn tools(&self) -> Vec<Tool> {
        let description = "Ask the person for something that you need and cannot find out. `options` become \
            buttons; `fields` (up to 5) become a form. They may also just type a reply.";
        let properties = ToolProperties::internal(Offer::Always, Agents::ThatMayAsk)
            .with_purpose(Purpose::Control);
        vec![Tool::from_fn(("clarify", description), properties, clarify)]
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(length(min = 1))]
    question: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    fields: Vec<WantedField>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum WantedField {
    Named(String),
    Described {
        name: String,
        #[serde(default)]
        options: Vec<String>,
        #[serde(default)]
        optional: bool,
    },
}

fn clarify(arguments: Arguments, context: &ToolContext<'_>) -> HandlerResult {
    if let Some((inquiry, values)) = context.answers.last() {
        let labels = inquiry.fields.iter().map(|field| field.label.clone());
        let answer: Value = match inquiry.fields.is_empty() {
            true => values.concat().into(),
            false => labels.zip(values.iter().map(String::as_str)).collect(),
        };
        let answer = fence::escape_fences(&answer.to_string());
        return Ok(ToolOutput::text(format!("The person answered: {answer}")));
    }
    let fields = arguments.fields.into_iter().map(|field| match field {
        WantedField::Named(label) => Field { label, required: true, ..Field::default() },
        WantedField::Described { name, options, optional } => {
            Field { label: name, options, required: !optional, ..Field::default() }
        }
    });
    let inquiry = Inquiry::new(&arguments.question, arguments.options, fields.collect())?;
    Err(ToolError::Asks(inquiry.into()))
}
