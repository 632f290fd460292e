//! Tests that this build handles the outbox rows which an earlier release left.

use super::fixture::{Source, Upgraded};
use crate::rig::{Engine, assert_has, chat::Chat, platforms::next_where};

async fn refused_rows_are_cleared_and_a_large_file_is_sent(engine: Engine, large_file: &str) {
    let old = Upgraded::load("format-1", Source::Database, engine).await;
    let (world, slack) = (&old.world, &old.platforms.slack);
    world.model.respond_with(super::assistant);
    let (person, now) = (slack.person("noor"), jiff::Timestamp::now().as_millisecond());
    let row =
        format!(r#"'{person}', 'slack:D0', 'slack', '{person}', '{{"person":"{person}"}}', {now}"#);
    let file = r#"'file', '{"file":{"name":"a.bin"}}'"#;
    let insert = format!(
        r#"INSERT INTO outbox (owner, room, route, lane, destination, created_at, key, kind, content, attachment, due_at, failure)
        VALUES ({row}, 'a', {file}, {large_file}, NULL, 'refused'),
            ({row}, 'b', 'secret', '{{"notice":"/one-time-link"}}', NULL, NULL, 'refused'),
            ({row}, 'c', {file}, {large_file}, {now}, NULL) RETURNING key"#
    );
    world.database.texts(insert.leak()).await;

    let bot = world.serve().await;
    let post = next_where(slack, &slack.dm_of("noor"), |post| !post.files.is_empty()).await;
    assert!(post.files == [("a.bin".into(), vec![0; 300_000])]);
    let kept = "SELECT key FROM outbox WHERE failure IS NOT NULL
        AND (attachment IS NOT NULL OR content LIKE '%one-time-link%')";
    assert_eq!(world.database.texts(kept).await, [""; 0]);
    assert_has!(
        bot.get("/metrics").await.1,
        "teamhand_send_failures_total{platform=\"slack\"} 2\n"
    );
}

#[tokio::test]
async fn sqlite() {
    refused_rows_are_cleared_and_a_large_file_is_sent(Engine::Sqlite, "zeroblob(300000)").await;
}

#[tokio::test]
async fn postgres() {
    let zeros = "decode(repeat('00', 300000), 'hex')";
    refused_rows_are_cleared_and_a_large_file_is_sent(Engine::Postgres, zeros).await;
}
