//! Tests the fallbacks when a room refuses a post, and sends that are refused for good.

use serde_json::json;

use super::{Spread, backlog, needs_approval_of, sends_minutes};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::{Chat, Refused},
        discord::FakeDiscord,
        model::{Gate, answers, calls},
        on_both_stores,
        platforms::{await_text, next_card, next_where, on_every_platform},
    },
};

async fn a_request_goes_on_by_dm(world: &World, chat: &dyn Chat) {
    needs_approval_of(world, chat, &["lead"]);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let (_bot, dm) = (world.serve().await, chat.dm_of("mei"));
    chat.refuse_posts_in("news");

    chat.mention("mei", "news", "order bolts").await;
    let own_card = chat.next_post(&dm).await;
    assert_eq!(own_card.buttons, ["Approve", "Reject", "Edit", "Details"]);
    assert_has!(chat.next_post(&dm).await.text, "could not post");
    chat.click("lead", &next_card(chat, &chat.dm_of("lead")).await, "Approve").await;

    await_text(chat, &dm, "Ordered.").await;
    chat.await_post(&dm, &own_card.id, &|card| card.buttons.is_empty()).await;
    world.settled().await;
    assert_eq!((world.shop.call_count(), chat.posts(&dm).len()), (1, 3));
}

on_every_platform! {
    async fn a_question_that_comes_by_dm_is_answered_by_button_and_does_not_offer_typing(world, chat) {
        let asks = calls("clarify", json!({"question": "Which city?", "options": ["Oslo", "Lima"]}));
        world.model.script([asks, answers("Booked.")]);
        let (_bot, dm) = (world.serve().await, chat.dm_of("mei"));
        chat.refuse_posts_in("news");

        chat.mention("mei", "news", "book a room").await;
        let card = next_card(chat, &dm).await;
        assert!(!card.text.contains("type your reply"), "{card:?}");
        chat.click("mei", &card, "Lima").await;
        await_text(chat, &dm, "Booked.").await;
    }

    async fn a_card_that_a_room_refuses_goes_to_its_asker_and_approver_and_its_edits_follow(world, chat) {
        a_request_goes_on_by_dm(world, chat).await;
    }

    async fn a_file_and_an_answer_that_a_room_refuses_come_by_dm_in_order(world, chat) {
        world.model.script(sends_minutes());
        let (_bot, dm) = (world.serve().await, chat.dm_of("mei"));
        chat.refuse_posts_in("news");

        chat.mention("mei", "news", "send the minutes").await;
        assert_eq!(chat.next_post(&dm).await.files, [("minutes.txt".into(), b"All agreed.".into())]);
        await_text(chat, &dm, "Attached.").await;
    }

    async fn the_other_form_of_post_is_tried_before_a_dm(world, chat, on) {
        world.model.script([answers("One."), answers("Two.")]);
        let (_bot, dm) = (world.serve().await, chat.dm_of("mei"));
        let thread = chat.mention("mei", "news", "one").await;
        chat.next_post(&thread).await;
        // DingTalk has one form of post.
        let [top, in_thread] = match on {
            PlatformKind::DingTalk => [dm.clone(), dm.clone()],
            PlatformKind::Slack | PlatformKind::Discord => [chat.top_level_of("news"), thread.clone()],
        };

        chat.set_refused_posts("news", Some(Refused::InThreads));
        chat.mention_in("mei", &thread, "two").await;
        world.model.wait_for_requests(2).await;
        world.settled().await;
        assert_eq!(chat.posts(&top).first().map(|post| post.text.trim()), Some("Two."));

        chat.set_refused_posts("news", Some(Refused::AtTheTop));
        backlog(world, chat, "news", 1, Spread::OneOrderingKey).await;
        await_text(chat, &in_thread, "Report 1.").await;
        assert_eq!(chat.posts(&dm).is_empty(), on != PlatformKind::DingTalk);
    }
}

