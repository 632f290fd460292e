//! Tests streaming a slow answer from the model to Slack, through the binary.

use serde_json::json;

use super::harness::{CHANNEL, texts};
use crate::rig::{
    World,
    model::{Gate, answers, streams},
};

async fn streaming_world() -> World {
    let world = World::new().await;
    world.configure("limits.seconds_before_streaming = 1");
    world
}

#[tokio::test]
async fn a_slow_answer_streams_and_becomes_the_answer_in_place() {
    let (world, gate) = (streaming_world().await, Gate::new());
    world.model.script([streams(["Once upon a **ti", "me**, the end."]).held_after_text(&gate)]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions(CHANNEL, "a story").await;
    let stream = thread.streaming("Once").await;
    assert_eq!(stream.text(), "Once upon a");

    gate.release();
    let answer = thread.next_message().await;
    world.settled().await;
    assert_eq!(answer.ts(), stream.ts());
    assert_eq!(texts(&thread), ["Once upon a **time**, the end."]);
}

#[tokio::test]
async fn slacks_own_stop_button_stops_the_run() {
    let (world, gate) = (streaming_world().await, Gate::new());
    world.model.script([streams(["Once upon ", "a time ", "there was "])
        .held_after_text(&gate)
        .then_stalls()]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions(CHANNEL, "a story").await;
    world.slack.end_stream(&thread.streaming("Once").await, "stopped_by_user");

    gate.release();
    thread.next_message_where(|message| message.text().contains("Stopped.")).await;
    world.model.wait_for_hang_ups(1).await;
}

#[tokio::test]
async fn a_quick_answer_does_not_stream() {
    let world = World::new().await;
    world.model.script([streams(["Right ", "away, ", "Mei."])]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions(CHANNEL, "quick").await;
    assert_eq!(thread.next_message().await.text(), "Right away, Mei.");
    assert!(world.slack.calls_to("chat.startStream").is_empty());
}

#[tokio::test]
async fn text_before_a_tool_call_is_taken_back() {
    let (world, gate) = (streaming_world().await, Gate::new());
    let looking = answers("Let me look that up.").and_calls("shop__order_get", json!({"id": 1}));
    world.model.script([looking.held_after_text(&gate), answers("It has shipped.")]);
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions(CHANNEL, "order 1?").await;
    let stream = thread.streaming("Let me look").await;

    gate.release();
    thread.deleted(&stream).await;
    world.settled().await;
    assert_eq!(texts(&thread), ["It has shipped."]);
}

#[tokio::test]
async fn a_kill_in_mid_stream_leaves_one_answer_and_no_draft() {
    let (world, gate) = (streaming_world().await, Gate::new());
    let answer = "See [the list](https://a.example/list).";
    world.model.script([answers("A first try at it").held_after_text(&gate), answers(answer)]);
    let bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions(CHANNEL, "at https://a.example/list ?").await;
    let stream = thread.streaming("A first try").await;
    bot.kill().await;

    let _bot = world.serve().await;
    thread.deleted(&stream).await;
    world.settled().await;
    assert_eq!(texts(&thread), [answer]);
    assert_eq!(world.slack.live_streams(), 0);
}
