//! Tests that a restored store repeats nothing that the lost one may have done, until a person says
//! so.

use serde_json::{Value, json};

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        bot::Bot,
        chat::{Chat, Post, Spot},
        model::{Gate, ModelRequest, Role, Step, answers, calls},
        on_both_stores,
        platforms::{await_text, next_card, next_where},
    },
};

const ALLOW_ORDERS: &str = r#"policy = [{ tool = "shop__order_create", action = "allow" }]"#;

pub async fn restore_card(chat: &dyn Chat, spot: &Spot) -> Post {
    next_where(chat, spot, |post| post.text.contains("restored from a backup")).await
}

fn orders_when_asked(request: &ModelRequest) -> Step {
    match request.messages.last().unwrap().role {
        Role::Tool => answers("That is settled."),
        _ => orders_bolts(),
    }
}

async fn back_up(world: &World) {
    assert!(world.run(&["export", "backup.gz"], "").await.succeeded);
}

/// Loses the store, and starts afresh from the backup.
async fn restore(world: &World, bot: Bot) -> Bot {
    world.settled().await;
    bot.kill().await;
    world.database.empty(&world.path("data")).await;
    assert!(world.run(&["import", "backup.gz"], "").await.succeeded);
    world.model.forget_conversations();
    world.serve().await
}

on_both_stores! {
    async fn a_run_that_was_under_way_asks_before_it_repeats_a_call(world) {
        world.configure(ALLOW_ORDERS);
        let gate = Gate::new();
        world.model.script([orders_bolts().held(&gate)]);
        world.model.respond_with(orders_when_asked);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "order bolts").await;
        gate.reached().await;
        back_up(world).await;
        gate.release();
        await_text(chat, &dm, "That is settled.").await;

        let _bot = restore(world, bot).await;
        let card = chat.next_post(&dm).await;
        assert_has!(card.text, "restored from a backup", "bolts");
        assert_eq!(card.buttons, ["Run again", "It was done", "Skip", "Details"]);
        chat.click("mei", &card, "It was done").await;
        await_text(chat, &dm, "That is settled.").await;
        assert_eq!(world.shop.call_count(), 1);

        // A request from after the restore needs no more than its rule says.
        Chat::dm(chat, "mei", "order more bolts").await;
        assert_eq!(chat.next_post(&dm).await.text, "That is settled.");
        assert_eq!(world.shop.call_count(), 2);
    }

    async fn a_request_that_was_rejected_since_does_not_run_on_a_click_that_knows_nothing_of_it(world) {
        world.model.respond_with(orders_when_asked);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "order bolts").await;
        let card = next_card(chat, &dm).await;
        world.settled().await;
        back_up(world).await;
        chat.click("mei", &card, "Reject").await;
        await_text(chat, &dm, "That is settled.").await;

        let _bot = restore(world, bot).await;
        chat.click("mei", &card, "Approve").await;
        let told = chat.next_post(&dm).await;
        assert_has!(told.text, "restored from a backup");
        assert_eq!(world.shop.call_count(), 0);
        chat.click("mei", &told, "Run again").await;
        await_text(chat, &dm, "That is settled.").await;
        assert_eq!(world.shop.call_count(), 1);
    }

    async fn a_message_that_is_caught_up_on_and_a_schedule_that_was_due_ask_too(world) {
        world.configure(ALLOW_ORDERS);
        world.model.script([calls("schedule", json!({"task": "order bolts", "at": "in 30 days"})), answers("It is set.")]);
        world.model.respond_with(orders_when_asked);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "order later").await;
        await_text(chat, &dm, "It is set.").await;
        world.settled().await;
        bot.kill().await;
        world.database.texts("UPDATE schedules SET due_at = (SELECT MAX(created_at) FROM inbox) RETURNING id").await;
        back_up(world).await;
        let bot = world.serve().await;
        await_text(chat, &dm, "That is settled.").await;
        Chat::dm(chat, "mei", "order bolts now").await;
        await_text(chat, &dm, "That is settled.").await;

        let _bot = restore(world, bot).await;
        for _ in 0..2 {
            assert_has!(chat.next_post(&dm).await.text, "restored from a backup");
        }
        assert_eq!(world.shop.call_count(), 2);
    }
}

#[tokio::test]
async fn a_copy_of_the_database_is_treated_alike_once_it_is_marked_as_restored() {
    let world = World::new().await;
    world.model.respond_with(orders_when_asked);
    let (bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "order bolts").await;
    let card = next_card(chat, &dm).await;
    world.settled().await;
    bot.kill().await;

    assert_has!(world.run(&["restored"], "").await.stdout, "marked as restored");
    let _bot = world.serve().await;
    chat.click("mei", &card, "Approve").await;
    chat.click("mei", &restore_card(chat, &dm).await, "Skip").await;
    await_text(chat, &dm, "That is settled.").await;
    assert_has!(world.model.last_request().last_text(), "before a backup was restored");
    assert_eq!(world.shop.call_count(), 0);

    world.settled().await;
    let listed = world.run(&["runs", "list", "--json"], "").await.stdout;
    let runs: Value = serde_json::from_str(&listed).unwrap();
    let timeline = world.run(&["runs", "show", runs[0]["id"].as_str().unwrap()], "").await.stdout;
    let is_the_wait = |step: &str| step.contains(" wait ") && step.contains("skip");
    assert!(timeline.lines().any(is_the_wait), "{timeline}");
}