#[tokio::test]
async fn what_a_private_thread_refuses_never_goes_to_its_channel() {
    let discord = FakeDiscord::start().await;
    let (world, gate) = (World::with(&discord).await, Gate::new());
    world.model.script([answers("It is 7,000.").held(&gate)]);
    let (_bot, thread) = (world.serve().await, discord.private_thread("pay", "mei"));

    discord.mention_in("mei", &thread, "what do I earn?").await;
    gate.reached().await;
    discord.set_refused_posts("pay", Some(Refused::InThreads));
    gate.release();

    assert_eq!(discord.next_post(&discord.dm_of("mei")).await.text, "It is 7,000.");
    assert_eq!(discord.posts(&discord.top_level_of("pay")), []);
}

on_both_stores! {
    async fn later_versions_follow_a_message_to_a_dm_on_another_platform(world) {
        let (slack, discord) = (&world.slack, FakeDiscord::start().await);
        world.add(std::sync::Arc::new(discord.clone()));
        world.serve().await.kill().await;
        backlog(world, slack, "news", 2, Spread::OneOrderingKey).await;
        let versions = format!(
            "UPDATE outbox SET owner = '{}', slot = 'status', kind = 'other',
                content = REPLACE(content, 'answer', 'notice') RETURNING key",
            discord.person("mei"),
        );
        world.database.texts(versions.leak()).await;
        slack.refuse_posts_in("news");

        let (_bot, dm) = (world.serve().await, discord.dm_of("mei"));
        world.settled().await;
        let posts = discord.posts(&dm);
        assert!(posts.len() == 2 && posts[0].text.contains("Report 2."), "{posts:?}");
    }

    async fn a_request_from_a_read_only_room_is_decided_and_answered(world) {
        a_request_goes_on_by_dm(world, &world.slack).await;
    }

    async fn an_answer_whose_thread_is_locked_while_it_streams_is_posted_at_the_top(world) {
        world.configure("limits.seconds_before_streaming = 0");
        let (chat, gate) = (&world.slack, Gate::new());
        let reply = crate::rig::model::streams(["Forty bolts ", "at https://shop.example"]);
        world.model.script([reply.held_after_text(&gate)]);
        let _bot = world.serve().await;
        let thread = chat.mention("mei", "news", "how many at https://shop.example ?").await;
        chat.next_post(&thread).await;

        chat.set_refused_posts("news", Some(Refused::InThreads));
        gate.release();
        world.settled().await;
        assert_eq!((chat.posts(&thread).len(), chat.posts(&chat.top_level_of("news")).len()), (0, 1));
        next_where(chat, &chat.top_level_of("news"), |post| post.text.contains("shop.example")).await;
    }

    async fn what_is_refused_for_good_keeps_no_file_or_link_and_retention_deletes_it(world) {
        let chat = &world.slack;
        world.model.script(sends_minutes());
        let bot = world.serve().await;
        chat.fail_next("files.getUploadURLExternal", 1, "file_uploads_disabled");
        await_text(chat, &chat.dm("mei", "send the minutes").await, "Attached.").await;
        world.settled().await;
        chat.fail_next("conversations.open", 1, "user_disabled");
        world.database.texts(r#"INSERT INTO outbox (key, owner, room, route, lane, destination, kind, content, due_at, created_at)
            VALUES ('link', 'slack:U0OMAR', 'slack:D0', 'slack', 'slack:U0OMAR', '{"person":"slack:U0OMAR"}', 'secret',
                '{"notice":"Sign in at /one-time-link"}', 0, 9000000000000) RETURNING key"#).await;
        world.settled().await;

        let failed = "SELECT key FROM outbox WHERE failure IS NOT NULL";
        assert_eq!(world.database.texts(failed).await.len(), 2);
        let kept = "SELECT key FROM outbox WHERE attachment IS NOT NULL OR content LIKE '%one-time-link%'";
        assert_eq!(world.database.texts(kept).await, [""; 0]);

        bot.kill().await;
        world.database.texts("UPDATE outbox SET created_at = 0 RETURNING key").await;
        let bot = world.serve().await;
        world.until_none(failed).await;
        assert_has!(bot.get("/metrics").await.1, "teamhand_send_failures_total{platform=\"slack\"} 2\n");
    }
}
