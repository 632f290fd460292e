//! Tests interrupting a run: stopping it, and writing to it while it works.

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        model::{Gate, Role, answers, calls},
        on_both_stores,
    },
};

on_both_stores! {
    async fn stop_cancels_the_stream_from_whichever_process_hears_it(world) {
        let gate = Gate::new();
        world.model.script([answers("A long story").held_after_text(&gate), answers("Hello again.")]);
        let _worker = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let thread = mei.mentions("C0GENERAL", "tell a story").await;
        gate.reached().await;

        world.slack.stop_delivery_to_open_sockets();
        let _other = world.serve().await;
        mei.mentions("C0GENERAL", "!stop").await;
        gate.hung_up().await;
        assert_eq!(thread.next_message().await.text(), "Stopped.");

        assert_eq!(mei.mentions_in(&thread, "hi").await.next_message().await.text(), "Hello again.");
        assert_eq!(world.model.requests().len(), 2);
    }

    async fn a_message_sent_during_a_run_is_read_at_the_next_step(world) {
        world.model.script([calls("shop__order_get", json!({"id": 1})), answers("In euros.")]);
        world.shop.hold("order_get");
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        let dm = mei.dms("what did order 1 cost?").await;
        world.shop.called(1).await;

        mei.dms("in euros, please").await;
        world.shop.release("order_get");
        assert_eq!(dm.next_message().await.text(), "In euros.");
        let request = world.model.last_request();
        assert_eq!(request.messages[2].role, Role::Tool);
        assert_has!(request.last_text(), "in euros, please");
    }
}

#[tokio::test]
async fn a_long_run_shows_what_it_does_with_a_stop_button_that_only_its_owner_can_press() {
    let world = World::new().await;
    world.configure("limits.seconds_before_status = 1");
    world.model.script([calls("shop__order_get", json!({"id": 41})), answers("Fine.")]);
    world.shop.hold("order_get");
    let _bot = world.serve().await;
    let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));

    let thread = mei.mentions("C0GENERAL", "check 41").await;
    let status = thread.next_message().await;
    thread.edited(&status, |status| status.text().contains("Look up an order: 41")).await;
    omar.clicks(&status, "Stop").await;
    assert_has!(thread.next_ephemeral(&omar).await.text(), "Only the person who asked");
    mei.clicks(&status, "Stop").await;

    world.shop.was_told_to_cancel().await;
    assert_eq!(thread.next_message().await.text(), "Stopped.");
    thread.deleted(&status).await;
    mei.clicks(&status, "Stop").await;
    assert_has!(thread.next_ephemeral(&mei).await.text(), "already over");
    mei.mentions_in(&thread, "never mind").await;
    thread.next_message_where(|message| message.text() == "Fine.").await;
    assert_has!(world.model.last_request().results()[0], "cancelled");
}

#[tokio::test]
async fn stopping_a_side_effect_leaves_its_outcome_to_the_person_and_starts_nothing_more() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "*", action = "allow" }]"#);
    world.model.script([
        orders_bolts().and_calls("shop__order_delete", json!({"id": 1})),
        answers("Understood."),
    ]);
    world.shop.hold("order_create");
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let dm = mei.dms("replace order 1").await;
    world.shop.called(1).await;

    mei.dms("!stop").await;
    assert_eq!(dm.next_message().await.text(), "Stopped.");
    mei.clicks(&dm.next_message().await, "It was done").await;
    assert_eq!(dm.next_message().await.text(), "Understood.");
    assert_eq!(world.shop.tools_called(), ["order_create"]);
}

#[tokio::test]
async fn stop_withdraws_an_open_request() {
    let world = World::new().await;
    world.model.script([orders_bolts(), answers("Hello.")]);

    assert_has!(
        world.chat(&["order bolts", "!stop", "!stop", "hi"]).await,
        "Stopped.",
        "Withdrawn.",
        "Nothing is running.",
        "Hello."
    );
    assert_has!(world.model.last_request().results()[0], "withdrew");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn new_waits_for_the_answer_before_it_but_a_stop_does_not_wait_for_new() {
    let world = World::new().await;
    let (first, second) = (Gate::new(), Gate::new());
    world.model.script([answers("One.").held(&first), answers("Two.").held(&second)]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    let dm = mei.dms("first").await;
    first.reached().await;
    mei.dms("!new second").await;
    first.release();
    assert_eq!(dm.next_message().await.text(), "One.");
    assert_has!(dm.next_message().await.text(), "new conversation");

    second.reached().await;
    assert_eq!(world.model.last_request().messages.len(), 1);
    mei.dms("!new").await;
    mei.dms("!stop").await;
    assert_eq!(dm.next_message().await.text(), "Stopped.");
    assert_has!(dm.next_message().await.text(), "new conversation");
}

#[tokio::test]
async fn the_status_card_and_a_tool_that_reads_the_store_do_not_block_each_other() {
    let world = World::new().await;
    world.configure("limits.seconds_before_status = 0");
    world.configure(r#"policy = [{ tool = "read_file", action = "ask" }]"#);
    world.model.script([calls("read_file", json!({"path": "/workspace/a"})), answers("None.")]);
    let bot = world.serve().await;
    let mei = world.slack.user("U0MEI");

    let dm = mei.dms("read it").await;
    let card = dm.next_message_where(|card| card.buttons().contains(&"Approve".into())).await;
    mei.clicks(&card, "Approve").await;
    dm.next_message_where(|message| message.text() == "None.").await;
    assert!(!bot.log().contains("ERROR"));
}
