//! Tests scheduled runs: each happens once and with its owner's current rights, and a schedule that
//! keeps failing is paused.

use serde_json::json;

use super::{
    ALLOW_ALL, await_runs_finished, delegates_once, ids, make_due, mei_sets, recurring, reminder,
    schedules, urls_taken_as_typed,
};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::{Chat, Refused},
        model::{Gate, Step, answers, fails},
        on_both_stores,
        platforms::{await_text, next_card},
    },
};

fn model_fails() -> Step {
    fails(400, json!({"error": {"message": "no"}}))
}

async fn paused(world: &World) -> bool {
    !world.database.texts("SELECT id FROM schedules WHERE due_at IS NULL").await.is_empty()
}

async fn fire(world: &World, times: usize) {
    for _ in 0..times {
        assert!(!paused(world).await);
        make_due(world).await;
        await_runs_finished(world).await;
    }
}

on_both_stores! {
    async fn each_fires_once_on_two_replicas(world) {
        world.configure(ALLOW_ALL);
        let _first = world.serve().await;
        let mut dm = world.slack.dm_of("mei");
        for number in 0..2 {
            mei_sets(world, &world.slack, None, reminder(&format!("once {number}"))).await;
            dm = mei_sets(world, &world.slack, None, recurring(&format!("often {number}"))).await;
        }
        world.model.respond_with(|request| answers(format!("did {}.", request.last_text().lines().last().unwrap())));
        // Each replica paces only its own posts, so together they send no more than Slack takes at once.
        let _second = world.serve().await;
        fire(world, 2).await;

        let posts = world.slack.posts(&dm);
        let count = |text: String| posts.iter().filter(|post| post.text.contains(&text)).count();
        for number in 0..2 {
            assert_eq!([count(format!("did once {number}.")), count(format!("did often {number}."))], [1, 2]);
        }
        assert_eq!(world.events("fired").await.len(), 6);
    }

    async fn after_downtime_all_that_was_missed_fires_once_and_says_that_it_is_late(world) {
        world.configure(ALLOW_ALL);
        let bot = world.serve().await;
        let dm = mei_sets(world, &world.slack, None, recurring("Count the days")).await;
        world.settled().await;
        bot.kill().await;
        world.database.texts("UPDATE schedules SET due_at = 1330477200000 RETURNING id").await;

        world.model.script([answers("Many.")]);
        let _bot = world.serve().await;
        assert_has!(world.slack.next_post(&dm).await.text, "late", "2012-02-29 09:00 Asia/Shanghai", "Many.");
        await_runs_finished(world).await;
        assert_eq!(world.events("fired").await.len(), 1);
        assert!(!paused(world).await);
    }

    async fn answers_that_a_room_refuses_come_by_dm_and_do_not_pause_it(world) {
        world.configure(ALLOW_ALL);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let thread = mei_sets(world, chat, Some("ops"), recurring("Check the queue")).await;
        chat.set_refused_posts("ops", Some(Refused::AtTheTop));
        world.model.respond_with(|_| answers("Fine."));
        fire(world, 3).await;

        let count = |spot| chat.posts(spot).iter().filter(|post| post.text.contains("Fine.")).count();
        let dm = chat.dm_of("mei");
        assert_eq!((count(&dm), count(&thread), paused(world).await), (3, 0, false));
    }

    async fn an_answer_whose_draft_is_still_to_be_removed_does_not_hold_it_up(world) {
        world.configure(ALLOW_ALL);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = mei_sets(world, chat, None, recurring("Check the queue")).await;
        world.settled().await;
        world.database.texts("UPDATE outbox SET state = 'throttled', is_overtaken = 1, due_at = 9000000000000
            WHERE kind = 'answer' RETURNING key").await;
        world.model.script([answers("Fine.")]);
        make_due(world).await;
        await_text(chat, &dm, "Fine.").await;
        world.until_none("SELECT source FROM scheduled_runs").await;
    }

    async fn three_failures_in_a_row_pause_it_until_its_owner_resumes_it(world) {
        world.configure(ALLOW_ALL);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = mei_sets(world, chat, None, recurring("Check the queue")).await;
        world.model.script([model_fails(), model_fails(), answers("Fine.")]);
        world.model.script([model_fails(), model_fails(), model_fails(), answers("Fine again.")]);
        fire(world, 6).await;
        assert!(paused(world).await);
        await_text(chat, &dm, "failed 3 times").await;

        chat.dm("mei", "!schedules").await;
        let list = next_card(chat, &dm).await;
        assert_has!(list.text, "paused");
        chat.click_in_row("mei", &list, 1, "Resume").await;
        chat.await_post(&dm, &list.id, &|post| post.buttons == ["Cancel", "Pause"]).await;
        fire(world, 1).await;
        await_text(chat, &dm, "Fine again.").await;
    }

    async fn firings_count_against_the_budget_and_a_spent_one_does_not_pause_them(world) {
        world.configure(&format!("{ALLOW_ALL}\nlimits.tokens_per_day = 6000"));
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = mei_sets(world, chat, None, recurring("Check the queue")).await;
        world.model.script([answers("abc ".repeat(4_500))]);
        fire(world, 5).await;
        await_text(chat, &dm, "You have used your daily budget").await;
        assert_eq!((world.model.requests().len(), paused(world).await), (3, false));
    }

    async fn results_do_not_disturb_the_dm_and_only_the_latest_reach_its_prompt(world) {
        world.configure(ALLOW_ALL);
        let (_bot, chat, gate) = (world.serve().await, &world.slack, Gate::new());
        let dm = mei_sets(world, chat, None, recurring("Count")).await;
        world.model.script([answers("A slow answer.").held(&gate)]);
        chat.dm("mei", "think hard").await;
        gate.reached().await;
        world.model.script([answers("Count 0.")]);
        make_due(world).await;
        await_text(chat, &dm, "Count 0.").await;
        gate.release();
        await_text(chat, &dm, "A slow answer.").await;

        world.model.script((1..5).map(|count| answers(format!("Count {count}."))).chain([answers("Yes.")]));
        await_runs_finished(world).await;
        fire(world, 4).await;
        assert_eq!(world.database.texts("SELECT key FROM inbox WHERE input IS NOT NULL").await.len(), 3);
        chat.dm("mei", "is that right?").await;
        await_text(chat, &dm, "Yes.").await;
        let request = world.model.last_request();
        let seen = [0, 1, 2, 3, 4].map(|count| request.contains(&format!("Count {count}.")));
        assert_eq!(seen, [false, false, true, true, true]);
    }
}

#[tokio::test]
async fn nothing_piles_up_behind_a_firing_that_waits_for_a_click() {
    let world = &World::new().await;
    world.configure(ALLOW_ALL);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = mei_sets(world, chat, None, recurring("Order bolts")).await;
    world.model.script([orders_bolts(), answers("Ordered.")]);
    make_due(world).await;
    let card = next_card(chat, &dm).await;

    make_due(world).await;
    await_text(chat, &dm, "skipped").await;
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &dm, "Ordered.").await;
    await_runs_finished(world).await;
    assert_eq!((world.shop.calls().len(), world.events("fired").await.len()), (1, 1));
}

