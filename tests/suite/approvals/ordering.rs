//! Tests that a call waits for an earlier one of its step, which waits for a person.

use serde_json::json;

use super::orders_bolts;
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{answers, calls},
    platforms::{await_text, next_card, next_where},
};

#[tokio::test]
async fn send_file_waits_for_the_command_that_makes_its_file_also_through_a_restart() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "execute", action = "ask" }]"#);
    world.expect_epochs(2);
    let step = calls("execute", json!({"command": "echo 42 > sum.txt"}));
    world.model.script([step.and_calls("send_file", json!({"path": "sum.txt"})), answers("Sent.")]);
    let (bot, chat) = (world.serve().await, &world.slack);
    let dm = chat.dm("mei", "add it up").await;
    let card = next_card(chat, &dm).await;
    world.settled().await;
    bot.kill().await;

    let _bot = world.serve().await;
    chat.click("mei", &card, "Approve").await;
    let sent = next_where(chat, &dm, |post| !post.files.is_empty() || post.text == "Sent.").await;
    assert_eq!(sent.files, [("sum.txt".into(), b"42\n".into())]);
}

#[tokio::test]
async fn only_a_read_of_another_system_goes_ahead_and_stop_ends_the_rest() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "shop__order_flag", action = "allow" }]"#);
    world.expect_epochs(2);
    let step = orders_bolts()
        .and_calls("shop__order_get", json!({"id": 1}))
        .and_calls("list_files", json!({}));
    world.model.script([step.and_calls("shop__order_flag", json!({"id": 1})), answers("Hello.")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = chat.dm("mei", "order and check").await;
    next_card(chat, &dm).await;
    world.settled().await;
    let started = world.events("tool_started").await;
    assert_eq!(Vec::from_iter(started.iter().map(|it| &it["tool"])), ["list_files"]);

    chat.dm("mei", "!stop").await;
    await_text(chat, &dm, "Stopped.").await;
    chat.dm("mei", "hello").await;
    await_text(chat, &dm, "Hello.").await;
    assert_has!(world.model.last_request().results()[3], "withdrew an earlier call", "did not run");
    assert_eq!(world.shop.calls(), []);
}
