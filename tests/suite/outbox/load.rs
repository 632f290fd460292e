//! Tests that one room's or person's outbox backlog delays nobody else.

use regex::Regex;
use serde_json::json;

use super::{Spread, backlog, sends_minutes};
use crate::rig::{
    Engine, World,
    chat::{Chat, Upload},
    dingtalk::FakeDingTalk,
    model::{ModelRequest, Step, answers, calls},
    on_both_stores,
    platforms::{await_text, next_where, on_every_platform},
};

/// More messages than a process sends at once wait for one room's rate limit.
async fn a_busy_room_holds_up_no_other(world: &World, chat: &dyn Chat) {
    world.model.script([answers("Noon.")]);
    let _bot = world.serve().await;
    backlog(world, chat, "busy", 2_000, Spread::ManyOrderingKeys).await;
    for _ in 0..7 {
        chat.next_post(&chat.top_level_of("busy")).await;
    }

    let tried = "SELECT key FROM outbox WHERE attempts > 0 AND due_at IS NOT NULL";
    let count = world.database.texts(tried).await.len();
    assert!(count <= 4, "{count} messages are being sent, or count a wait as an attempt");
    await_text(chat, &chat.mention("omar", "quiet", "what time is it?").await, "Noon.").await;
    assert!(chat.posts(&chat.top_level_of("busy")).len() < 1_000);
    assert_eq!(world.database.texts("SELECT key FROM outbox WHERE attempts > 1").await, [""; 0]);
}

on_every_platform! {
    async fn sends_that_wait_for_a_rate_limit_hold_no_place_and_are_no_attempts(world, chat) {
        a_busy_room_holds_up_no_other(world, chat).await;
    }

    async fn a_lane_that_is_throttled_arrives_whole_and_in_order(world, chat) {
        let _bot = world.serve().await;
        backlog(world, chat, "busy", 8, Spread::OneOrderingKey).await;
        for number in 1..=8 {
            assert_eq!(chat.next_post(&chat.top_level_of("busy")).await.text.trim(), format!("Report {number}."));
        }
    }
}

#[tokio::test]
async fn rooms_take_turns_at_a_rate_limit_that_they_share() {
    let ding = FakeDingTalk::start().await;
    // Without webhooks, every group's messages take the one robot API.
    ding.issue_expired_webhooks();
    a_busy_room_holds_up_no_other(&World::with(&ding).await, &ding).await;
}

/// Sends back the file that came with the message.
fn returns_the_file(request: &ModelRequest) -> Step {
    match Regex::new(r"/workspace/\S+\.bin").unwrap().find(request.last_text()) {
        Some(path) if request.results().is_empty() => {
            calls("send_file", json!({"path": path.as_str()}))
        }
        _ => answers("Sent."),
    }
}

fn binary_file(size: usize) -> Upload {
    let bytes = (0..=250).collect::<Vec<u8>>().repeat(size / 251);
    Upload { name: "data.bin".into(), media_type: "application/octet-stream".into(), bytes }
}

on_both_stores! {
    async fn a_busy_channel_holds_up_no_other(world) {
        a_busy_room_holds_up_no_other(world, &world.slack).await;
        assert!(world.slack.calls_to("conversations.history").len() <= 1, "a wait leaves no doubt");
    }

    async fn a_throttled_answer_goes_on_from_its_next_part_without_reading_back(world) {
        let (slack, parts) = (&world.slack, ["一", "二"].map(|sign| sign.repeat(9_000)));
        world.model.script([answers(parts.join("\n\n"))]);
        let _bot = world.serve().await;
        let first_part = slack.hold("chat.postMessage");
        let thread = slack.mention("mei", "general", "write").await;
        first_part.reached().await;
        slack.throttle_after("chat.postMessage", 1, 1);
        first_part.release();

        world.settled().await;
        assert_eq!(slack.posts(&thread).into_iter().map(|post| post.text).collect::<Vec<_>>(), parts);
        assert_eq!(slack.calls_to("chat.postMessage").len(), 3);
        assert_eq!(slack.calls_to("conversations.replies").len(), 0);
    }

    async fn only_two_large_files_are_in_flight_and_all_arrive_whole(world) {
        let (slack, file, people) = (&world.slack, binary_file(1_100_000), ["ana", "bo", "cy", "di"]);
        world.model.respond_with(returns_the_file);
        let (_bot, slow) = (world.serve().await, slack.hold("files.completeUploadExternal"));
        for who in people {
            slack.dm_with_file(who, "send it back", file.clone()).await;
        }
        world.model.wait_for_requests(2 * people.len()).await;
        slack.called("files.completeUploadExternal", 2).await;

        await_text(slack, &slack.dm("omar", "hi").await, "Sent.").await;
        assert_eq!(slack.calls_to("files.getUploadURLExternal").len(), 2);
        slow.release();
        for who in people {
            let post = next_where(slack, &slack.dm_of(who), |post| !post.files.is_empty()).await;
            assert!(post.files[0].1 == file.bytes);
        }
        world.until_none("SELECT owner FROM outbox_chunks").await;
    }

    async fn text_does_not_wait_for_somebody_elses_file_in_its_thread(world) {
        let slack = &world.slack;
        world.model.script(sends_minutes().into_iter().chain([answers("Noon.")]));
        let (_bot, slow) = (world.serve().await, slack.hold("files.completeUploadExternal"));
        let thread = slack.mention("mei", "general", "send the minutes").await;
        slow.reached().await;
        world.model.wait_for_requests(3).await;

        slack.mention_in("omar", &thread, "what time is it?").await;
        assert_eq!(slack.next_post(&thread).await.text, "Noon.");
        assert_eq!(slack.calls_to("files.completeUploadExternal").len(), 1);
        slow.release();
        assert_eq!(slack.next_post(&thread).await.files.len(), 1);
        assert_eq!(slack.next_post(&thread).await.text, "Attached.");
    }
}

/// Postgres counts the rows that statements read, which does not depend on the machine's speed.
#[tokio::test]
async fn turns_do_not_read_the_messages_that_wait() {
    const WAITING: usize = 2_000;
    let world = World::on(Engine::Postgres).await;
    world.model.respond_with(|_| answers("Noon."));
    let (bot, slack) = (world.serve().await, &world.slack);
    slack.throttle_next("chat.postMessage", 1, 3_000);
    backlog(&world, slack, "busy", WAITING / 2, Spread::OneOrderingKey).await;
    // Autovacuum may do this at any moment. Now, the statistics say that every message is overdue.
    world.database.texts("ANALYZE outbox").await;
    slack.called("chat.postMessage", 1).await;
    backlog(&world, slack, "busy", WAITING / 2, Spread::ManyOrderingKeys).await;

    for number in 0..30 {
        await_text(slack, &slack.dm(&format!("asker{number}"), "what time is it?").await, "Noon.")
            .await;
    }
    bot.kill().await;

    // A connection reports its counts as it closes.
    world
        .until_none(
            "SELECT state FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
        )
        .await;
    let read = "SELECT CAST(seq_tup_read + idx_tup_fetch AS TEXT) FROM pg_stat_user_tables WHERE relname = 'outbox'";
    let read: usize = world.database.texts(read).await[0].parse().unwrap();
    assert!(read < 15 * WAITING, "{read} rows were read");
}
