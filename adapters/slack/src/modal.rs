//! Forms as modals. A submission names no channel, so the place travels inside the view.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use teamhand_protocol::{Click, Field, Form, MessageId, PersonId, Place, Submission};

use crate::api::{Api, Fault, Method, Patience};

const INPUT: &str = "input";

#[derive(Serialize, Deserialize)]
struct Origin {
    place: Place,
    fields: usize,
}

/// The trigger comes with a click, and works for three seconds.
pub async fn open(api: &Api, trigger: &str, place: Place, form: &Form) -> Result<(), Fault> {
    let origin = json!(Origin { place, fields: form.fields.len() });
    let view = json!({
        "type": "modal",
        "callback_id": form.id,
        "private_metadata": origin.to_string(),
        "title": plain(&form.title),
        "submit": plain(&form.submit),
        "close": plain(&form.cancel),
        "blocks": form.fields.iter().enumerate().map(input).collect::<Value>(),
    });
    let request = json!({"trigger_id": trigger, "view": view});
    api.post::<IgnoredAny>(Method::OpenView, None, &request, Patience::BRIEF).await.map(drop)
}

fn input((index, field): (usize, &Field)) -> Value {
    let mut element = json!({"action_id": INPUT});
    if field.options.is_empty() {
        (element["type"], element["multiline"]) = ("plain_text_input".into(), true.into());
        if !field.value.is_empty() {
            element["initial_value"] = field.value.as_str().into();
        }
    } else {
        let option = |it: &String| json!({"text": plain(it), "value": it});
        element["type"] = "static_select".into();
        element["options"] = field.options.iter().map(option).collect();
        if field.options.contains(&field.value) {
            element["initial_option"] = option(&field.value);
        }
    }
    json!({
        "type": "input",
        "block_id": index.to_string(),
        "label": plain(&field.label),
        "optional": !field.required,
        "element": element,
    })
}

fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

/// A modal as it comes back.
#[derive(Deserialize)]
pub struct View {
    id: MessageId,
    callback_id: String,
    private_metadata: String,
    state: Value,
}

impl View {
    /// None for a view that is not one of these forms.
    pub fn into_submission(self, clicker: PersonId) -> Option<Submission> {
        let Origin { place, fields } = serde_json::from_str(&self.private_metadata).ok()?;
        let value = |index: usize| {
            let input = &self.state["values"][index.to_string()][INPUT];
            let value = input["value"].as_str().or(input["selected_option"]["value"].as_str());
            value.unwrap_or_default().to_owned()
        };
        let values = (0..fields).map(value).collect();
        let click = Click { id: self.id, place, clicker, value: self.callback_id };
        Some(Submission { click, values })
    }
}
