//! Tests sends whose outcome is unknown and cannot be looked up, and how often they are repeated.

use super::{Spread, backlog};
use crate::rig::{
    Engine, World, chat::Chat, dingtalk::FakeDingTalk, model::answers, on_both_stores,
    platforms::await_text,
};

async fn on_dingtalk(engine: Engine) -> (FakeDingTalk, World) {
    let (ding, world) = (FakeDingTalk::start().await, World::on(engine).await);
    world.unconfigure("slack");
    world.add(std::sync::Arc::new(ding.clone()));
    (ding, world)
}

#[tokio::test]
async fn a_post_whose_responses_are_unreadable_is_repeated_once_and_the_next_goes_on() {
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let (ding, world) = on_dingtalk(engine).await;
        world.model.script([answers("One."), answers("Two.")]);
        let _bot = world.serve().await;
        ding.set_post_responses_garbled(true);

        let dm = ding.dm("mei", "one").await;
        ding.next_post(&dm).await;
        ding.dm("mei", "two").await;
        for text in ["One.", "Two.", "Two."] {
            assert_eq!(ding.next_post(&dm).await.text, text);
        }
        world.settled().await;
        assert_eq!(ding.posts(&dm).len(), 4);
    }
}

#[tokio::test]
async fn an_outage_that_looks_like_doubt_does_not_use_up_the_repeat() {
    let (ding, world) = on_dingtalk(Engine::Sqlite).await;
    world.model.script([answers("Kept.")]);
    let bot = world.serve().await;
    ding.set_address_blocked(true);

    let dm = ding.dm("mei", "hi").await;
    bot.logs_times("a message was not sent yet", 3).await;
    ding.set_address_blocked(false);

    await_text(&ding, &dm, "Kept.").await;
}

on_both_stores! {
    async fn a_private_notice_whose_responses_are_lost_is_repeated_once(world) {
        let slack = &world.slack;
        world.configure(&format!("access.deny_rooms = [{:?}]", slack.room("board")));
        let _bot = world.serve().await;
        (0..3).for_each(|_| slack.lose_next_response("chat.postEphemeral"));

        slack.mention("mei", "board", "hi").await;
        slack.called("chat.postEphemeral", 2).await;
        world.settled().await;
        assert_eq!(slack.calls_to("chat.postEphemeral").len(), 2);
        await_text(slack, &slack.dm_of("mei"), "not allowed to answer in this room").await;
        assert_eq!(world.database.texts("SELECT key FROM outbox WHERE failure IS NOT NULL").await.len(), 1);
    }

    async fn an_answer_whose_two_tries_are_in_doubt_comes_by_dm(world) {
        let (slack, gate) = (&world.slack, crate::rig::model::Gate::new());
        world.model.script([answers("Forty.").held(&gate)]);
        let _bot = world.serve().await;
        let thread = slack.mention("mei", "buying", "how many?").await;
        gate.reached().await;
        slack.fail_next("conversations.replies", 100, "missing_scope");
        (0..2).for_each(|_| slack.lose_next_response("chat.postMessage"));
        gate.release();

        await_text(slack, &slack.dm_of("mei"), "Forty.").await;
        await_text(slack, &slack.dm_of("mei"), "could not post").await;
        assert_eq!(slack.posts(&thread).len(), 2);
    }

    async fn a_claim_that_ran_out_does_not_use_up_the_repeat(world) {
        let slack = &world.slack;
        world.serve().await.kill().await;
        backlog(world, slack, "news", 1, Spread::OneOrderingKey).await;
        world.database.texts("UPDATE outbox SET state = 'sending', attempts = 2, unconfirmed = 1 RETURNING key").await;
        slack.revoke_scope("channels:history");

        let _bot = world.serve().await;
        await_text(slack, &slack.top_level_of("news"), "Report 1.").await;
    }

    async fn a_row_that_cannot_be_read_or_loaded_holds_up_no_other(world) {
        let slack = &world.slack;
        world.serve().await.kill().await;
        backlog(world, slack, "news", 3, Spread::OneOrderingKey).await;
        world.database.texts("UPDATE outbox SET content = '[]' WHERE key = 'old1' RETURNING key").await;
        world.database.texts("UPDATE outbox SET is_large = 1, attempts = 9 WHERE key = 'old2' RETURNING key").await;

        let _bot = world.serve().await;
        await_text(slack, &slack.top_level_of("news"), "Report 3.").await;
        await_text(slack, &slack.dm_of("mei"), "could not post").await;
    }
}

#[tokio::test]
async fn a_request_comes_by_dm_although_the_groups_refusal_of_its_card_was_lost() {
    let (ding, world) = on_dingtalk(Engine::Sqlite).await;
    world.model.script([crate::approvals::orders_bolts()]);
    let _bot = world.serve().await;
    ding.refuse_posts_in("news");
    ding.lose_next_response();

    ding.mention("mei", "news", "order bolts").await;
    assert_eq!(
        ding.next_post(&ding.dm_of("mei")).await.buttons,
        ["Approve", "Reject", "Edit", "Details"]
    );
}
