//! Tests the journal across releases: its migration, and events that are too new for this build.

use super::{
    approves_old_order, assistant,
    fixture::{Source, Upgraded},
};
use crate::rig::{
    Engine, World, bot::Bot, chat::Chat, model::answers, on_both_stores, platforms::await_text,
};

async fn a_kill_in_the_migration_does_no_harm(engine: Engine) {
    let old = &Upgraded::load("format-1", Source::Database, engine).await;
    let (world, database) = (&old.world, &old.world.database);
    world.model.respond_with(assistant);
    let session = "INSERT INTO sessions (id, key, owner, room, route, place, lineage, last_seq, indexed_seq, created_at)
        SELECT 1000, 'long', owner, room, route, place, '[]', 60000, 60000, created_at FROM sessions WHERE id = 1 RETURNING key";
    let events = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
        INSERT INTO journal SELECT 1000, i, owner, room, run_id, event, created_at
        FROM n JOIN journal ON session_id = 1 AND seq = 1 + i % 3 RETURNING owner";
    database.texts(session).await;
    assert_eq!(database.texts(events).await.len(), 60_000);
    let all =
        "SELECT session_id || ' ' || seq || ' ' || event FROM journal ORDER BY session_id, seq";
    let before = database.texts(all).await;

    let bot = Bot::spawn(world.command(&["serve"]));
    bot.logs("migrating the journal").await;
    let begun = "SELECT kind FROM journal WHERE session_id = 1 AND kind IS NOT NULL";
    while database.texts(begun).await.is_empty() {}
    bot.kill().await;
    let pending = "SELECT owner FROM journal WHERE kind IS NULL";
    assert!(!database.texts(pending).await.is_empty(), "the kill came after the migration");

    assert!(world.run(&["runs", "list"], "").await.succeeded);
    assert!(database.texts(all).await == before);
    let misread = r#"SELECT event FROM journal WHERE kind IS NULL OR version <> 1
        OR event NOT LIKE '{"type":"' || kind || '"%'"#;
    assert_eq!(database.texts(misread).await, [""; 0]);
    let _bot = world.serve().await;
    approves_old_order(old, &world.slack, "kai", &world.slack.dm_of("kai"), "rivets").await;
}

#[tokio::test]
async fn a_kill_in_the_migration_does_no_harm_on_sqlite() {
    a_kill_in_the_migration_does_no_harm(Engine::Sqlite).await;
}

#[tokio::test]
async fn a_kill_in_the_migration_does_no_harm_on_postgres() {
    a_kill_in_the_migration_does_no_harm(Engine::Postgres).await;
}

on_both_stores! {
    async fn a_session_with_a_newer_event_is_left_alone_and_counts_no_loss(world) {
        world.model.respond_with(|_| answers("Noted."));
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = Chat::dm(chat, "mei", "hello").await;
        await_text(chat, &dm, "Noted.").await;
        world.settled().await;
        world.database.texts("UPDATE journal SET version = 999 WHERE kind = 'run_started' RETURNING kind").await;

        Chat::dm(chat, "mei", "are you there?").await;
        bot.logs("left to other replicas").await;
        await_text(chat, &Chat::dm(chat, "omar", "hello").await, "Noted.").await;
        let state = "SELECT losses || ' ' || fencing_token || ' ' || COALESCE(worker, 'free') FROM sessions
            WHERE owner = 'slack:U0MEI' AND due_at IS NOT NULL";
        assert_eq!(world.database.texts(state).await, ["0 2 free"]);

        // A replica that can read it answers, while the first is still running.
        world.database.texts("UPDATE journal SET version = 1 WHERE version = 999 RETURNING kind").await;
        let _newer = world.serve().await;
        assert_eq!(chat.next_post(&dm).await.text, "Noted.");
        assert_eq!(bot.log().matches("left to other replicas").count(), 1);
    }
}
