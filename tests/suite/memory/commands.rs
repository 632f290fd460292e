//! Tests the chat commands `!memory` and `!forget`.

use serde_json::json;

use super::{extracts_with, keeps, run_extraction, says, says_in_new_session, world};
use crate::{
    rig::{
        World, assert_has,
        chat::Chat,
        platforms::{await_text, next_card, on_every_platform},
    },
    settings::sets,
};

on_every_platform! {
    async fn memory_is_listed_in_private_with_buttons_to_forget_and_to_use_everywhere(world, chat) {
        extracts_with(world, |_| json!({}));
        let long = format!("Is vegetarian, {}to the end", "and so on ".repeat(30));
        world.model.script([keeps("user", &long), keeps("notes", "Earns 7,000"), sets("currency: EUR")]);
        let _bot = world.serve().await;
        says(world, chat, ("mei", "dm"), "remember").await;

        let (room, dm) = (chat.mention("mei", "general", "!memory").await, chat.dm_of("mei"));
        let card = next_card(chat, &dm).await;
        let shown: String = chat.posts(&dm).iter().map(|post| post.text.clone()).collect();
        assert_has!(shown, "EUR", "Earns 7,000", "to the end", "Profile", "direct message");
        chat.click_in_row("mei", &card, 3, "Use everywhere").await;
        let question = next_card(chat, &dm).await;
        assert_has!(question.text, "vegetarian", "Anybody who reads my answers", "guests");
        assert!(!says(world, chat, ("mei", "ops"), "lunch?").await.contains("vegetarian"));
        chat.click("mei", &question, "Yes, use everywhere").await;
        await_text(chat, &dm, "I will use this in every room").await;
        chat.click_in_row("mei", &card, 2, "Forget").await;
        await_text(chat, &dm, "Forgotten").await;
        assert_eq!(chat.posts(&room), []);

        assert!(says(world, chat, ("mei", "general"), "lunch?").await.contains("vegetarian"));
        assert!(!says(world, chat, ("omar", "general"), "lunch?").await.contains("vegetarian"));
        assert!(!says_in_new_session(world, chat, "mei", "hello").await.contains("7,000"));
    }
}

#[tokio::test]
async fn forget_takes_a_fact_out_of_a_running_conversation_and_of_recall_and_says_what_stays() {
    let world = world().await;
    world.expect_epochs(2);
    extracts_with(
        &world,
        |_| json!({"facts": [{"store": "user", "text": "Has a daughter, Lily"}], "summary": "Talked of her child's school."}),
    );
    let _bot = world.serve().await;
    let chat = &world.slack;
    says(&world, chat, ("mei", "dm"), "my little one starts school next week").await;
    run_extraction(&world).await;
    let request = says_in_new_session(&world, chat, "mei", "which school did I talk of?").await;
    assert!(request.contains("Lily") && request.contains("child's school"));

    let dm = chat.dm("mei", "!forget lily").await;
    assert_has!(chat.next_post(&dm).await.text, "Forgotten", "conversation history");
    run_extraction(&world).await;
    let request = says(&world, chat, ("mei", "dm"), "ok").await;
    assert!(!request.contains("Lily") && !request.contains("child's school"));
    assert_eq!(world.database.texts("SELECT id FROM memories").await, [""; 0]);
    assert_eq!(
        world.database.texts("SELECT term FROM search_postings WHERE term LIKE 'lil%'").await,
        [""; 0]
    );
}

#[tokio::test]
async fn words_that_match_too_much_or_only_nearly_get_a_list_and_nobody_forgets_for_another() {
    let world = world().await;
    world.model.script(
        ["Ann", "Bob", "Cy", "Di", "Ed", "Flo"]
            .map(|name| keeps("notes", &format!("Works with {name}"))),
    );
    let _bot = world.serve().await;
    let chat = &world.slack;
    says(&world, chat, ("mei", "dm"), "remember").await;

    let dm = chat.dm("mei", "!forget works").await;
    assert_eq!(next_card(chat, &dm).await.text.matches("Works with").count(), 6);
    chat.dm("mei", "!forget that I know Bob").await;
    let card = next_card(chat, &dm).await;
    assert_eq!(card.text.matches("Works with").count(), 1);
    let code = chat.values(&card)[0].rsplit(':').next().unwrap().to_owned();
    for (command, answer) in [("forget", ""), ("share", ""), ("share", "yes")] {
        chat.next_post(&chat.dm("omar", &format!("!{command} {code} {answer}")).await).await;
    }
    assert_eq!(world.database.texts("SELECT id FROM memories WHERE room <> '*'").await.len(), 6);
}

#[tokio::test]
async fn a_blank_in_quotes_forgets_nothing() {
    let world = world().await;
    world.model.script([keeps("notes", "Works with Ann")]);
    let _bot = world.serve().await;
    let chat = &world.slack;
    says(&world, chat, ("mei", "dm"), "remember").await;

    chat.next_post(&chat.dm("mei", "!forget \" \"").await).await;
    assert_eq!(world.database.texts("SELECT id FROM memories WHERE room <> '*'").await.len(), 1);
}
