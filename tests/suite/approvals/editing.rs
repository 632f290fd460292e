//! Tests editing a call that awaits approval: the edit is validated, checked against the policy
//! again, and clears the votes.

use serde_json::json;

use super::{code_in, code_in_message};
use crate::rig::{
    World, assert_has,
    chat::{Chat, Post, Spot},
    model::{Step, answers, calls},
    platforms::{PlatformKind, await_text, next_card, next_where, on_every_platform},
};

fn orders(quantity: u32) -> Step {
    calls("shop__order_create", json!({"item": " bolts\r\n", "quantity": quantity}))
}

async fn edits_quantity(
    chat: &dyn Chat,
    on: PlatformKind,
    who: &str,
    (spot, card): (&Spot, &Post),
    to: &str,
) {
    chat.click(who, card, "Edit").await;
    if on != PlatformKind::DingTalk {
        assert_eq!(chat.open_form(who).await[1].0, "Quantity");
        return chat.fill_form(who, &[("Quantity", to)]).await;
    }
    let picker = next_where(chat, spot, |post| post.buttons.contains(&"Quantity".into())).await;
    chat.click(who, &picker, "Quantity").await;
    chat.await_post(spot, &picker.id, &|post| post.text.contains("new value of Quantity")).await;
    chat.mention_in(who, spot, to).await;
}

async fn next_request(chat: &dyn Chat, spot: &Spot) -> Post {
    next_where(chat, spot, |post| post.buttons.contains(&"Approve".into())).await
}

on_every_platform! {
    async fn an_approvers_edit_needs_the_requesters_consent_and_clears_the_votes(world, chat, on) {
        let [lead, cfo] = ["lead", "cfo"].map(|name| chat.person(name));
        world.configure(&format!(r#"policy = [{{ tool = "shop__*", action = "ask", approvers = ["{lead}", "{cfo}"], quorum = 2 }}]"#));
        world.model.script([orders(500), answers("Ordered.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let first = next_card(chat, &spot).await;
        chat.click("lead", &first, "Approve").await;

        edits_quantity(chat, on, "cfo", (&spot, &first), "50").await;
        let consent = next_request(chat, &spot).await;
        assert_has!(consent.text, "needs your consent", "Cfo", "50");
        chat.await_post(&spot, &first.id, &|post| post.buttons.is_empty() && post.text.contains("Edited")).await;
        chat.click("cfo", &first, "Approve").await;
        chat.click("cfo", &consent, "Approve").await;
        chat.click("mei", &consent, "Approve").await;

        let second = next_request(chat, &spot).await;
        chat.click("cfo", &second, "Approve").await;
        chat.await_post(&spot, &second.id, &|post| post.text.contains("So far")).await;
        assert_eq!(world.shop.calls(), []);
        chat.click("lead", &second, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;
        assert_eq!(world.shop.calls(), [("order_create".into(), json!({"item": " bolts\r\n", "quantity": 50}))]);
        assert_has!(world.model.last_request().last_text(), "Cfo", "edited the arguments", "\"quantity\":50}");
    }

    async fn an_edit_that_does_not_fit_changes_nothing(world, chat, on) {
        world.model.script([orders(5), answers("Ordered.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;
        let card = next_card(chat, &spot).await;

        edits_quantity(chat, on, "mei", (&spot, &card), "0").await;
        assert_has!(chat.next_ephemeral_post("mei", &spot).await.text, "does not fit", "at least 1");
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;
        assert_eq!(world.shop.calls()[0].1["quantity"], 5);
    }
}

#[tokio::test]
async fn the_edited_call_is_judged_by_the_rule_that_it_now_falls_under() {
    let world = World::new().await;
    world.configure(
        r#"policy = [
            { tool = "shop__*", arguments.quantity.over = 1000, action = "deny", reason = "Too many." },
            { tool = "shop__*", arguments.quantity.over = 100, action = "ask", approvers = ["slack:U0LEAD"] },
        ]"#,
    );
    world.model.script([orders(5), answers("Refused.")]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let code = code_in_message(&mei.dms("order bolts").await.next_message().await);

    let card = mei.dms(&format!("!edit {code} quantity 500")).await.next_message().await;
    assert_has!(card.text(), "500", "May decide: <@U0LEAD>");
    let edit = format!("!edit {} quantity 5000", code_in_message(&card));
    assert_eq!(mei.dms(&edit).await.next_message().await.text(), "Refused.");
    assert_has!(world.model.last_request().last_text(), "Too many.");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn a_call_with_many_arguments_is_edited_one_at_a_time_and_only_where_its_card_is() {
    let world = World::new().await;
    let chat: &dyn Chat = &world.slack;
    let arguments =
        json!({"item": "bolts", "a": 1, "b": true, "c": ["x", "y,z"], "d": {"e": 1}, "f": "g"});
    world.model.script([calls("shop__order_create", arguments)]);
    let _bot = world.serve().await;
    let spot = chat.mention("mei", "buying", "order bolts").await;
    let card = next_card(chat, &spot).await;

    let elsewhere = chat.mention("mei", "general", &format!("!edit {}", code_in(&card))).await;
    assert_has!(chat.next_ephemeral_post("mei", &elsewhere).await.text, "where its card is");
    chat.click("omar", &card, "Edit").await;
    assert_has!(chat.next_ephemeral_post("omar", &spot).await.text, "not one of the people");

    chat.click("mei", &card, "Edit").await;
    let picker = next_card(chat, &spot).await;
    chat.click("mei", &picker, "C").await;
    assert_eq!(chat.open_form("mei").await, [("C".into(), r#"["x","y,z"]"#.into())]);
    chat.fill_form("mei", &[("C", r#"["y,z"]"#)]).await;
    let edited = next_request(chat, &spot).await.text;
    assert!(edited.contains("y,z") && !edited.contains("C 1"), "{edited}");
    world.settled().await;
    assert!(chat.posts(&spot).iter().all(|post| post.id != picker.id));
}

#[tokio::test]
async fn the_terminal_edits_by_one_question_after_another() {
    let world = World::new().await;
    world.model.script([orders(5), answers("Ordered.")]);

    assert_has!(world.chat(&["order bolts", "edit", "quantity", "1", "approve"]).await, "Ordered.");
    assert_eq!(world.shop.calls()[0].1["quantity"], 1);
}

#[tokio::test]
async fn a_typed_value_that_is_too_long_is_refused_like_any_message() {
    let world = World::new().await;
    world.model.script([orders(5), answers("Ordered.")]);

    let long = "x".repeat(1024 * 1024 + 1);
    let shown = world.chat(&["order bolts", "edit", "item", &long, "nuts", "approve"]).await;
    assert!(shown.contains("over 1 MiB"));
    assert_eq!(world.shop.calls()[0].1["item"], "nuts");
}
