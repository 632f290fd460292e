//! Measures a bystander's wait with a full inbox, and with events that cannot be read.

use futures::future::join_all;
use serde_json::json;

use super::{measure, world};
use crate::rig::{
    chat::LONE_SURROGATE,
    model::{Gate, answers},
};

/// 89 people's 200 messages of 4 KiB each, which no worker gets to.
const FILL_INBOX: &str = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 17799)
    INSERT INTO inbox (key, owner, room, session_id, input, interrupts, created_at)
    SELECT 'filler/' || n, 'slack:U0FILLER' || n / 200, 'slack:C0FILLER', -1 - n / 200, 'WORDS', 0, 0 FROM numbers
    RETURNING key";

#[tokio::test]
#[ignore = "a measurement"]
async fn an_inbox_near_its_cap() {
    let gate = Gate::new();
    let held = gate.clone();
    let world = world(move |_| answers("Done.").held(&held)).await;
    let bot = world.serve().await;
    world.database.texts(FILL_INBOX.replace("WORDS", &"word ".repeat(820)).leak()).await;
    let sends = async |who: usize| {
        for n in 0..30 {
            world.slack.user(&format!("U0BUSY{who}")).dms(&format!("item {n}")).await;
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        }
    };
    let load = async { drop(join_all((0..30).map(sends)).await) };
    measure("an inbox near its cap", &world, &bot, load).await;
    let refusals = "SELECT key FROM outbox WHERE content LIKE '%My queue is full%'";
    assert!(!world.database.texts(refusals).await.is_empty(), "the cap was not reached");
}

#[tokio::test]
#[ignore = "a measurement"]
async fn unreadable_events() {
    let world = world(|_| answers("Done.")).await;
    let bot = world.serve().await;
    let deep = (0..200).fold(json!([]), |inner, _| json!([inner]));
    let sends = async |who: usize| {
        let person = world.slack.user(&format!("U0ODD{who}"));
        for _ in 0..50 {
            person.dms(LONE_SURROGATE).await;
            person.writes(&person.dm(), "look", json!({"attachments": deep})).await;
        }
    };
    let load = async { drop(join_all((0..20).map(sends)).await) };
    measure("2,000 unreadable events", &world, &bot, load).await;
}
