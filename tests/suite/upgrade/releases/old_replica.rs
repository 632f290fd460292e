//! Tests a rolling upgrade: a replica of the release in `TEAMHAND_OLD_BIN` keeps running while this
//! build upgrades its store.

use futures::future::join_all;

use crate::{
    context::wants_summary,
    rig::{
        Engine, World,
        bot::Bot,
        chat::Chat,
        model::answers,
        platforms::{await_text, next_card},
        required_variable,
    },
    upgrade::scene::orders,
};

const PEOPLE: [&str; 6] = ["ada", "ben", "ivy", "kai", "mei", "omar"];

/// Everybody writes this by DM, and gets its answer.
async fn all_say(world: &World, word: &str) {
    let says = async |who| {
        let dm = Chat::dm(&world.slack, who, word).await;
        await_text(&world.slack, &dm, &format!("Heard {word}.")).await;
    };
    join_all(PEOPLE.map(says)).await;
}

#[tokio::test]
#[ignore = "needs a released binary"]
async fn it_damages_and_halts_no_session() {
    let world = &World::on(Engine::Postgres).await;
    let chat = &world.slack;
    world.expect_epochs(usize::MAX);
    world.model.respond_with(|request| match request.last_text().lines().last().unwrap() {
        _ if wants_summary(request) => answers("## Goal\nSmall talk."),
        _ if request.last_text().contains("is receipt") => answers("Ordered."),
        "order" => orders("bolts"),
        // Long answers make a conversation worth compacting.
        word => answers(format!("Heard {word}.\n{}", "padding ".repeat(200))),
    });
    let old = world.program(&required_variable("TEAMHAND_OLD_BIN"), &["serve"]);
    let mut old = Bot::spawn(old).ready().await;
    all_say(world, "one").await;
    let before = Chat::mention(chat, "mei", "buying", "\norder").await;
    let old_card = next_card(chat, &before).await;
    world.settled().await;

    // Slack now hands each event to either of the two.
    let _new = world.serve().await;
    all_say(world, "two").await;
    let after = Chat::mention(chat, "omar", "buying", "\norder").await;
    let new_card = next_card(chat, &after).await;
    for (who, spot, card) in [("mei", &before, &old_card), ("omar", &after, &new_card)] {
        chat.click(who, card, "Approve").await;
        await_text(chat, spot, "Ordered.").await;
    }
    for who in PEOPLE {
        await_text(chat, &Chat::dm(chat, who, "!compact").await, "tokens").await;
    }
    all_say(world, "three").await;
    world.settled().await;
    if !old.has_exited() {
        old.kill().await;
    }
    all_say(world, "four").await;
    world.settled().await;

    assert!(world.model.last_request().contains("Small talk."));
    assert_eq!(world.shop.tools_called(), ["order_create"; 2]);
    for who in PEOPLE {
        let posts = chat
            .posts(&chat.dm_of(who))
            .into_iter()
            .map(|post| post.text.lines().next().unwrap().to_owned());
        let others = Vec::from_iter(posts.filter(|text| !text.contains("tokens")));
        assert_eq!(others, ["Heard one.", "Heard two.", "Heard three.", "Heard four."]);
    }
    assert_eq!([chat.posts(&before).len(), chat.posts(&after).len()], [2, 2]);
    let harmed = "SELECT key FROM sessions WHERE losses > 0
        UNION ALL SELECT outcome FROM runs WHERE outcome <> 'answered'";
    assert_eq!(world.database.texts(harmed).await, [""; 0]);
}
