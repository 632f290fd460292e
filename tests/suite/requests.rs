//! Tests that each request is a run of its own, and that sharing one reveals all of it and nothing
//! else.

use serde_json::{Value, json};

use crate::{
    approvals::orders_bolts,
    console::Tab,
    recovery::error,
    rig::{
        World, assert_has,
        chat::{Chat, Post, Spot},
        model::{Gate, answers, calls},
        on_both_stores,
        platforms::{await_text, next_card, next_where, on_every_platform},
    },
};

/// Oldest first, as an admin sees them.
async fn runs(world: &World) -> Vec<Value> {
    let listed = world.run(&["runs", "list", "--json"], "").await;
    serde_json::from_str::<Vec<Value>>(&listed.stdout).unwrap().into_iter().rev().collect()
}

async fn outcomes(world: &World) -> Vec<String> {
    runs(world).await.iter().map(|run| run["outcome"].as_str().unwrap().to_owned()).collect()
}

/// All that an admin can read of any run.
async fn open_to_admins(world: &World) -> String {
    let mut shown = String::new();
    for run in world.database.texts("SELECT id FROM runs").await {
        shown += &world.run(&["runs", "show", &run], "").await.stdout;
    }
    shown
}

/// Waits for the card that says what sharing would open.
pub async fn sharing_card(chat: &dyn Chat, dm: &Spot) -> Post {
    next_where(chat, dm, |post| post.text.contains("Share this request")).await
}

pub async fn confirms_sharing(chat: &dyn Chat, who: &str, card: &Post) {
    chat.click(who, card, "Share with the admins").await;
    let is_shared = |post: &Post| post.text.contains("can now read it");
    chat.await_post(&chat.dm_of(who), &card.id, &is_shared).await;
}

on_both_stores! {
    async fn a_message_during_a_wait_is_its_own_run_and_stays_out_of_a_shared_one(world) {
        world.configure(r#"admins = ["slack:U0ADMIN"]"#);
        world.model.script([orders_bolts(), answers("About SALARY: no."), error(401, "no"), answers("Ordered BOLTS.")]);
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "order bolts").await;
        let card = next_card(chat, &dm).await;
        Chat::dm(chat, "mei", "is my SALARY too low?").await;
        await_text(chat, &dm, "About SALARY").await;
        Chat::dm(chat, "mei", "and my PENSION?").await;
        await_text(chat, &dm, "refused our key").await;
        assert_eq!(outcomes(world).await, ["open", "answered", "failed"]);

        let (mei, admin) = (Tab::of(world, &bot, "slack:U0MEI").await, Tab::of(world, &bot, "slack:U0ADMIN").await);
        let page = format!("run?id={}", runs(world).await[0]["id"].as_str().unwrap());
        let own = mei.get(&page).await;
        assert_has!(own.body, "Share this request", "Order create × 1");
        mei.press(&own.button("Share with the admins")).await;
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &dm, "Ordered BOLTS.").await;
        world.settled().await;

        assert_eq!(outcomes(world).await, ["answered", "answered", "failed"]);
        for shown in [admin.get(&page).await.body, open_to_admins(world).await] {
            assert_has!(shown, "order bolts", "is receipt 1", "Ordered BOLTS.");
            assert!(!shown.contains("SALARY") && !shown.contains("PENSION"), "{shown}");
        }
        let calls_paid = "SELECT CAST(COUNT(usage.id) AS TEXT) FROM runs LEFT JOIN usage ON run_id = runs.id
            GROUP BY runs.id, first_seq ORDER BY first_seq";
        assert_eq!(world.database.texts(calls_paid).await, ["2", "1", "0"]);
    }

    async fn later_runs_and_subagents_of_a_shared_request_are_shared(world) {
        world.configure("limits.steps_per_run = 2");
        let looks_up = |id| calls("shop__order_get", json!({"id": id}));
        let delegates = calls("delegate_task", json!({"tasks": [{"goal": "count NUTS"}]}));
        world.model.script([looks_up(1), looks_up(2), delegates, answers("Twelve of THEM."), answers("All COUNTED.")]);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "take stock").await;
        let halted = next_card(chat, &dm).await;
        Chat::dm(chat, "mei", "!bad share").await;
        confirms_sharing(chat, "mei", &sharing_card(chat, &dm).await).await;

        chat.click("mei", &halted, "Continue").await;
        await_text(chat, &dm, "All COUNTED.").await;
        assert_has!(open_to_admins(world).await, "count NUTS", "Twelve of THEM.", "All COUNTED.");
    }

    async fn a_stop_ends_every_waiting_request_and_says_so_once(world) {
        world.model.script([orders_bolts(), calls("shop__order_delete", json!({"id": 4}))]);
        let (_bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "order bolts").await;
        next_card(chat, &dm).await;
        Chat::dm(chat, "mei", "delete order 4").await;
        next_card(chat, &dm).await;
        assert_eq!(outcomes(world).await, ["open", "open"]);

        Chat::dm(chat, "mei", "!stop").await;
        await_text(chat, &dm, "Stopped.").await;
        world.settled().await;
        assert_eq!(outcomes(world).await, ["stopped", "stopped"]);
        assert_eq!(chat.posts(&dm).len(), 3);
        assert!(chat.posts(&dm).iter().all(|post| post.buttons.is_empty()));
    }
}

