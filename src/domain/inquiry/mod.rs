//! An inquiry is a question for the requester: open, with options, or with fields to fill in.

mod arguments;
mod completion;
mod form;
mod labels;
mod property;

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use teamhand_protocol::{Field, Form};
use teamhand_text::{clip, one_line};

pub use self::{
    arguments::{ArgumentSlot, put, resolved, slots},
    completion::Completion,
    form::SchemaForm,
    labels::{in_words, label_of},
    property::title_of_value,
};
use super::{ApprovalId, ButtonValue, Choice};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inquiry {
    pub question: String,
    /// Buttons. There are none when there are fields.
    pub options: Vec<String>,
    pub fields: Vec<Field>,
    /// The state that a tool needs to resume after the answer. A tool that sets it also gets a
    /// refusal, as an answer with no values.
    #[serde(rename = "memo")]
    pub tool_state: Option<serde_json::Value>,
    /// Markdown that is sent with the question, by DM.
    #[serde(skip)]
    pub by_dm: Vec<String>,
}

impl Inquiry {
    const MAX_VALUE_CHARS: usize = 4_000;
    pub const MAX_FIELDS: usize = 5;
    pub const MAX_OPTIONS: usize = 20;

    /// Fails, with an error for the model, if the question would not fit on every platform. Labels
    /// are never cut to fit, since two options could then look the same.
    pub fn new(
        question: &str,
        options: Vec<String>,
        mut fields: Vec<Field>,
    ) -> Result<Self, String> {
        let mut options = clean_labels(&options, 75)?;
        if !fields.is_empty() && !options.is_empty() {
            let label = t!("question.choice").into();
            let options = std::mem::take(&mut options);
            fields.insert(0, Field { label, options, required: true, ..Field::default() });
        }
        let labels = clean_labels(fields.iter().map(|field| &field.label), 45)?;
        if labels.len() != fields.len() || fields.len() > Self::MAX_FIELDS {
            return Err("Ask for at most 5 fields at a time, each with a name of its own.".into());
        }
        for (field, label) in fields.iter_mut().zip(labels) {
            field.label = label;
            field.options = clean_labels(&field.options, 75)?;
        }
        let question = clip(question.trim(), 1_200).into_owned();
        Ok(Self { question, options, fields, tool_state: None, by_dm: Vec::new() })
    }

    /// What can be picked on the card: for the whole inquiry, or for one field of it.
    pub fn options_for(&self, field: Option<usize>) -> &[String] {
        field.and_then(|at| self.fields.get(at)).map_or(&self.options, |field| &field.options)
    }

    /// Reads a typed message as this field's value. None leaves the message for the model.
    pub fn value_in(&self, field: usize, text: &str) -> Option<String> {
        let options = &self.fields.get(field)?.options;
        if options.is_empty() {
            let fits = (1..=Self::MAX_VALUE_CHARS).contains(&text.chars().count());
            return fits.then(|| text.into());
        }
        options.iter().find(|option| option.to_lowercase() == text.to_lowercase()).cloned()
    }

    pub fn choices(&self, field: Option<usize>) -> Vec<Choice> {
        let picks = (0..self.options_for(field).len()).map(Choice::Pick);
        let form = (field.is_none() && !self.fields.is_empty()).then_some(Choice::Fill);
        let is_optional = field.and_then(|at| self.fields.get(at)).is_some_and(|it| !it.required);
        let blank = is_optional.then_some(Choice::LeaveBlank);
        picks.chain(form).chain(blank).chain([Choice::Cancel]).collect()
    }

    pub fn form(&self, id: &ApprovalId) -> Form {
        Form {
            id: ButtonValue::Answer { approval: id.clone() }.to_string(),
            title: t!("question.title").into(),
            submit: t!("question.submit").into(),
            cancel: t!("button.cancel").into(),
            fields: self.fields.clone(),
        }
    }

    /// Validates a form's values, since they come from the client.
    pub fn accepts(&self, values: &[String]) -> bool {
        let fits = |(field, value): (&Field, &String)| match value.trim().is_empty() {
            true => !field.required,
            false => {
                value.chars().count() <= Self::MAX_VALUE_CHARS
                    && (field.options.is_empty() || field.options.contains(value))
            }
        };
        values.len() == self.fields.len() && self.fields.iter().zip(values).all(fits)
    }
}

/// Puts each label on one line, and drops empty and duplicate ones.
fn clean_labels<'l>(
    labels: impl IntoIterator<Item = &'l String>,
    max_chars: usize,
) -> Result<Vec<String>, String> {
    let mut cleaned = Vec::new();
    for label in labels.into_iter().map(|label| one_line(label, max_chars + 1)) {
        if label.chars().count() > max_chars {
            let advice = format!("Keep it to {max_chars} characters.");
            return Err(format!("{label:?} is too long for a label. {advice}"));
        }
        if !label.is_empty() && !cleaned.contains(&label) {
            cleaned.push(label);
        }
    }
    if cleaned.len() > Inquiry::MAX_OPTIONS {
        return Err("Offer at most 20 options.".into());
    }
    Ok(cleaned)
}
