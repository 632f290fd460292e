//! Tests forms, which Slack shows as modals.

use serde_json::{Value, json};

use super::harness::CHANNEL;
use crate::rig::model::{answers, calls};
use crate::rig::{World, assert_has};

#[tokio::test]
async fn a_modal_takes_text_and_choices_and_the_answer_returns_to_its_thread() {
    let world = World::new().await;
    let fields = json!([
        "Item",
        {"name": "Size", "options": ["M4", "M6 & <up>"]},
        {"name": "Note", "optional": true},
    ]);
    world.model.script([
        calls("clarify", json!({"question": "What?", "fields": fields})),
        answers("Noted."),
    ]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let thread = mei.mentions(CHANNEL, "order something").await;
    let card = thread.next_message().await;

    mei.clicks(&card, &card.buttons()[0]).await;
    let view = mei.fills_modal(&[("Item", "螺栓"), ("Size", "M6 & <up>")]).await;

    assert_eq!(thread.next_message().await.text(), "Noted.");
    assert_has!(world.model.last_request().last_text(), "螺栓", "M6 & <up>");
    let inputs = view["blocks"].as_array().unwrap().iter();
    let inputs: Value = inputs.map(|it| json!([it["element"]["type"], it["optional"]])).collect();
    assert_eq!(
        inputs,
        json!([["plain_text_input", false], ["static_select", false], ["plain_text_input", true]])
    );
    thread.edited(&card, |card| card.buttons().is_empty()).await;
}