#[tokio::test]
async fn stop_in_its_thread_stops_a_firing() {
    let world = &World::new().await;
    let (_bot, chat, gate) = (world.serve().await, &world.slack, Gate::new());
    let spot = mei_sets(world, chat, Some("ops"), reminder("Think")).await;
    world.model.script([answers("Never.").held(&gate)]);
    make_due(world).await;
    gate.reached().await;
    chat.mention_in("mei", &spot, "!stop").await;
    gate.hung_up().await;
    await_text(chat, &spot, "Stopped.").await;
}

#[tokio::test]
async fn it_does_not_run_once_its_owner_or_its_room_has_lost_access() {
    type Change = fn(&World);
    let changes: [(Change, &str); 4] = [
        (|world| world.slack.add_shared_channel("C0OPS"), "shared with another organisation"),
        (|world| world.slack.add_private_channel("C0OPS", &["U0OMAR"]), "no longer read"),
        (|world| world.configure(r#"access.deny_rooms = ["slack:C0OPS"]"#), "in this room"),
        (|world| world.configure(r#"access.deny_people = ["slack:U0MEI"]"#), "not have access"),
    ];
    for (change, why) in changes {
        let world = &World::new().await;
        world.configure(ALLOW_ALL);
        let (bot, chat) = (world.serve().await, &world.slack);
        mei_sets(world, chat, Some("ops"), recurring("Tell all")).await;
        world.settled().await;
        bot.kill().await;
        change(world);

        world.database.texts("UPDATE schedules SET failures = 2 RETURNING id").await;
        let _bot = world.serve().await;
        fire(world, 1).await;
        assert!(paused(world).await);
        assert_has!(chat.next_post(&chat.dm_of("mei")).await.text, "did not run", why);
        await_text(chat, &chat.dm_of("mei"), "failed 3 times").await;
        assert_eq!(
            (world.model.requests().len(), chat.posts(&chat.top_level_of("ops"))),
            (2, vec![])
        );
    }
}

#[tokio::test]
async fn answers_that_cannot_be_delivered_count_as_failures() {
    let world = &World::new().await;
    world.configure(ALLOW_ALL);
    let (_bot, chat) = (world.serve().await, &world.slack);
    mei_sets(world, chat, Some("ops"), recurring("Report")).await;
    world.settled().await;
    world.model.respond_with(|_| answers("All is well."));
    for _ in 0..3 {
        // What is refused for its content does not go by DM.
        chat.fail_next("chat.postMessage", 1, "msg_too_long");
        fire(world, 1).await;
    }
    assert!(paused(world).await);
    await_text(chat, &chat.dm_of("mei"), &ids(world).await[0]).await;
}

#[tokio::test]
async fn only_the_addresses_that_the_person_typed_count_as_typed() {
    let world = &World::new().await;
    let (typed, made_up) = ("https://status.invalid/a", "https://other.invalid/?secret");
    world.model.script(schedules(reminder(&format!("Read {typed} and {made_up}"))));
    world.ask(&format!("later, read {typed}")).await;

    make_due(world).await;
    world.model.script(delegates_once());
    assert_has!(world.chat(&[""; 0]).await, "Done.");
    assert_eq!(urls_taken_as_typed(world).await, json!([typed]));
}
