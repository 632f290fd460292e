//! Tests that a forgotten fact does not come back through a search of the history.

use serde_json::json;

use super::{extracts_with, keeps, run_extraction, says, says_in_new_session};
use crate::{
    console::Tab,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls},
        on_both_stores,
        platforms::{await_text, next_card},
    },
};

const MEI: (&str, &str) = ("mei", "dm");

/// What `history_search` gives in a new conversation.
async fn found(world: &World, (who, room): (&str, &str), query: &str) -> String {
    world.model.script([calls("history_search", json!({"query": query}))]);
    let request = match room {
        "dm" => says_in_new_session(world, &world.slack, who, "look back").await,
        _ => says(world, &world.slack, (who, room), "look back").await,
    };
    request.last_text().to_owned()
}

async fn forgets(world: &World, words: &str) {
    let dm = world.slack.dm("mei", &format!("!forget {words}")).await;
    await_text(&world.slack, &dm, "Forgotten").await;
}

on_both_stores! {
    async fn the_exchange_that_a_fact_came_from_and_answers_that_repeat_it_leave_the_search(world) {
        world.expect_epochs(2);
        extracts_with(world, |_| json!({}));
        let (_bot, chat) = (world.serve().await, &world.slack);
        world.model.script([keeps("user", "Mei's locker code is 4711")]);
        says(world, chat, MEI, "four seven one one opens my gym cupboard").await;
        world.model.script([answers("Noted. It is 4711.")]);
        says(world, chat, ("mei", "general"), "how do I open it?").await;
        says(world, chat, MEI, "the gym is closed on Mondays").await;

        forgets(world, "locker").await;
        world.model.script([answers("Noted. You said 4711.")]);
        says(world, chat, MEI, "what was it again?").await;
        let result = found(world, MEI, "gym cupboard 4711").await;
        assert_has!(result, "closed on Mondays");
        assert!(!result.contains("4711") && !result.contains("cupboard"), "{result}");
        assert_eq!(world.database.tables_holding("locker code").await, ["journal"]);

        says(world, chat, MEI, "my locker code is 4711 after all").await;
        assert_has!(found(world, MEI, "locker").await, "4711 after all");
    }

    async fn an_extracted_fact_takes_only_its_own_messages_and_the_summaries_that_repeat_it(world) {
        world.expect_epochs(2);
        extracts_with(world, |asked| match asked["messages"].to_string() {
            said if said.contains("nuts") => json!({"facts": [{"text": "Has a severe allergy to peanuts"}]}),
            said if said.contains("头疼") => json!({"facts": [{"text": "Suffers from migraine"}]}),
            said if said.contains("lunch") => json!({"summary": "Planned lunch around her peanut allergy."}),
            _ => json!({}),
        });
        let (_bot, chat) = (world.serve().await, &world.slack);
        for talk in [&["my allergy rules out nuts", "book the Zurich train"][..], &["我经常头疼"], &["plan lunch"]] {
            for text in talk {
                says(world, chat, MEI, text).await;
            }
            run_extraction(world).await;
        }
        // Release 0.1.0 did not record when a fact's talk began.
        let as_format_1 = r#"UPDATE memories SET entry = replace(entry, '"covers_since"', '"unknown"')
            WHERE entry LIKE '%severe%' RETURNING id"#;
        assert_eq!(world.database.texts(as_format_1).await.len(), 1);

        forgets(world, "severe allergy").await;
        forgets(world, "migraine").await;
        let result = found(world, MEI, "nuts Zurich 头疼").await;
        assert_has!(result, "Zurich train");
        assert!(!result.contains("nuts") && !result.contains("头疼"), "{result}");
        assert!(!says_in_new_session(world, chat, "mei", "any idea for lunch?").await.contains("peanut"));
    }
}

#[tokio::test]
async fn a_button_the_console_and_the_memory_tool_forget_in_the_same_way() {
    let world = super::world().await;
    world.expect_epochs(3);
    let (bot, chat) = (world.serve().await, &world.slack);
    for (way, city) in [("button", "Oslo"), ("console", "Lisbon"), ("tool", "Quito")] {
        world.model.script([keeps("user", &format!("Was born in {city}"))]);
        says(&world, chat, MEI, &format!("I come from {city}")).await;
        assert_has!(found(&world, MEI, city).await, &format!("from {city}"));
        says_in_new_session(&world, chat, "mei", "hello").await;

        match way {
            "button" => {
                let list = next_card(chat, &chat.dm("mei", "!memory").await).await;
                chat.click("mei", &list, "Forget").await;
            }
            "console" => {
                let tab = Tab::of(&world, &bot, "slack:U0MEI").await;
                tab.press(&tab.get("memory").await.button("Forget")).await;
            }
            _ => {
                let removal = json!({"action": "remove", "target": "user", "old_text": city});
                world.model.script([calls("memory", removal), answers("Noted. Quito is gone.")]);
                says(&world, chat, MEI, "forget that I am from Quito").await;
            }
        }
        world.until_none("SELECT id FROM memories").await;
        assert_has!(found(&world, MEI, city).await, "Nothing matches");
    }
}

#[tokio::test]
async fn a_rooms_note_leaves_everybodys_search_of_that_room() {
    let world = super::world().await;
    world.expect_epochs(2);
    let (_bot, chat) = (world.serve().await, &world.slack);
    world.model.script([keeps("room", "The launch is called Bluebird")]);
    says(&world, chat, ("mei", "general"), "our launch is Bluebird").await;
    world.model.script([answers("Noted. It is Bluebird.")]);
    says(&world, chat, ("omar", "general"), "what is its name?").await;

    forgets(&world, "Bluebird").await;
    assert_has!(found(&world, ("omar", "general"), "Bluebird").await, "Nothing matches");
}
