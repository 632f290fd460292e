//! Tests who can see a personal skill, and in which rooms.

use serde_json::json;

use super::{Actor, manifest, saves, stored, text_in};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{answers, calls},
    on_both_stores,
    platforms::await_text,
};

/// Tries every way to the skill. Returns the whole request, and the results alone.
async fn tries_to_read(actor: Actor<'_>, name: &str) -> (String, String) {
    let step = calls("load_skill", json!({"name": name}))
        .and_calls("find_tools", json!({"query": "plans"}))
        .and_calls("list_files", json!({"path": "/skills"}))
        .and_calls("read_file", json!({"path": format!("/skills/{name}/SKILL.md")}))
        .and_calls("run_skill_script", json!({"skill": name, "script": "a.sh"}))
        .and_calls(
            "execute",
            json!({"command": format!("cat /skills/{name}/*.md /skills/*/*.md")}),
        );
    actor.result_of(step).await;
    let request = actor.world.model.last_request();
    let results = request.results();
    (request.body.clone(), results[results.len() - 6..].join("\n").replace(name, "NAME"))
}

on_both_stores! {
    async fn outside_its_audience_a_skill_is_like_one_that_does_not_exist(world) {
        let (_bot, chat) = (world.serve().await, &world.slack);
        let (mei, omar) = (Actor::of(world, chat, "mei"), Actor::of(world, chat, "omar"));
        mei.approves(saves("quiet", "DM-CANARY plans.", "DM-CANARY body.")).await;
        mei.in_room("finance").approves(saves("ledger", "ROOM-CANARY plans.", "ROOM-CANARY body.")).await;

        let (_, no_such_skill) = tries_to_read(omar, "absent").await;
        for outsider in [omar, omar.in_room("finance"), mei.in_room("buying")] {
            for name in ["quiet", "ledger"] {
                let (request, results) = tries_to_read(outsider, name).await;
                assert!(!request.contains("CANARY"), "{request}");
                assert_eq!(results, no_such_skill);
                let spot = outsider.says(&format!("!skill {name}")).await;
                await_text(chat, &spot, "I have no skill").await;
            }
        }
        let (request, _) = tries_to_read(mei.in_room("finance"), "quiet").await;
        assert!(!request.contains("DM-CANARY") && request.contains("ROOM-CANARY plans."));
        assert_has!(mei.in_room("finance").reads("ledger").await, "ROOM-CANARY body.");
        assert_has!(mei.reads("ledger").await, "ROOM-CANARY body.");
        assert_has!(tries_to_read(mei, "quiet").await.1, "DM-CANARY body.");

        let room = mei.in_room("buying").says("!skills").await;
        let list = mei.next_card_with("View").await;
        assert_has!(list.text, "ledger", "quiet");
        mei.in_room("buying").says("!skills view quiet").await;
        let card = mei.next_card_with("Delete").await;
        omar.approves(saves("his", "His.", "Go.")).await;
        omar.says("!skills").await;
        let his = omar.next_card_with("View").await;
        for value in chat.values(&card).iter().chain(&chat.values(&list)) {
            chat.click_value("omar", &his, value).await;
            await_text(chat, &chat.dm_of("omar"), "no such skill").await;
        }
        omar.types("!skills view quiet", "no such skill").await;
        world.settled().await;
        assert!(!(omar.has_read() + &text_in(chat, &room)).contains("CANARY"));
        assert_eq!(stored(world).await.len(), 3);
    }
}

#[tokio::test]
async fn a_named_subagent_starts_with_it_for_its_owner_within_its_audience_and_saves_none() {
    let world = &World::new().await;
    for name in ["checker", "writer"] {
        world.write(&format!("agents/{name}.yaml"), "description: Helps\nprompt: Help.\n");
    }
    let (_bot, chat) = (world.serve().await, &world.slack);
    let (mei, omar) = (Actor::of(world, chat, "mei"), Actor::of(world, chat, "omar"));
    let content = manifest("strict", "Checks strictly.", "CANARY: check twice.");
    mei.approves(calls("save_skill", json!({"content": content, "agent": "Checker"}))).await;
    assert_has!(mei.has_read(), "agent: checker");

    for (actor, agent, has_it) in [
        (mei, "checker", true),
        (mei, "writer", false),
        (mei.in_room("buying"), "checker", false),
        (omar, "checker", false),
    ] {
        world.model.script([
            calls("delegate_task", json!({"tasks": [{"goal": "look", "agent": agent}]})),
            saves("its-own", "Its own.", "Go."),
            answers("A report."),
            answers("All done."),
        ]);
        await_text(chat, &actor.says("delegate it").await, "All done.").await;
        let requests = world.model.requests();
        let subagents = &requests[requests.len() - 2];
        assert_eq!(subagents.messages[0].text.contains("CANARY: check twice."), has_it);
        assert_has!(subagents.last_text(), "may not use save_skill");
    }
    assert_eq!(stored(world).await.len(), 1);
}
