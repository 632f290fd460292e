//! Tests erasing a person with `teamhand forget`, and deleting old data by retention.

use serde_json::json;

use super::{extracts_with, keeps, linking::links, run_extraction, says, says_in_new_session};
use crate::{
    personal_skills::saves,
    rig::{
        World, assert_has,
        chat::Chat,
        model::{answers, calls},
        on_both_stores,
        platforms::{PlatformKind, await_text, fake, next_card},
        redis::Redis,
    },
    settings::sets,
};

/// Leaves the word in every kind of thing that is kept.
async fn store_everywhere(world: &World, who: &str, word: &str) {
    let chat = &world.slack;
    world.model.script([
        keeps("user", word),
        sets("currency: EUR"),
        calls("write_file", json!({"path": "a.txt", "content": word})),
        calls("schedule", json!({"task": word, "at": "2099-01-01T09:00", "time_zone": "UTC"})),
        calls("delegate_task", json!({"tasks": [{"goal": word}]})),
        answers(word),
        calls("history_search", json!({"query": word})),
        keeps("notes", word),
        saves("mine", word, word),
    ]);
    let dm = chat.dm(who, &format!("remember {word} {}", "and so on ".repeat(400))).await;
    let card = crate::rig::platforms::next_where(chat, &dm, |post| {
        post.buttons.contains(&"Approve".into())
    })
    .await;
    chat.click(who, &card, "Approve").await;
    await_text(chat, &dm, "Noted.").await;
    says(world, chat, (who, "dm"), "and now?").await;
    await_text(chat, &chat.dm(who, "!compact").await, "Compacted").await;
    world.model.script([keeps("room", word)]);
    says(world, chat, (who, &format!("of{who}")), word).await;
    world.model.script([calls("shop__order_create", json!({"item": word}))]);
    next_card(chat, &chat.dm(who, "order it").await).await;
    run_extraction(world).await;
}

on_both_stores! {
    async fn forget_erases_all_of_one_person_and_nothing_of_another(world) {
        let (redis, discord) = (Redis::start().await, fake(PlatformKind::Discord).await);
        world.configure(&redis.setting());
        world.add(discord.clone());
        world.expect_epochs(9);
        extracts_with(world, |asked| json!({"summary": asked["messages"][0]}));
        let _bot = world.serve().await;
        store_everywhere(world, "mei", "zebrafish").await;
        store_everywhere(world, "omar", "okapi").await;
        links(&world.slack, &*discord, "mei").await;
        says(world, &*discord, ("mei", "dm"), "zebrafish here too").await;
        world.settled().await;
        world.until_none("SELECT key FROM sessions WHERE indexed_seq < last_seq AND lineage = '[]'").await;
        let of_omar = world.database.tables_holding("okapi").await;
        assert!(world.database.tables_holding("zebrafish").await.len() >= 10 && redis.contents().await.contains("zebrafish"));

        for answer in ["", "no\n"] {
            assert!(!world.run(&["forget", "slack:U0MEI"], answer).await.succeeded);
        }
        assert!(!world.database.tables_holding("zebrafish").await.is_empty());
        assert_has!(world.run(&["forget", "slack:U0MEI", "--yes"], "").await.stdout, "Erased", &discord.person("mei"));
        for trace in ["zebrafish", "U0MEI", &discord.person("mei")] {
            assert_eq!(world.database.tables_holding(trace).await, [""; 0], "{trace}");
            assert!(!redis.contents().await.contains(trace));
            for file in std::fs::read_dir(world.path("data")).unwrap() {
                assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(trace));
            }
        }
        assert_eq!(world.database.tables_holding("okapi").await, of_omar);
        assert!(!says(world, &world.slack, ("mei", "dm"), "who am I?").await.contains("zebrafish"));
    }

    async fn retention_takes_old_history_archives_and_files_and_leaves_the_stores(world) {
        extracts_with(world, |_| json!({"summary": "Spoke of a zebrafish."}));
        world.model.script([keeps("user", "Likes tea"), calls("write_file", json!({"path": "a.txt", "content": "zebrafish"}))]);
        let bot = world.serve().await;
        says(world, &world.slack, ("mei", "dm"), "I saw a zebrafish").await;
        run_extraction(world).await;
        world.until_none("SELECT key FROM sessions WHERE indexed_seq < last_seq").await;
        for table in ["journal", "history", "outbox"] {
            world.database.texts(format!("UPDATE {table} SET created_at = created_at - 31 * 86400000.0 RETURNING owner").leak()).await;
        }
        world.database.texts("UPDATE runs SET started_at = 1, ended_at = 1 RETURNING owner").await;
        world.database.texts("UPDATE files SET changed_at = 1 RETURNING owner").await;
        world.database.texts("UPDATE memories SET changed_at = 1 RETURNING owner").await;
        says(world, &world.slack, ("omar", "dm"), "I saw an okapi").await;
        world.settled().await;
        bot.kill().await;

        world.configure("retention = { history_days = 30, archive_days = 30, files_days = 30 }");
        let _bot = world.serve().await;
        world.until_none("SELECT id FROM memories WHERE standing = 'archive'").await;
        assert_eq!(world.database.tables_holding("zebrafish").await, [""; 0]);
        assert!(says(world, &world.slack, ("omar", "dm"), "hello").await.contains("okapi"));
        let request = says(world, &world.slack, ("mei", "dm"), "hello").await;
        assert!(request.contains("Likes tea") && request.messages.len() == 1);
        says_in_new_session(world, &world.slack, "mei", "hello").await;
    }
}
