//! Tests bursts of messages over a person's rate limit, which are delayed or refused with a notice.

use super::{held_model, is_stored, reaches_model};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::answers,
    on_both_stores,
    platforms::{await_text, on_every_platform},
};

async fn a_burst_waits(world: &World, chat: &dyn Chat) {
    let gate = held_model(world);
    world.configure("limits.messages_per_minute = 60");
    let _bot = world.serve().await;
    for n in 0..64 {
        chat.dm("mei", &format!("item {n}.")).await;
    }
    gate.release();

    let prompt = reaches_model(world, "item 63.").await;
    let positions = (0..64).map(|n| prompt.find(&format!("item {n}.")).expect("one was dropped"));
    assert!(positions.is_sorted());
    world.settled().await;
    assert!(chat.posts(&chat.dm_of("mei")).iter().all(|post| post.text == "Done."));
}

async fn refusals_are_named(world: &World, chat: &dyn Chat) {
    world.configure("limits.messages_per_minute = 1");
    world.model.respond_with(|_| answers("Done."));
    let _bot = world.serve().await;
    let dm = chat.dm("mei", "taken").await;
    await_text(chat, &dm, "Done.").await;
    for n in 0..12 {
        chat.dm("mei", &format!("item {n}.")).await;
    }
    assert_has!(chat.next_post(&dm).await.text, "did not read that one", "item 0.");
    // A stop is never refused, and so marks the end.
    chat.next_post(&chat.dm("mei", "!stop").await).await;

    world.database.texts("UPDATE refusals SET due_at = 0 RETURNING owner").await;
    let list = chat.next_post(&dm).await.text;
    (1..12).for_each(|n| assert_has!(list, &format!("item {n}.")));
    world.settled().await;
    assert_eq!((chat.posts(&dm).len(), world.model.requests().len()), (4, 1));
}

on_every_platform! {
    async fn a_short_burst_waits_its_turn_in_order(world, chat) {
        a_burst_waits(world, chat).await;
    }

    async fn every_refused_message_is_named_in_few_notices(world, chat) {
        refusals_are_named(world, chat).await;
    }
}

#[tokio::test]
async fn bursts_and_refusals_are_the_same_on_postgres() {
    let world = World::on(crate::rig::Engine::Postgres).await;
    a_burst_waits(&world, &world.slack).await;
    let world = World::on(crate::rig::Engine::Postgres).await;
    refusals_are_named(&world, &world.slack).await;
}

on_both_stores! {
    async fn a_delayed_message_outlasts_a_restart_and_holds_up_no_stop(world) {
        let chat = &world.slack;
        world.configure("limits.messages_per_minute = 2");
        world.model.respond_with(|_| answers("Done."));
        let bot = world.serve().await;
        is_stored(chat, "mei").await;
        await_text(chat, &chat.dm("mei", "one").await, "Done.").await;
        world.settled().await;
        let dm = chat.dm("mei", "two").await;
        bot.kill().await;

        let _bot = world.serve().await;
        chat.dm("mei", "!stop").await;
        assert_eq!(chat.next_post(&dm).await.text, "Stopped.");
        world.settled().await;
        assert_eq!(world.model.requests().len(), 1);
    }
}
