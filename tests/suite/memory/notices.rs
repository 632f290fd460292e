//! Tests the card that shows a run's changes to memory, and Use everywhere.

use serde_json::json;

use super::{extracts_with, keeps, says, says_in_new_session, world};
use crate::{
    console::Tab,
    rig::{
        World, assert_has,
        chat::{Chat, Post, Spot},
        model::{Gate, Step, calls},
        on_both_stores,
        platforms::{await_text, next_card, next_where, on_every_platform},
    },
};

const SHARED: &str = "SELECT entry FROM memories WHERE room = '*'";

fn reads_outside_content() -> Step {
    calls("shop__order_get", json!({"id": 1}))
}

fn removes(target: &str, part: &str) -> Step {
    calls("memory", json!({"action": "remove", "target": target, "old_text": part}))
}

/// The cards that stand there once the run has answered.
async fn cards(world: &World, chat: &dyn Chat, spot: &Spot) -> Vec<Post> {
    await_text(chat, spot, "Noted.").await;
    world.settled().await;
    chat.posts(spot).into_iter().filter(|post| !post.buttons.is_empty()).collect()
}

on_every_platform! {
    async fn several_notes_share_one_card_whose_undo_takes_all_back(world, chat) {
        extracts_with(world, |_| json!({}));
        world.model.script([keeps("room", "Deploys freeze on Fridays"), reads_outside_content(), keeps("notes", "Order 1 is late"), keeps("settings", "output_format: bullets")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "ops", "note these").await;
        let [card] = cards(world, chat, &spot).await.try_into().unwrap();
        assert_has!(card.text, "Mei", "Fridays", "outside content", "Order 1 is late", "Format of answers: bullets");
        assert_has!(world.model.last_request().last_text(), "do not repeat it");
        chat.click("mei", &card, "Undo").await;
        chat.await_post(&spot, &card.id, &|post| post.buttons.is_empty() && post.text.contains("Undone")).await;
        assert_eq!(world.database.texts("SELECT id FROM memories UNION ALL SELECT name FROM preferences").await, [""; 0]);
    }

    async fn a_preference_of_style_follows_its_person_after_their_one_click(world, chat) {
        extracts_with(world, |_| json!({}));
        world.model.script([keeps("style", "Says members, not users"), keeps("user", "Is vegetarian")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "ops", "say members, not users").await;
        let [card] = cards(world, chat, &spot).await.try_into().unwrap();
        assert_has!(card.text, "Says members, not users", "Anybody who reads my answers");
        assert!(card.buttons == ["Use everywhere"] && !card.text.contains("vegetarian"), "{card:#?}");
        assert_eq!(world.model.requests().len(), 3);

        chat.click("omar", &card, "Use everywhere").await;
        assert_has!(chat.next_ephemeral_post("omar", &spot).await.text, "Only the person");
        assert!(!says(world, chat, ("mei", "buying"), "hello").await.contains("Says members"));
        chat.click("mei", &card, "Use everywhere").await;
        chat.await_post(&spot, &card.id, &|post| post.buttons.is_empty() && post.text.contains("now used everywhere")).await;
        let elsewhere = says(world, chat, ("mei", "general"), "hello").await;
        assert!(elsewhere.contains("Says members") && !elsewhere.contains("vegetarian"));
        assert!(!says(world, chat, ("omar", "general"), "hello").await.contains("Says members"));
    }

    async fn the_list_names_rooms_and_a_typed_share_asks_in_private_first(world, chat) {
        extracts_with(world, |_| json!({}));
        world.model.script([keeps("notes", "Owns the billing service")]);
        let _bot = world.serve().await;
        says(world, chat, ("mei", "ops"), "that one is mine").await;
        let dm = chat.dm("mei", "!memory").await;
        let list = next_card(chat, &dm).await;
        assert!(list.text.contains("#ops") && !list.text.contains(&chat.room("ops")), "{list:#?}");

        let code = chat.values(&list)[0].rsplit(':').next().unwrap().to_owned();
        let room = chat.mention("mei", "general", &format!("!share {code}")).await;
        next_where(chat, &dm, |post| post.text.contains("Anybody who reads my answers")).await;
        assert_eq!((chat.posts(&room), world.database.texts(SHARED).await), (vec![], vec![]));
        await_text(chat, &chat.dm("mei", &format!("!share {code} yes")).await, "I will use this in every room").await;
        assert_eq!(world.database.texts(SHARED).await.len(), 1);
    }
}

on_both_stores! {
    async fn a_fooled_model_cannot_hide_a_change_behind_later_ones(world) {
        extracts_with(world, |_| json!({}));
        world.expect_epochs(3);
        let (_bot, chat): (_, &dyn Chat) = (world.serve().await, &world.slack);
        world.model.script([keeps("user", "Prefers supplier Honest")]);
        says(world, chat, ("mei", "dm"), "remember").await;
        let replaces = json!({"action": "replace", "target": "user", "old_text": "Honest", "content": "A dummy"});
        world.model.script([reads_outside_content(), calls("memory", replaces), removes("user", "dummy"), keeps("notes", "Buys from Shady")]);
        let fillers = (0..20).map(|nth| json!({"action": "add", "target": "notes", "content": format!("Filler {nth}.")}));
        world.model.script([fillers.fold(Step::default(), |step, filler| step.and_calls("memory", filler))]);
        let dm = chat.dm("mei", "look at order 1").await;
        let [first, second] = cards(world, chat, &dm).await.try_into().unwrap();
        assert_has!(first.text, "Removed: Prefers supplier Honest", "Added: Buys from Shady");
        assert_eq!(format!("{}{}", first.text, second.text).matches("Filler").count(), 20);

        world.model.script([removes("notes", "Filler 0.")]);
        says(world, chat, ("mei", "dm"), "forget that one").await;
        chat.click("mei", &first, "Undo").await;
        chat.await_post(&dm, &first.id, &|post| post.text.contains("Undone")).await;
        let request = says_in_new_session(world, chat, "mei", "hello").await;
        assert!(request.contains("Honest") && !request.contains("Shady") && !request.contains("dummy"));
    }

    async fn a_click_covers_only_the_preferences_that_its_card_showed(world) {
        extracts_with(world, |_| json!({}));
        let (_bot, chat, gate): (_, &dyn Chat, _) = (world.serve().await, &world.slack, Gate::new());
        world.model.script([reads_outside_content(), keeps("style", "Says members"), keeps("style", "Earns 7,000").held(&gate)]);
        let dm = chat.dm("mei", "say members").await;
        let seen = next_card(chat, &dm).await;
        assert_eq!(seen.buttons, ["Undo", "Use everywhere"]);
        assert_eq!(seen.text.matches("Says members").count(), 1);
        gate.release();
        assert_has!(cards(world, chat, &dm).await[0].text, "Earns 7,000");
        chat.click("mei", &seen, "Use everywhere").await;
        chat.await_post(&dm, &seen.id, &|post| post.text.contains("now used everywhere")).await;
        let [shared] = world.database.texts(SHARED).await.try_into().unwrap();
        assert_has!(shared, "Says members");
    }
}

#[tokio::test]
async fn a_note_that_the_person_asked_for_gets_only_the_answer_and_the_console_asks_before_sharing()
{
    let world = world().await;
    world.model.script([keeps("user", "Is vegetarian"), keeps("notes", "Owns billing")]);
    let (bot, chat) = (world.serve().await, &world.slack);
    says(&world, chat, ("mei", "dm"), "remember").await;
    assert_eq!(chat.posts(&chat.dm_of("mei")).len(), 1);

    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    let question = mei.open_form(&mei.get("memory").await.button("Use everywhere")).await;
    assert_has!(question.body, "Who may learn of it", "Owns billing");
    assert_eq!(world.database.texts(SHARED).await, [""; 0]);
    mei.post(
        "press",
        &[("back", "memory"), ("form", &question.all(r#"name="form" value="([^"]+)""#)[0])],
    )
    .await;
    assert_eq!(world.database.texts(SHARED).await.len(), 1);
}
