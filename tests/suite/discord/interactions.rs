//! Tests Discord's slash commands, and the bot's answers to clicks.

use serde_json::json;
use teamhand_protocol::{Adapter, Button, ButtonStyle, Card, Content};

use super::{Harness, world};
use crate::rig::{
    assert_has,
    chat::Chat,
    discord::BOT,
    model::{answers, calls},
};

#[tokio::test]
async fn a_slash_command_works_in_a_channel_and_in_a_dm() {
    let (discord, world) = world().await;
    world.model.respond_with(|_| answers("A plan."));
    let _bot = world.serve().await;
    let (general, dm) = (discord.channel("general"), discord.dm_of("mei"));

    let echo = discord.slash("mei", &dm, "help", None).await;
    assert_eq!((&echo["data"]["content"], &echo["data"]["flags"]), (&json!("/help"), &json!(68)));
    assert_has!(discord.next_post(&dm).await.text, "!new");

    discord.slash("mei", &general, "plan", Some("tidy the shop @everyone")).await;
    assert_has!(discord.next_post(&general).await.text, "A plan.");
    assert_has!(world.model.requests()[0].last_text(), "tidy the shop");
}

#[tokio::test]
async fn commands_are_registered_again_only_when_they_change() {
    let (discord, world) = world().await;
    let global = format!("/applications/{BOT}/commands");
    let bot = world.serve().await;
    discord.requested(&format!("PUT {global}"), 1).await;
    bot.kill().await;

    let bot = world.serve().await;
    // The server's commands come first, so they are settled by now.
    discord.requested(&format!("GET {global}"), 2).await;
    discord.slash("mei", &discord.dm_of("mei"), "help", None).await;
    assert_eq!(discord.requests("PUT "), 2);
    bot.kill().await;

    world.configure("locale = \"zh-CN\"");
    let _bot = world.serve().await;
    discord.requested("PUT ", 4).await;
}

#[tokio::test]
async fn a_notice_after_a_click_is_ephemeral_and_the_card_outlives_the_threads_archiving() {
    let (discord, world) = world().await;
    let order = json!({"item": "bolts", "quantity": 40});
    world.model.script([calls("shop__order_create", order), answers("Ordered.")]);
    let _bot = world.serve().await;
    let thread = discord.mention("mei", "buying", "order bolts").await;
    let card = discord.next_post(&thread).await;

    discord.click("omar", &card, "Approve").await;
    discord.next_ephemeral_post("omar", &thread).await;
    assert_eq!(discord.requests("POST /webhooks/"), 1);
    assert_eq!(discord.posts(&discord.dm_of("omar")), []);

    discord.archive(&thread);
    discord.click("mei", &card, "Approve").await;
    let posts = discord.posts_become(&thread, |it| it.len() == 2 && it[0].buttons.is_empty()).await;
    assert_has!(posts[0].text, "Approved by Mei");
}

#[tokio::test]
async fn a_notice_after_a_click_that_could_not_be_answered_goes_by_dm() {
    let (discord, world) = world().await;
    let order = json!({"item": "bolts", "quantity": 40});
    world.model.script([calls("shop__order_create", order)]);
    let _bot = world.serve().await;
    let thread = discord.mention("mei", "buying", "order bolts").await;
    let card = discord.next_post(&thread).await;

    discord.click_too_late("omar", &card, "Approve");

    discord.next_post(&discord.dm_of("omar")).await;
    assert_eq!(discord.requests("POST /interactions/"), 1);
    assert_eq!(discord.requests("POST /webhooks/"), 0);
}

#[tokio::test]
async fn a_click_is_answered_while_the_core_is_still_busy_with_it() {
    let harness = Harness::listening().await;
    let (discord, general) = (&harness.discord, harness.discord.channel("general"));
    let (label, value, typed) = ("Go".into(), "go".into(), "!go".into());
    let buttons = vec![Button { label, value, style: ButtonStyle::Plain, typed }];
    let card = Card { title: "Ready?".into(), rows: Vec::new(), buttons };
    harness.adapter.send(&harness.delivery("k", &general, Content::Card(card))).await.unwrap();

    discord.click("mei", &discord.next_post(&general).await, "Go").await;

    assert_eq!(discord.requests("POST /interactions/"), 1);
    discord.dm("mei", "and messages go on").await;
    assert_eq!(harness.hears().await.markdown, "and messages go on");
}
