//! The chat: tabs, attachments, Stop, conversations and sources.

use serde_json::json;

use super::{code_for, orders, play, typed};
use crate::rig::{
    World,
    model::{Gate, answers, calls, streams},
};

#[tokio::test]
async fn eight_tabs_can_send_addresses_are_links_and_attachments_add_up() {
    let world = World::new().await;
    world.model.script([
        answers("It is at https://shop.example/bolts?size=6 or https://typed.example/a."),
        answers("Done."),
    ]);
    play(&world, &world.serve().await, &["tabsAndFiles"]).await;

    let has = |file| world.model.last_request().contains(&format!("the {file} file"));
    assert_eq!(["first", "second", "third"].map(has), [true, false, true]);
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn stop_keeps_the_text_and_the_time_and_view_shows_its_result() {
    let (world, writing, counting) = (World::new().await, Gate::new(), Gate::new());
    world.model.respond_with(move |request| match typed(request) {
        "write slowly" => streams(["The first half of it. "]).held_after_text(&writing),
        "delegate" => calls("delegate_task", json!({"tasks": [{"goal": "count slowly"}]})),
        "count slowly" => answers("Nine.").held(&counting),
        "write a lot" => answers(String::from_iter((1..=60).map(|nth| format!("Line {nth}\n\n")))),
        _ => answers("Done."),
    });
    play(&world, &world.serve().await, &["stopping"]).await;
}

#[tokio::test]
async fn each_conversation_has_its_own_history_and_older_posts_are_in_the_main_one() {
    let world = World::new().await;
    world.model.respond_with(orders);
    let bot = world.serve().await;
    let without_conversation = r#"INSERT INTO web_posts (key, owner, is_own, content, created_at)
        VALUES ('old', 'slack:U0MEI', 1, '{"notice":"written before the upgrade"}', 4102444800000) RETURNING key"#;
    world.database.texts(without_conversation).await;
    play(&world, &bot, &["conversations"]).await;

    let requests = world.model.requests();
    let topics = requests
        .iter()
        .map(|it| ["the first topic", "order bolts"].map(|topic| it.contains(topic)));
    assert_eq!(
        Vec::from_iter(topics),
        [[true, false], [false, true], [false, true], [true, false]]
    );
}

#[tokio::test]
async fn a_source_opens_at_its_section_for_a_reader_of_its_collection_only() {
    let world = World::new().await;
    world.write("handbook.md", "# Handbook\n\nWelcome.\n\n## Leave\n\nEveryone gets 25 days of vacation.\n\n## Equipment\n\nLaptops are replaced every three years.\n");
    world.configure("knowledge.hr.people = ['slack:U0MEI']");
    assert!(
        world.run(&["knowledge", "add", "--collection", "hr", "handbook.md"], "").await.succeeded
    );
    world.model.script([
        calls("knowledge_search", json!({"query": "vacation"})),
        answers("You get 25 days [kb:2]."),
    ]);
    let (bot, omar) = (world.serve().await, code_for(&world, "slack:U0OMAR").await);
    play(&world, &bot, &["sources", &omar]).await;
}
