//! Measures a bystander's wait while the outbox has a backlog.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::{measure, world};
use crate::{
    approvals::orders_bolts,
    outbox::{
        Spread, backlog,
        size::{rules, wide_table},
    },
    rig::{
        World,
        chat::Chat,
        model::{answers, calls},
        platforms::{await_text, next_card, next_where},
    },
};

/// How long bystanders are timed while a backlog stands.
const MEASURING_TIME: Duration = Duration::from_secs(12);

#[tokio::test]
#[ignore = "a measurement"]
async fn edits_keep_failing() {
    let world = world(|request| match request.results().len() {
        0 => orders_bolts(),
        _ => answers("Ordered."),
    })
    .await;
    let (bot, slack) = (world.serve().await, &world.slack);
    slack.set_edits_failing(true);
    let order = async |number| {
        let who = format!("buyer{number}");
        let dm = slack.dm(&who, "order bolts").await;
        slack.click(&who, &next_card(slack, &dm).await, "Approve").await;
        await_text(slack, &dm, "Ordered.").await;
    };
    let load = async {
        join_all((0..20).map(order)).await;
        sleep(MEASURING_TIME).await;
    };
    measure("20 orders while edits fail", &world, &bot, load).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn three_hundred_mentions_in_one_channel() {
    let world = world(|_| answers("Here.")).await;
    let (bot, slack) = (world.serve().await, &world.slack);
    let mention =
        async |number| slack.mention(&format!("asker{}", number % 30), "busy", "hi").await;
    let load = async {
        join_all((0..300).map(mention)).await;
        sleep(MEASURING_TIME).await;
    };
    measure("30 people mention the bot 10 times in one channel", &world, &bot, load).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn twenty_large_files_wait_for_a_slow_platform() {
    let world = world(|request| match request.results().len() {
        0 => calls("send_file", json!({"path": "/workspace/data.bin"})),
        _ => answers("Sent."),
    })
    .await;
    let (bot, slack) = (world.serve().await, &world.slack);
    let people: Vec<_> = (0..20).map(|number| format!("sender{number}")).collect();
    let size = 19 << 20;
    let content = match world.database.setting().contains("postgres") {
        true => format!("convert_to(repeat('a', {size}), 'UTF8')"),
        false => format!("CAST(printf('%.*c', {size}, 'a') AS BLOB)"),
    };
    for who in &people {
        let (owner, dm) = (slack.person(who), slack.dm_of(who).channel);
        let insert = format!(
            "INSERT INTO files (owner, room, path, size, changed_at, content)
            VALUES ('{owner}', 'slack:{dm}', '/workspace/data.bin', {size}, 0, {content}) RETURNING path"
        );
        world.database.texts(insert.leak()).await;
    }
    let load = async {
        let slow = slack.hold("files.completeUploadExternal");
        join_all(people.iter().map(|who| slack.dm(who, "send me the data"))).await;
        let unfinished =
            "SELECT 'some' WHERE (SELECT COUNT(*) FROM outbox WHERE kind = 'file') < 20";
        world.until_none(unfinished).await;
        sleep(MEASURING_TIME / 2).await;
        slow.release();
        for who in &people {
            next_where(slack, &slack.dm_of(who), |post| !post.files.is_empty()).await;
        }
    };
    measure("twenty 19 MiB files wait for a slow platform", &world, &bot, load).await;
}

/// The messages are stored while no process runs, so all fall due at its start.
async fn with_ten_thousand(name: &str, spread: Spread, prepare: impl AsyncFnOnce(&World)) {
    let world = world(|_| answers("Here.")).await;
    world.serve().await.kill().await;
    backlog(&world, &world.slack, "busy", 10_000, spread).await;
    prepare(&world).await;
    let bot = world.serve().await;
    measure(&format!("10,000 messages wait {name}"), &world, &bot, sleep(MEASURING_TIME)).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_thousand_in_one_lane() {
    with_ten_thousand("in one thread", Spread::OneOrderingKey, async |_| {}).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_thousand_in_one_room() {
    with_ten_thousand("in as many threads of one room", Spread::ManyOrderingKeys, async |_| {})
        .await;
}

/// Each goes to another person's DM, and opening those has one rate limit for the workspace.
#[tokio::test]
#[ignore = "a measurement"]
async fn ten_thousand_in_many_rooms() {
    let spread = r#"UPDATE outbox SET destination = '{"person":"slack:U0READER' || id || '"}',
        queue = 'post slack:U0READER' || id RETURNING key"#;
    let prepare = async |world: &World| drop(world.database.texts(spread).await);
    with_ten_thousand("for as many rooms", Spread::ManyOrderingKeys, prepare).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn answers_that_render_to_hundreds_of_messages() {
    let world = world(|request| match request.last_text().ends_with("table") {
        true => answers(wide_table()),
        false => answers(rules()),
    })
    .await;
    let (bot, slack) = (world.serve().await, &world.slack);
    let load = async {
        for (number, wanted) in (0..10).zip(["table", "rules"].into_iter().cycle()) {
            let dm = slack.dm(&format!("asker{number}"), wanted).await;
            next_where(slack, &dm, |post| !post.files.is_empty()).await;
            sleep(Duration::from_millis(450)).await;
        }
    };
    measure("19,000 characters of a wide table, or of rules", &world, &bot, load).await;
}
