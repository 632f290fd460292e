//! Tests a personal skill's versions: saving new ones, rolling back, and deleting.

use serde_json::json;

use super::{Actor, loads, saves, stored};
use crate::rig::{
    World, assert_has,
    model::{Gate, answers, calls},
    on_both_stores,
    platforms::await_text,
};

on_both_stores! {
    async fn each_version_has_its_own_audience_and_there_is_a_way_back_and_forth(world) {
        world.configure("limits.messages_per_minute = 100");
        let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
        let in_room = mei.in_room("buying");
        mei.approves(saves("review", "Reviews.", "The first way.")).await;
        mei.types("!skills restore review", "no earlier version").await;
        mei.types("!skills everywhere review", "Anybody who reads my answers").await;
        mei.types("!skills everywhere review 1 yes", "now works for you in every room").await;
        mei.approves(saves("Review", "Reviews.", "The second way.")).await;
        assert_has!(mei.reads("review").await, "The second way.");
        assert_has!(in_room.reads("review").await, "The first way.");

        mei.says("!skills").await;
        let list = mei.next_card_with("Go back").await;
        assert_has!(list.text, "version 2", "in direct messages only");
        for _ in 0..2 {
            mei.presses(&list, "Go back", "at version 1").await;
        }
        assert_has!(mei.result_of(loads("review")).await, "The first way.");
        assert!(world.model.last_request().contains("What you loaded as Review no longer holds"));
        mei.presses(&list, "Use everywhere", "is not in use").await;
        mei.types("!skills restore review 2", "at version 2").await;
        assert_has!(mei.reads("review").await, "The second way.");

        mei.types("!skills delete review 1", "`!help` shows this").await;
        mei.presses(&list, "View", "The second way.").await;
        mei.says("!skills view review 1").await;
        let card = mei.next_card_with("Delete").await;
        assert_has!(card.text, "The first way.", "Versions kept: 2, 1");
        mei.presses(&card, "Delete", "with all its versions").await;
        assert_has!(mei.result_of(loads("review")).await, "There is no skill");
        assert!(world.model.last_request().contains("no skills of their own here now"));
        assert_has!(in_room.reads("review").await, "There is no skill");
        assert!(stored(world).await.is_empty());

        let acts = world.database.texts("SELECT act FROM audit WHERE tool = 'skills' ORDER BY id").await;
        assert_eq!(acts, ["skill_shared", "skill_restored", "skill_restored", "skill_restored", "skill_deleted"]);
    }
}

#[tokio::test]
async fn a_skill_that_is_deleted_during_a_run_is_gone_from_the_next_message_on() {
    let world = &World::new().await;
    let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
    mei.approves(saves("review", "Reviews.", "The first way.")).await;
    let gate = Gate::new();
    world.model.script([answers("At last.").held(&gate), loads("review"), answers("Looked.")]);
    let dm = mei.says("think").await;
    gate.reached().await;
    mei.types("!skills delete review", "Deleted").await;
    mei.says("and now load it").await;
    gate.release();
    await_text(mei.chat, &dm, "Looked.").await;
    assert_has!(world.model.last_request().last_text(), "There is no skill");
}

#[tokio::test]
async fn fifty_skills_and_twenty_versions_of_each_are_kept() {
    let world = &World::new().await;
    world.configure(r#"policy = [{ tool = "save_skill", action = "allow" }]"#);
    let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
    let about = "It does one of many things. ".repeat(10);
    let versions = (1..=22).map(|nth| saves("skill-1", &about, &format!("Way {nth}.")));
    let others = (2..=51).map(|nth| saves(&format!("skill-{nth}"), &about, "Go."));
    world.model.script(versions.chain(others).chain([answers("Kept."), answers("Hello.")]));
    mei.types("keep them all", "Kept.").await;
    assert_has!(world.model.last_request().last_text(), "has 50 skills");
    let stored = stored(world).await;
    assert_eq!(stored.len(), 20 + 49);
    assert_has!(stored[0]["content"].as_str().unwrap(), "Way 3.");

    mei.types("hello", "Hello.").await;
    let news = world.model.last_request().last_text().to_owned();
    assert!(news.len() < 2_400 && news.contains("more, which find_tools finds"), "{news}");
    mei.types("!skills", "skill-9 ").await;
}

#[tokio::test]
async fn a_skill_that_is_deleted_during_an_approved_call_is_gone_from_the_next_message_on() {
    let world = &World::new().await;
    let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
    mei.approves(saves("review", "Reviews.", "The first way.")).await;
    let orders = calls("shop__order_create", json!({"item": "bolts"}));
    world.model.script([orders, loads("review"), answers("Looked.")]);
    let dm = mei.says("order bolts").await;
    let card = mei.next_card_with("Approve").await;
    world.shop.hold("order_create");
    world.settled().await;
    mei.chat.click("mei", &card, "Approve").await;
    world.shop.called(1).await;
    mei.types("!skills delete review", "Deleted").await;
    mei.says("and now load it").await;
    world.shop.release("order_create");
    await_text(mei.chat, &dm, "Looked.").await;
    assert_has!(world.model.last_request().last_text(), "There is no skill");
}
