//! Tests a replica that is frozen around a commit, and wakes after it has lost its lease.

use nix::sys::signal::Signal;

use super::ALL_ALLOWED;
use crate::{
    approvals::orders_bolts,
    rig::{
        Engine, World,
        chat::Chat,
        model::answers,
        platforms::{await_text, next_where},
    },
};

/// The commit of a call's start waits for a lock that this connection holds.
const HOLD_STARTS: &str = "
    CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER held AFTER INSERT ON audit INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.act = 'started') EXECUTE FUNCTION wait();
    SELECT pg_advisory_lock(7)";
const UNTIL_ONE_WAITS: &str = "SELECT 'none' WHERE NOT EXISTS (SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'advisory')";

#[tokio::test]
async fn one_that_wakes_to_word_of_its_commit_does_not_make_a_call_that_is_now_put_to_a_person() {
    let world = World::on(Engine::Postgres).await;
    world.configure(ALL_ALLOWED);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let (frozen, chat) = (world.serve().await, &world.slack);
    let mut holder = world.database.postgres().await;
    sqlx::raw_sql(HOLD_STARTS).execute(&mut holder).await.unwrap();
    let dm = chat.dm("mei", "order bolts").await;
    world.until_none(UNTIL_ONE_WAITS).await;
    frozen.signal(Signal::SIGSTOP);
    drop(holder);

    let _other = world.serve().await;
    next_where(chat, &dm, |post| post.text.contains("Outcome unknown")).await;
    frozen.signal(Signal::SIGCONT);
    frozen.logs("another worker has taken over").await;
    assert_eq!(world.shop.call_count(), 0);

    let card = chat.posts(&dm).into_iter().rfind(|post| !post.buttons.is_empty()).unwrap();
    chat.click("mei", &card, "Run again").await;
    await_text(chat, &dm, "Ordered.").await;
    assert_eq!(world.shop.call_count(), 1);
}
