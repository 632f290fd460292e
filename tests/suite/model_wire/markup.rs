//! Tests tool calls and reasoning that a server left in the reply's text, in the model's own
//! markup.

use crate::rig::{
    World, assert_has,
    model::{Gate, answers, streams},
};

#[tokio::test]
async fn a_models_own_markup_is_not_shown_and_its_call_is_asked_for_again() {
    let replies = [
        "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"shop__order_get\">\n</｜DSML｜ invoke>\n</｜DSML｜ calls>",
        "<|open|>tools<|sep|><|open|>call tool=\"shop__order_get\" index=\"1\"<|sep|>",
        "<|tool_call_begin|>functions.shop__order_get:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
        "[TOOL_CALLS]shop__order_get[ARGS]{}",
    ];
    let world = World::new().await;
    let _bot = world.serve().await;
    for (number, reply) in replies.iter().enumerate() {
        let written = format!("Checking.{reply}");
        world
            .model
            .script([streams(written.chars().map(String::from)), answers("It has shipped.")]);

        let dm = world.slack.user(&format!("U0MEI{number}")).dms("status?").await;
        assert_eq!(dm.next_message().await.text(), "It has shipped.");
        assert_has!(world.model.last_request().last_text(), "wrote a tool call as text");
    }
    assert!(!format!("{:?}", world.slack.calls()).contains("order_get"));
}

#[tokio::test]
async fn reasoning_without_its_opening_tag_is_not_streamed() {
    let world = World::new().await;
    world.configure(r#"model.provider = "vllm""#);
    world.configure("limits.seconds_before_streaming = 1\nlimits.seconds_before_status = 2");
    let _bot = world.serve().await;
    for person in ["U0MEI", "U0OMAR"] {
        let gate = Gate::new();
        world
            .model
            .script([streams(["Musing on it. ", "\n</think>\n\nHello."]).held_after_text(&gate)]);

        let thread = world.slack.user(person).mentions("C0GENERAL", "hi").await;
        // A draft would have gone out before the status card.
        thread.next_message_where(|message| !message.buttons().is_empty()).await;
        gate.release();
        thread.next_message_where(|message| message.text() == "Hello.").await;
    }
    world.model.script([answers("Musing without end").cut_short(), answers("Hm.</think>Hello.")]);
    let dm = world.slack.user("U0MEI").dms("hi").await;
    dm.next_message_where(|message| message.text() == "Hello.").await;
    assert!(!format!("{:?}", world.slack.calls()).contains("Musing"));
}

#[tokio::test]
async fn a_local_model_streams_once_a_reply_has_shown_that_it_does_not_reason_untagged() {
    let (world, gate) = (World::new().await, Gate::new());
    world.configure("model.provider = 'vllm'\nlimits.seconds_before_streaming = 1");
    world
        .model
        .script([answers("Hello."), streams(["Once upon ", "a time."]).held_after_text(&gate)]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    assert_eq!(mei.dms("hi").await.next_message().await.text(), "Hello.");
    mei.mentions("C0GENERAL", "a story").await.streaming("Once").await;
}
