//! Calls Slack to open a form as a modal dialog, and parses its submission.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use slack_morphism::prelude::*;
use teamhand_kit::Result;
use teamhand_protocol::{Click, Field, Form, MessageId, PersonId, Place, Submission};

use crate::api::{Api, Method, wait};

const ACTION_ID: &str = "input";

/// Travels in the view's `private_metadata`, since a submission names no channel.
#[derive(Serialize, Deserialize)]
struct Origin {
    place: Place,
    fields: usize,
}

/// Opens the form. The trigger comes with a click, and works for three seconds.
pub async fn open(api: &Api, trigger: &str, place: Place, form: &Form) -> Result<()> {
    let inputs = form.fields.iter().enumerate().map(input).collect();
    let view = SlackModalView::new(plain(&form.title), inputs)
        .with_callback_id(form.id.as_str().into())
        .with_private_metadata(json!(Origin { place, fields: form.fields.len() }).to_string())
        .with_submit(plain(&form.submit))
        .with_close(plain(&form.cancel));
    let request = SlackApiViewsOpenRequest::new(trigger.into(), SlackView::Modal(view));
    api.post::<IgnoredAny>(Method::OPEN_VIEW, &request, wait::BRIEF).await.map(drop)
}

fn input((index, field): (usize, &Field)) -> SlackBlock {
    let option = |it: &String| SlackBlockChoiceItem::new(plain(it), it.clone());
    let element = if field.options.is_empty() {
        let initial = Some(field.value.clone()).filter(|it| !it.is_empty());
        let text = SlackBlockPlainTextInputElement::new().with_action_id(ACTION_ID.into());
        text.with_multiline(true).opt_initial_value(initial).into()
    } else if field.is_multiple {
        let select = SlackBlockMultiStaticSelectElement::new().with_action_id(ACTION_ID.into());
        select.with_options(field.options.iter().map(option).collect()).into()
    } else {
        let initial = field.options.contains(&field.value).then(|| option(&field.value));
        let select = SlackBlockStaticSelectElement::new().with_action_id(ACTION_ID.into());
        let options = field.options.iter().map(option).collect();
        select.with_options(options).opt_initial_option(initial).into()
    };
    let block = SlackInputBlock::new(plain(&field.label), element).with_optional(!field.required);
    block.with_block_id(index.to_string().into()).into()
}

fn plain(text: &str) -> SlackBlockPlainTextOnly {
    SlackBlockPlainText::new(text.into()).with_emoji(false).into()
}

/// A submitted modal.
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
            let input = &self.state["values"][index.to_string()][ACTION_ID];
            let value = input["value"].as_str().or(input["selected_option"]["value"].as_str());
            let several = input["selected_options"].as_array().into_iter().flatten();
            Vec::from_iter(value.into_iter().chain(several.filter_map(|it| it["value"].as_str())))
                .join("\n")
        };
        let values = (0..fields).map(value).collect();
        let click = Click { id: self.id, place, clicker, value: self.callback_id };
        Some(Submission { click, values })
    }
}
