//! Tests promoting a personal skill to a team skill.

use super::{Actor, saves};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    on_both_stores,
    platforms::{await_text, on_every_platform},
};

fn set_admins(world: &World, chat: &dyn Chat, admins: &[&str]) {
    let admins: Vec<_> = admins.iter().map(|name| chat.person(name)).collect();
    world.configure(&format!("admins = {admins:?}\nlimits.messages_per_minute = 100"));
}

on_every_platform! {
    async fn an_admin_reads_an_offer_promotes_it_and_takes_it_back(world, chat) {
        set_admins(world, chat, &["ana"]);
        let _bot = world.serve().await;
        let [mei, omar, ana] = ["mei", "omar", "ana"].map(|who| Actor::of(world, chat, who));
        mei.approves(saves("review", "Reviews code.", "Tests first.")).await;
        mei.says("!skills view review").await;
        mei.presses(&mei.next_card_with("Offer").await, "Offer", "The admins have the full text").await;

        let offer = ana.next_card_with("Promote").await;
        assert_has!(ana.has_read(), "offers the team", "Reviews code.\n---\nTests first.");
        assert_has!(omar.reads("review").await, "There is no skill");
        chat.click("ana", &offer, "Promote").await;
        await_text(chat, &chat.dm_of("mei"), "is now a team skill").await;
        assert_has!(omar.reads("review").await, "Tests first.");
        assert_has!(world.model.last_request().system, "- review: Reviews code.");

        let promoted = chat.await_post(&chat.dm_of("ana"), &offer.id, &|post| post.buttons == ["Take back"]).await;
        ana.presses(&promoted, "Take back", "no longer a team skill").await;
        assert_has!(omar.reads("review").await, "There is no skill");
        assert_has!(mei.reads("review").await, "Tests first.");
    }
}

on_both_stores! {
    async fn the_team_gets_exactly_the_version_that_was_offered_and_keeps_it(world) {
        let chat = &world.slack;
        set_admins(world, chat, &["ana", "li"]);
        let bot = world.serve().await;
        let [mei, omar, ana, li] = ["mei", "omar", "ana", "li"].map(|who| Actor::of(world, chat, who));
        omar.approves(saves("review", "His.", "Omar's way.")).await;
        mei.approves(saves("review", "Reviews code.", "The offered way.")).await;
        mei.types("!skills offer review", "The admins have").await;
        mei.types("!skills offer review", "already on offer").await;
        let (offer, copy) = (ana.next_card_with("Promote").await, li.next_card_with("Promote").await);
        let code = chat.values(&offer)[0].rsplit(':').next().unwrap().to_owned();
        mei.types(&format!("!skills promote {code}"), "Only an admin").await;
        mei.approves(saves("review", "Reviews code.", "A private way.")).await;
        chat.click("ana", &offer, "Promote").await;
        li.presses(&copy, "Decline", "already decided").await;
        world.settled().await;
        bot.kill().await;

        let _other = world.serve().await;
        assert_has!(world.run(&["skills", "list"], "").await.stdout, "Reviews code.");
        mei.approves(saves("review", "Reviews code.", "A later way.")).await;
        assert_has!(world.model.last_request().last_text(), "still used instead");
        for actor in [mei, omar, li.in_room("buying")] {
            assert_has!(actor.reads("review").await, "The offered way.");
        }
        assert_has!(li.result_of(saves("review", "Hers.", "Go.")).await, "The team has a skill named");
        omar.types("!skills", "the team's skill of this name is used instead").await;
        omar.types("!skills retract review", "Only an admin").await;

        omar.types("!skills offer review", "The admins have").await;
        let offer = ana.next_card_with("Promote").await;
        assert_has!(offer.text, "would replace");
        chat.click("ana", &offer, "Decline").await;
        await_text(chat, &chat.dm_of("omar"), "declined").await;
        mei.types("!skills offer review", "version 3").await;
        chat.click("ana", &ana.next_card_with("Promote").await, "Promote").await;
        await_text(chat, &chat.dm_of("mei"), "Version 3").await;
        mei.types("!skills offer review 2", "The admins have").await;
        let withdrawn = ana.next_card_with("Promote").await;
        mei.types("!skills delete review", "Deleted").await;
        ana.presses(&withdrawn, "Promote", "withdrawn").await;
        assert_has!(omar.reads("review").await, "A later way.");

        li.types("!skills retract review", "no longer a team skill").await;
        assert_has!(omar.reads("review").await, "Omar's way.");
        let by_admins = world.database.texts("SELECT act || ' ' || actor FROM audit
            WHERE act IN ('skill_promoted', 'skill_declined', 'skill_retracted') ORDER BY id").await;
        let expected = [("promoted", "ana"), ("declined", "ana"), ("promoted", "ana"), ("retracted", "li")];
        assert_eq!(by_admins, expected.map(|(act, who)| format!("skill_{act} {}", chat.person(who))));
    }
}

#[tokio::test]
async fn without_an_admin_the_person_is_told_why_it_cannot_be_offered() {
    let world = &World::new().await;
    let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
    mei.approves(saves("review", "Reviews code.", "Tests first.")).await;
    mei.types("!skills offer review", "There is no admin").await;
}

#[tokio::test]
async fn with_admins_only_on_the_terminal_the_person_is_told_that_no_offer_reaches_them() {
    let world = &World::new().await;
    world.configure(r#"admins = ["terminal:ana"]"#);
    let (_bot, mei) = (world.serve().await, Actor::of(world, &world.slack, "mei"));
    mei.approves(saves("review", "Reviews code.", "Tests first.")).await;
    mei.types("!skills offer review", "every admin here is on the terminal").await;
}
