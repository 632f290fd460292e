//! The pages that list memory, skills, schedules, runs and the audit log.

use serde_json::json;

use super::{code_for, orders, play};
use crate::{
    personal_skills::saves,
    rig::{
        World, assert_has,
        chat::{Chat, Post},
        model::{answers, calls, fails},
        platforms::{await_text, next_card, next_where},
    },
};

#[tokio::test]
async fn memory_schedules_and_skills_are_in_the_readers_words_and_an_admin_sees_an_offer() {
    let world = World::new().await;
    world.expect_epochs(2);
    world.configure(
        r#"
        admins = ["slack:U0ADMIN"]
        policy = [{ tool = "schedule", action = "allow" }]
        limits.budget_time_zone = "Pacific/Kiritimati"
    "#,
    );
    world.model.script([
        calls("memory", json!({"action": "add", "target": "user", "content": "Mei buys bolts"})),
        calls(
            "schedule",
            json!({"task": "Sum up the orders", "cron": "0 9 * * 1-5", "time_zone": "UTC"}),
        ),
        saves("tally", "Counts the stock", "Count every bolt."),
        answers("It is all set."),
    ]);
    let (bot, chat) = (world.serve().await, &world.slack);
    let spot = chat.mention("mei", "buying", "I buy bolts. Remember that, and keep this").await;
    let is_request = |post: &Post| post.buttons.iter().any(|it| it == "Approve");
    chat.click("mei", &next_where(chat, &spot, is_request).await, "Approve").await;
    await_text(chat, &spot, "It is all set.").await;
    world.settled().await;
    world.database.texts("UPDATE memories SET entry = json_set(entry, '$.at', '2026-03-01T12:00:00Z') RETURNING owner").await;
    play(&world, &bot, &["resources", &code_for(&world, "slack:U0ADMIN").await]).await;

    // The offer was made on a page in Chinese.
    let offers = world
        .database
        .texts("SELECT content FROM outbox WHERE slot LIKE 'skill-offer/%' ORDER BY id")
        .await;
    assert_has!(offers[0], "offers the team the skill");
    assert_eq!(world.database.texts("SELECT name FROM skills").await, [""; 0]);
}

#[tokio::test]
async fn runs_can_be_searched_and_paged_and_the_overview_and_audit_log_mislead_nobody() {
    let world = World::new().await;
    world.configure(
        r#"
        admins = ["slack:U0MEI"]
        policy = [{ tool = "shop__*", action = "ask", approvers = ["slack:U0OMAR"] }]
    "#,
    );
    let (bot, chat) = (world.serve().await, &world.slack);
    play(&world, &bot, &["emptyOverview"]).await;

    world.model.respond_with(orders);
    let spot = chat.mention("mei", "buying", "Über Nacht: order bolts").await;
    chat.click("omar", &next_card(chat, &spot).await, "Approve").await;
    await_text(chat, &spot, "Done.").await;
    world.model.script([fails(400, json!({"error": {"message": "The request is not valid."}}))]);
    chat.next_post(&chat.dm("mei", "and this?").await).await;
    world.settled().await;
    let older = "WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 60)
        INSERT INTO runs (id, owner, name, room, is_direct, session_id, first_seq, root, origin, request, outcome, cause, rating, is_shared, worked_ms, started_at, ended_at)
        SELECT 'old' || n, owner, 'Mei-Ling Featherstonehaugh-Cholmondeley', room, is_direct, session_id, 0, 'old' || n, 'old' || n,
            'Compare the quotes of all our suppliers for the next quarter', CASE WHEN n < 60 THEN 'halted' ELSE outcome END,
            CASE WHEN n < 60 THEN 'back_and_forth' ELSE cause END, -1, 1, 754000, started_at - n * 86400000, ended_at - n * 86400000
        FROM runs, days WHERE outcome = 'failed' RETURNING id";
    assert_eq!(world.database.texts(older).await.len(), 60);
    play(&world, &bot, &["runsAndAudit"]).await;
}