on_every_platform! {
    async fn sharing_shows_first_what_it_opens_and_only_in_private(world, chat) {
        world.model.script([calls("shop__order_get", json!({"id": 7})), answers("It has shipped.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "where is order 7").await;
        await_text(chat, &spot, "It has shipped.").await;
        chat.mention_in("mei", &spot, "!bad share").await;

        let card = sharing_card(chat, &chat.dm_of("mei")).await;
        assert_has!(card.text, "where is order 7", "× 1");
        assert_eq!(runs(world).await[0]["is_shared"], false);
        confirms_sharing(chat, "mei", &card).await;
        assert_eq!(runs(world).await[0]["is_shared"], true);
    }
}

#[tokio::test]
async fn a_message_that_the_person_was_not_shown_is_not_shared() {
    let (world, gates) = (World::new().await, [Gate::new(), Gate::new()]);
    let looks_up = |id| calls("shop__order_get", json!({"id": id}));
    let [first, second] = &gates;
    world.model.script([looks_up(1).held(first), looks_up(2).held(second)]);
    world.model.script([answers("Found."), answers("About THIRD.")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "FIRST").await;
    first.reached().await;
    Chat::dm(chat, "mei", "!good share").await;
    let early = sharing_card(chat, &dm).await;

    // It steers the run, which the card does not say.
    Chat::dm(chat, "mei", "SECOND").await;
    first.release();
    second.reached().await;
    chat.click("mei", &early, "Share with the admins").await;
    let again = sharing_card(chat, &dm).await;
    assert_has!(again.text, "FIRST", "SECOND");
    assert_eq!(runs(&world).await[0]["is_shared"], false);

    confirms_sharing(chat, "mei", &again).await;
    Chat::dm(chat, "mei", "THIRD").await;
    second.release();
    await_text(chat, &dm, "About THIRD.").await;
    let shown = open_to_admins(&world).await;
    assert!(shown.contains("SECOND") && !shown.contains("THIRD"), "{shown}");
}

#[tokio::test]
async fn a_click_waits_for_the_answer_to_another_request_and_then_resumes_its_own() {
    let (world, gate) = (World::new().await, Gate::new());
    let looks_up = calls("shop__order_get", json!({"id": 1})).held(&gate);
    world.model.script([orders_bolts(), looks_up, answers("It has shipped."), answers("Ordered.")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "order bolts").await;
    let card = next_card(chat, &dm).await;
    Chat::dm(chat, "mei", "where is order 1").await;
    gate.reached().await;
    chat.click("mei", &card, "Approve").await;
    gate.release();
    await_text(chat, &dm, "Ordered.").await;

    let started = "SELECT request || ' ' || tool FROM audit JOIN runs ON runs.id = run_id
        WHERE act = 'started' ORDER BY audit.id";
    assert_eq!(
        world.database.texts(started).await,
        ["where is order 1 shop__order_get", "order bolts shop__order_create"]
    );
}

#[tokio::test]
async fn the_answer_to_a_question_belongs_to_the_run_that_asked() {
    let world = World::new().await;
    world
        .model
        .script([calls("clarify", json!({"question": "How many?"})), answers("Forty it is.")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "order bolts").await;
    await_text(chat, &dm, "How many?").await;
    Chat::dm(chat, "mei", "forty").await;
    await_text(chat, &dm, "Forty it is.").await;
    assert_eq!(outcomes(&world).await, ["answered"]);
}

#[tokio::test]
async fn a_message_after_a_shared_runs_question_ends_the_sharing() {
    let world = World::new().await;
    world.model.script([calls("clarify", json!({"question": "How many?"})), answers("No idea.")]);
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = Chat::dm(chat, "mei", "order bolts").await;
    await_text(chat, &dm, "How many?").await;
    Chat::dm(chat, "mei", "!bad share").await;
    confirms_sharing(chat, "mei", &sharing_card(chat, &dm).await).await;
    assert_has!(open_to_admins(&world).await, "order bolts");

    Chat::dm(chat, "mei", "is my SALARY too low?").await;
    await_text(chat, &dm, "can no longer read").await;
    await_text(chat, &dm, "No idea.").await;
    assert!(!open_to_admins(&world).await.contains("SALARY"));
}
