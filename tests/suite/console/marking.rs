//! Tests how people rate their own runs as good or bad: by command, by reaction and in the console.

use serde_json::Value;

use crate::rig::{
    World,
    chat::Chat,
    discord::FakeDiscord,
    model::answers,
    platforms::{await_text, on_every_platform},
};

/// Of the newest run first.
async fn ratings(world: &World) -> Vec<Value> {
    let listed: Vec<Value> =
        serde_json::from_str(&world.run(&["runs", "list", "--json"], "").await.stdout).unwrap();
    listed.iter().map(|run| run["rating"].clone()).collect()
}

on_every_platform! {
    async fn a_command_marks_the_last_answer(world, chat) {
        world.model.script([answers("One."), answers("Two.")]);
        let _bot = world.serve().await;
        await_text(chat, &chat.dm("mei", "first").await, "One.").await;
        await_text(chat, &chat.dm("mei", "second").await, "Two.").await;
        await_text(chat, &chat.dm("omar", "!good").await, "not answered you").await;
        await_text(chat, &chat.dm("mei", "!bad").await, "as bad").await;

        assert_eq!(ratings(world).await, ["bad".into(), Value::Null]);
    }
}

#[tokio::test]
async fn a_thumb_on_slack_counts_only_from_the_person_who_asked() {
    let world = World::new().await;
    world.model.script([answers("One."), answers("Two.")]);
    let _bot = world.serve().await;
    let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));
    let first = mei.mentions("C0BUYING", "first").await.next_message().await;
    let second = mei.mentions("C0BUYING", "second").await.next_message().await;
    world.settled().await;

    mei.reacts(&first, "-1::skin-tone-3", true).await;
    omar.reacts(&first, "+1", true).await;
    mei.reacts(&second, "tada", true).await;
    assert_eq!(ratings(&world).await, [Value::Null, "bad".into()]);
    mei.reacts(&first, "+1", true).await;
    mei.reacts(&first, "-1::skin-tone-3", false).await;
    assert_eq!(ratings(&world).await, [Value::Null, "good".into()]);
    mei.reacts(&first, "+1", false).await;
    assert_eq!(ratings(&world).await, [Value::Null, Value::Null]);
}

#[tokio::test]
async fn a_thumb_on_discord_marks_the_run_in_a_thread_and_in_a_dm() {
    let discord = FakeDiscord::start().await;
    let world = World::with(&discord).await;
    world.model.script([answers("One."), answers("Two.")]);
    let _bot = world.serve().await;
    let first = discord.next_post(&discord.mention("mei", "buying", "first").await).await;
    let second = discord.next_post(&discord.dm("mei", "second").await).await;
    world.settled().await;

    discord.react("mei", &first, "👎🏽");
    discord.react("mei", &second, "👍");
    world.until_none("SELECT id FROM runs WHERE rating = 0").await;
    assert_eq!(ratings(&world).await, ["good", "bad"]);
}

#[tokio::test]
async fn sharing_while_a_card_waits_gives_that_run_and_not_the_one_before() {
    let world = World::new().await;
    world.model.script([answers("Noted."), crate::approvals::orders_bolts()]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    await_text(chat, &chat.dm("mei", "my salary is CANARY").await, "Noted.").await;
    await_text(chat, &chat.dm("mei", "order nails").await, "Asked by").await;
    let card = crate::requests::sharing_card(chat, &chat.dm("mei", "!bad share").await).await;
    crate::requests::confirms_sharing(chat, "mei", &card).await;

    let listed = world.run(&["runs", "list"], "").await.stdout;
    assert!(listed.contains("order nails") && !listed.contains("CANARY"), "{listed}");
}
