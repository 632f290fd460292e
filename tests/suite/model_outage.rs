//! Tests model outages: a run waits in the store without a worker, and resumes by itself. If the
//! outage lasts, it offers Try again.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;

use crate::{
    recovery::error,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{Role, answers, calls},
        on_both_stores,
        platforms::{await_text, next_card, on_every_platform},
    },
};

/// Has the model fail until the switch is set. It then answers with the last line that it was sent.
fn take_model_down(world: &World) -> Arc<AtomicBool> {
    let is_back = Arc::new(AtomicBool::new(false));
    let switch = is_back.clone();
    world.model.respond_with(move |request| match is_back.load(Ordering::Relaxed) {
        true => answers(format!("Re: {}", request.last_text().lines().last().unwrap())),
        false => error(500, "internal error"),
    });
    switch
}

async fn until_a_run_waits(world: &World) {
    world
        .until_none(
            "SELECT 'none' WHERE NOT EXISTS (SELECT 1 FROM sessions JOIN journal ON session_id = id
                WHERE worker IS NULL AND due_at IS NOT NULL AND event LIKE '%model_awaited%')",
        )
        .await;
}

on_both_stores! {
    async fn a_run_waits_without_a_worker_through_a_restart_and_later_messages_get_their_own(world) {
        world.configure("limits = { concurrent_runs = 1, seconds_before_status = 1 }");
        let is_back = take_model_down(world);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "first").await;
        await_text(chat, &dm, "I will keep trying").await;
        Chat::dm(chat, "mei", "second").await;
        // The one slot is free for somebody who needs no model.
        await_text(chat, &Chat::dm(chat, "omar", "!new").await, "new conversation").await;
        bot.kill().await;

        let _bot = world.serve().await;
        is_back.store(true, Ordering::Relaxed);
        await_text(chat, &dm, "Re: first").await;
        await_text(chat, &dm, "Re: second").await;
        world.settled().await;
        let runs = "SELECT request || ' ' || outcome FROM runs ORDER BY first_seq";
        assert_eq!(world.database.texts(runs).await, ["first answered", "second answered"]);
        let notices = chat.posts(&dm).into_iter().filter(|post| post.text.contains("keep trying"));
        assert_eq!(notices.count(), 1);
    }

    async fn a_reminder_that_falls_due_in_an_outage_is_given_after_it(world) {
        world.model.script([calls("schedule", json!({"task": "water the plants", "at": "in 30 days"})), answers("It is set.")]);
        let is_back = take_model_down(world);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "remind me").await;
        await_text(chat, &dm, "It is set.").await;
        world.database.texts("UPDATE schedules SET due_at = (SELECT MAX(created_at) FROM inbox) RETURNING id").await;
        until_a_run_waits(world).await;

        is_back.store(true, Ordering::Relaxed);
        assert_has!(chat.next_post(&dm).await.text, "Re: water the plants");
    }
}

on_every_platform! {
    async fn in_the_end_it_gives_up_and_try_again_goes_on_with_the_same_request(world, chat) {
        world.configure("limits.seconds_waiting_for_model = 1");
        let is_back = take_model_down(world);
        let _bot = world.serve().await;
        let dm = chat.dm("mei", "where is order 7").await;
        let card = next_card(chat, &dm).await;
        assert_eq!(card.buttons, ["Try again"]);
        assert_has!(card.text, "overloaded or failing", "internal error");

        is_back.store(true, Ordering::Relaxed);
        chat.click("mei", &card, "Try again").await;
        await_text(chat, &dm, "Re:").await;
        let request = world.model.last_request();
        assert!(request.contains("where is order 7") && request.texts(Role::Assistant).is_empty());
        let runs = "SELECT outcome || ' ' || request FROM runs WHERE origin = (SELECT MIN(origin) FROM runs) ORDER BY first_seq";
        assert_eq!(world.database.texts(runs).await, ["failed where is order 7", "answered where is order 7"]);
    }
}

#[tokio::test]
async fn try_again_outlasts_a_message_that_was_queued_behind_the_failure() {
    let world = World::new().await;
    world.configure("limits.seconds_waiting_for_model = 3");
    let is_back = take_model_down(&world);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "where is order 7").await;
    until_a_run_waits(&world).await;
    Chat::dm(chat, "mei", "hello?").await;
    let card = next_card(chat, &dm).await;
    is_back.store(true, Ordering::Relaxed);
    await_text(chat, &dm, "Re: hello?").await;

    chat.click("mei", &card, "Try again").await;
    await_text(chat, &dm, "Re:").await;
    assert_has!(world.model.last_request().last_text(), "try again", "where is order 7");
}

#[tokio::test]
async fn a_stop_ends_the_wait_and_what_is_queued_behind_it() {
    let world = World::new().await;
    take_model_down(&world);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "first").await;
    until_a_run_waits(&world).await;
    Chat::dm(chat, "mei", "second").await;
    Chat::dm(chat, "mei", "!stop").await;
    world.settled().await;

    assert_eq!(Vec::from_iter(chat.posts(&dm).into_iter().map(|post| post.text)), ["Stopped."]);
    assert_eq!(world.database.texts("SELECT outcome FROM runs").await, ["stopped"; 2]);
}

#[tokio::test]
async fn a_long_retry_after_is_waited_out_without_a_worker() {
    let world = World::new().await;
    let slow_down = crate::rig::model::fails(429, "slow down").with_header("retry-after", "100");
    world.model.script([slow_down]);
    let _bot = world.serve().await;
    Chat::dm(&world.slack, "mei", "hello").await;
    until_a_run_waits(&world).await;

    let early = "SELECT key FROM sessions WHERE due_at < created_at + 100000";
    assert_eq!(world.database.texts(early).await, [""; 0]);
}
