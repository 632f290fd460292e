//! Tests the card that shows subagents' progress, and its View, Retry and Cancel buttons.

use serde_json::json;

use super::{
    delegates, delegates_tasks, does, live_card, reports, requests_of, script_agents, shows,
};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{Gate, answers, calls, fails},
        on_both_stores,
        platforms::{await_text, gives, next_card, next_where, on_every_platform},
    },
};

on_every_platform! {
    async fn view_retry_and_cancel_each_act_on_their_own_row(world, chat) {
        let gate = Gate::new();
        let held = gate.clone();
        script_agents(world, delegates(&["quick", "flaky", "stuck"]), move |goal, request| match goal {
            "quick" => answers("The whole of the quick result."),
            "flaky" if request.results().is_empty() => calls("shop__order_get", json!({"id": 7})),
            "flaky" if !request.last_text().contains("go on") => fails(400, json!({"error": {"message": "a passing fault"}})),
            "flaky" => answers("Second time lucky."),
            _ => answers("Never.").held(&held),
        });
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "go").await;
        let card = live_card(chat, &spot).await;
        let card = shows(chat, &spot, &card, &["done", "failed", "running"]).await;

        chat.click_in_row("mei", &card, 1, "View").await;
        assert_has!(chat.next_ephemeral_post("mei", &spot).await.text, "The whole of the quick result.");
        gate.reached().await;
        chat.click_in_row("mei", &card, 3, "Cancel").await;
        gate.hung_up().await;
        await_text(chat, &spot, "I have the reports.").await;
        assert_has!(reports(world)[2]["error"], "cancelled");

        chat.click_in_row("mei", &card, 2, "Retry").await;
        await_text(chat, &spot, "I have the reports.").await;
        assert!(reports(world).iter().map(|report| &report["answer"]).eq(["Second time lucky."]));
        assert_eq!(world.shop.tools_called(), ["order_get"]);
        shows(chat, &spot, &card, &["done", "done", "cancelled"]).await;
        chat.click_in_row("mei", &card, 2, "Retry").await;
        assert_has!(chat.next_ephemeral_post("mei", &spot).await.text, "has moved on");
    }

    async fn a_subagent_that_may_ask_gets_its_missing_fields_in_the_parents_thread(world, chat) {
        world.write("agents/orderer.yaml", "description: Orders\nprompt: Order it.\nmay_ask: true\n");
        let task = json!([{"goal": "order", "agent": "orderer"}]);
        script_agents(world, delegates_tasks(task), |_, request| does(request, calls("shop__order_create", json!({}))));
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order something").await;
        live_card(chat, &spot).await;

        gives(chat, "mei", &spot, &next_card(chat, &spot).await, &[("Item", "nuts")]).await;
        chat.click("mei", &next_card(chat, &spot).await, "Approve").await;
        await_text(chat, &spot, "I have the reports.").await;
        assert_eq!(world.shop.calls(), [("order_create".into(), json!({"item": "nuts"}))]);
        assert_eq!(requests_of(world, None).len(), 2);
    }
}

on_both_stores! {
    async fn stopping_the_parent_stops_them_all_however_deep(world) {
        world.configure("limits = { subagent_depth = 2, subagents_at_once = 1 }");
        let gate = Gate::new();
        let held = gate.clone();
        let tasks = json!([{"goal": "order"}, {"goal": "middle", "role": "orchestrator"}, {"goal": "stuck"}, {"goal": "queued"}]);
        script_agents(world, delegates_tasks(tasks), move |goal, request| match goal {
            "order" => does(request, orders_bolts()),
            "middle" => does(request, delegates(&["stuck"])),
            _ => answers("Too late.").held(&held),
        });
        let _bot = world.serve().await;
        let chat = &world.slack;
        let spot = chat.mention("mei", "buying", "go").await;
        let (card, request, inner) = (live_card(chat, &spot).await, chat.next_post(&spot).await, live_card(chat, &spot).await);
        world.model.wait_for_requests(5).await;

        chat.mention("mei", "buying", "!stop").await;
        let card = shows(chat, &spot, &card, &["cancelled"; 4]).await;
        shows(chat, &spot, &inner, &["cancelled"]).await;
        chat.click("mei", &request, "Approve").await;
        world.settled().await;
        assert_eq!(chat.posts(&spot)[3..].iter().map(|post| &post.text).collect::<Vec<_>>(), ["Stopped."]);
        assert_eq!((world.model.requests().len(), world.shop.calls().len()), (5, 0));

        gate.release();
        chat.click_in_row("mei", &card, 4, "Retry").await;
        await_text(chat, &spot, "I have the reports.").await;
        assert!(reports(world).iter().map(|report| &report["goal"]).eq(["queued"]));
    }
}

