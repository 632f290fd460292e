//! Tests a recurring digest: its confirmation in words, its silence, its last result, and the
//! operator's commands.

use serde_json::json;

use super::{ALLOW_ALL, await_runs_finished, ids, make_due, mei_sets, recurring, schedules};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{Step, answers, calls, fails},
    on_both_stores,
    platforms::{await_text, next_card, on_every_platform},
    rooms::RoomControls,
};

fn stays_silent() -> Step {
    calls("stay_silent", json!({}))
}

async fn fires(world: &World, steps: impl IntoIterator<Item = Step>) {
    world.model.script(steps);
    make_due(world).await;
    await_runs_finished(world).await;
    assert_eq!(world.model.steps_left(), 0);
}

on_every_platform! {
    async fn a_digest_posts_on_one_day_and_is_silent_on_the_next_across_a_restart_on_two_replicas(world, chat) {
        world.configure(ALLOW_ALL);
        let (bots, ops) = ([world.serve().await, world.serve().await], chat.top_level_of("ops"));
        mei_sets(world, chat, Some("ops"), recurring("Say what is new, if anything")).await;
        assert!(!world.model.last_request().tool_names().contains(&"stay_silent"));
        fires(world, [answers("Order 7 is late.")]).await;
        let posts = chat.posts(&ops);
        assert!(posts.last().unwrap().text.ends_with("Order 7 is late."));
        assert!(!posts.last().unwrap().text.contains("Say what is new"));
        assert_eq!(posts.iter().filter(|it| it.text.contains("Order 7")).count(), 1);
        for bot in bots {
            bot.kill().await;
        }

        let _bots = [world.serve().await, world.serve().await];
        fires(world, [stays_silent().saying("Nothing is new.")]).await;
        assert_eq!(chat.posts(&ops), posts);
        assert_has!(world.model.last_request().last_text(), "last posted", "Order 7 is late.");
        assert_has!(world.run(&["runs", "list"], "").await.stdout, "silent");
    }
}

on_both_stores! {
    async fn silence_is_a_success_and_each_schedule_sees_only_its_own_last_answer(world) {
        world.configure(ALLOW_ALL);
        let (_bots, chat) = ([world.serve().await, world.serve().await], &world.slack);
        mei_sets(world, chat, None, recurring("Count the crates")).await;
        let failure = || fails(400, json!({"error": {"message": "no"}}));
        for step in [answers("Four."), answers("Five."), failure(), failure(), stays_silent(), failure(), stays_silent()] {
            fires(world, [step]).await;
        }
        let request = world.model.last_request();
        assert!(request.contains("Five.") && !request.contains("Four."));

        world.run(&["schedules", "cancel", &ids(world).await[0]], "").await;
        mei_sets(world, chat, None, recurring("Count the pallets")).await;
        fires(world, [stays_silent()]).await;
        assert!(!world.model.last_request().contains("last posted"));
    }

    async fn the_operator_lists_and_cancels_but_reads_no_private_task(world) {
        world.configure(ALLOW_ALL);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = mei_sets(world, chat, None, recurring("Look for a new job")).await;
        mei_sets(world, chat, Some("ops"), recurring("Check the queue")).await;
        let [private, public] = &ids(world).await[..] else { panic!() };

        let listed = world.run(&["schedules", "list"], "").await.stdout;
        assert_has!(listed, private, public, "slack:U0MEI", "slack:C0OPS", "Check the queue");
        assert!(!listed.contains("new job"), "{listed}");
        assert_has!(world.run(&["schedules", "cancel", "nope"], "").await.stderr, "no schedule has that code");
        assert!(world.run(&["schedules", "cancel", public], "").await.succeeded);
        await_text(chat, &dm, "The operator cancelled your schedule").await;
        assert_eq!(ids(world).await, [private.as_str()]);
        assert_has!(world.run(&["audit"], "").await.stdout, "schedule_cancelled");
    }
}

#[tokio::test]
async fn a_run_cannot_go_silent_on_a_person_or_before_it_has_read_its_results() {
    let (world, order) = (World::new().await, json!({"id": 7}));
    world.configure(ALLOW_ALL);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = mei_sets(&world, chat, None, recurring("Watch order 7")).await;
    fires(
        &world,
        [
            calls("shop__order_get", order).and_calls("stay_silent", json!({})),
            answers("It is late."),
        ],
    )
    .await;
    assert_has!(world.model.last_request().last_text(), "call this alone");
    await_text(chat, &dm, "It is late.").await;

    world.model.script([stays_silent(), answers("Still here.")]);
    await_text(chat, &Chat::dm(chat, "mei", "hello?").await, "Still here.").await;
    assert_has!(world.model.last_request().last_text(), "stay_silent is not available");
}

#[tokio::test]
async fn the_card_and_the_list_say_when_it_runs_in_words() {
    let world = World::new().await;
    world.model.script(schedules(
        json!({"task": "Sum up", "cron": "0 9 * * 1-5", "time_zone": "Europe/Berlin"}),
    ));
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "every workday at nine").await;
    let card = next_card(chat, &dm).await;
    assert_has!(card.text, "weekdays at 09:00, Berlin time");
    chat.click("mei", &card, "Approve").await;
    await_text(chat, &dm, "It is set.").await;
    Chat::dm(chat, "mei", "!schedules").await;
    assert_has!(next_card(chat, &dm).await.text, "weekdays at 09:00, Berlin time");
}

#[tokio::test]
async fn a_last_answer_that_drew_on_a_lost_room_is_left_out() {
    let world = World::new().await;
    world.configure(ALLOW_ALL);
    world.expect_epochs(usize::MAX);
    let chat = &world.slack;
    chat.said_earlier("omar", &chat.top_level_of("ops"), 5, "the okapi is ill");
    let _bot = world.serve().await;
    mei_sets(&world, chat, None, recurring("Sum up #ops")).await;
    fires(
        &world,
        [calls("read_room", json!({"room": "slack:C0OPS"})), answers("The okapi is ill.")],
    )
    .await;
    fires(&world, [answers("The okapi is still ill.")]).await;
    assert!(world.model.last_request().contains("The okapi is ill."));

    chat.remove_bot("ops").await;
    fires(&world, [stays_silent()]).await;
    assert!(!world.model.last_request().contains("okapi"));
}