#[tokio::test]
async fn only_the_requester_and_an_admin_in_the_room_can_steer() {
    let (world, gate) = (World::new().await, Gate::new());
    world.configure(r#"admins = ["slack:U0ADMIN"]"#);
    script_agents(&world, delegates(&["stuck"]), move |_, _| answers("Never.").held(&gate));
    let _bot = world.serve().await;
    let chat = &world.slack;
    let spot = chat.mention("mei", "buying", "go").await;
    let card = live_card(chat, &spot).await;

    for label in ["View", "Cancel"] {
        chat.click_in_row("omar", &card, 1, label).await;
        assert_has!(
            chat.next_ephemeral_post("omar", &spot).await.text,
            "Only the person who asked"
        );
    }
    let code = chat.values(&card)[0].split(':').nth(1).unwrap().to_owned();
    let dm = chat.dm("admin", &format!("!view {code} 1")).await;
    assert_has!(chat.next_post(&dm).await.text, "Only the person who asked");
    chat.mention_in("admin", &spot, &format!("!cancel {code} 1")).await;
    shows(chat, &spot, &card, &["cancelled"]).await;
}

#[tokio::test]
async fn a_side_effect_that_a_cancel_cuts_off_goes_to_a_person_and_the_task_stays_cancelled() {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "shop__*", action = "allow" }]"#);
    world.shop.hold("order_create");
    script_agents(&world, delegates(&["order"]), |_, request| does(request, orders_bolts()));
    let _bot = world.serve().await;
    let chat = &world.slack;
    let spot = chat.mention("mei", "buying", "go").await;
    let card = live_card(chat, &spot).await;
    world.shop.called(1).await;

    futures::join!(
        chat.click_in_row("mei", &card, 1, "Cancel"),
        chat.click_in_row("mei", &card, 1, "Cancel")
    );
    let outcome = next_where(chat, &spot, |post| post.text.contains("Outcome unknown")).await;
    await_text(chat, &spot, "I have the reports.").await;
    assert_has!(reports(&world)[0]["error"], "may have taken effect");
    chat.click("mei", &outcome, "It was done").await;
    await_text(chat, &spot, "I have the reports.").await;
    assert_has!(reports(&world)[0]["error"], "confirms that it took effect");
    assert_eq!(requests_of(&world, Some("order")).len(), 1);

    world.model.script([orders_bolts()]);
    chat.mention_in("mei", &spot, "do it yourself").await;
    assert_has!(chat.next_post(&spot).await.text, "Asked by", "was cut off earlier");
    assert_eq!(world.shop.calls().len(), 1);
}

#[tokio::test]
async fn a_typed_reply_reaches_the_subagent_that_asked_and_the_parent_too() {
    let world = World::new().await;
    world.write("agents/helper.yaml", "description: Helps\nprompt: Help.\nmay_ask: true\n");
    let task = json!([{"goal": "ask", "agent": "helper"}]);
    script_agents(&world, delegates_tasks(task), |_, request| {
        does(request, calls("clarify", json!({"question": "Which city?"})))
    });
    let _bot = world.serve().await;
    let dm = world.slack.dm("mei", "go").await;
    await_text(&world.slack, &dm, "Which city?").await;

    world.slack.dm("mei", "Oslo, please").await;
    await_text(&world.slack, &dm, "I have the reports.").await;
    assert_has!(reports(&world)[0]["answer"], "Oslo, please");
    assert_has!(
        requests_of(&world, None)[1].texts(crate::rig::model::Role::User)[1],
        "has been given their next message",
        "Oslo, please"
    );
}

#[tokio::test]
async fn a_stop_reaches_a_retried_subagent_whose_orchestrator_has_ended() {
    let (world, gate) = (World::new().await, Gate::new());
    world.configure("limits.subagent_depth = 2");
    let held = gate.clone();
    script_agents(
        &world,
        delegates_tasks(json!([{"goal": "middle", "role": "orchestrator"}])),
        move |goal, request| match goal {
            "middle" => does(request, delegates(&["bottom"])),
            _ if request.last_text().contains("go on") => answers("Too late.").held(&held),
            _ => fails(400, json!({"error": {"message": "a passing fault"}})),
        },
    );
    let _bot = world.serve().await;
    let chat = &world.slack;
    let spot = chat.mention("mei", "buying", "go").await;
    let (_, inner) = (live_card(chat, &spot).await, live_card(chat, &spot).await);
    await_text(chat, &spot, "I have the reports.").await;
    chat.click_in_row("mei", &shows(chat, &spot, &inner, &["failed"]).await, 1, "Retry").await;
    gate.reached().await;

    chat.mention("mei", "buying", "!stop").await;
    shows(chat, &spot, &inner, &["cancelled"]).await;
    world.settled().await;
    assert_eq!(chat.posts(&spot).last().unwrap().text, "Stopped.");
}
