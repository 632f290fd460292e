//! Tests that edits and removals which fail do not hold up new posts.

use super::needs_approval_of;
use crate::{
    approvals::orders_bolts,
    rig::{
        World,
        chat::Chat,
        model::{Gate, answers, streams},
        on_both_stores,
        platforms::{await_text, current_version, next_card, on_every_platform},
    },
};

async fn answers_overtake_edits(world: &World, chat: &dyn Chat) {
    needs_approval_of(world, chat, &["lead", "omar"]);
    world.model.script([orders_bolts(), answers("Ordered."), answers("Still here.")]);
    let _bot = world.serve().await;
    let spot = chat.mention("mei", "buying", "order bolts").await;
    let card = next_card(chat, &spot).await;

    chat.set_edits_failing(true);
    chat.click("lead", &card, "Approve").await;
    chat.click("omar", &card, "Approve").await;
    await_text(chat, &spot, "Ordered.").await;
    chat.mention_in("mei", &spot, "are you there?").await;
    await_text(chat, &spot, "Still here.").await;
    let in_room = "SELECT key FROM outbox WHERE due_at IS NOT NULL AND slot IS NOT NULL AND destination LIKE '%place%'";
    assert_eq!(world.database.texts(in_room).await.len(), 1, "the first edit is superseded");
    assert_eq!(current_version(chat, &spot, &card).buttons, card.buttons);

    chat.set_edits_failing(false);
    chat.await_post(&spot, &card.id, &|card| card.buttons.is_empty()).await;
}

on_every_platform! {
    async fn a_failing_edit_is_overtaken_and_only_its_latest_version_is_kept(world, chat) {
        answers_overtake_edits(world, chat).await;
    }

    async fn an_answer_shows_although_its_draft_cannot_be_changed(world, chat, on) {
        world.configure("limits.seconds_before_streaming = 0");
        if on == PlatformKind::DingTalk {
            world.configure("dingtalk.streaming = true");
        }
        let gate = Gate::new();
        world.model.script([streams(["Forty bolts ", "are in stock."]).held_after_text(&gate), answers("Still here.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "how many?").await;
        let draft = chat.next_post(&spot).await;

        chat.set_edits_failing(true);
        gate.release();
        await_text(chat, &spot, "Forty bolts are in stock.").await;
        chat.mention_in("mei", &spot, "are you there?").await;
        await_text(chat, &spot, "Still here.").await;
        let among_posts = "SELECT key FROM outbox WHERE is_overtaken = 1 AND queue LIKE 'post %'";
        assert_eq!(world.database.texts(among_posts).await, [""; 0]);

        chat.set_edits_failing(false);
        world.settled().await;
        let posts = chat.posts(&spot);
        assert!(posts.len() == 2 && posts.iter().all(|post| post.id != draft.id), "{posts:?}");
    }
}

on_both_stores! {
    async fn an_order_is_answered_while_its_card_cannot_be_edited(world) {
        answers_overtake_edits(world, &world.slack).await;
    }

    async fn an_edit_that_hangs_is_overtaken_during_its_first_attempt(world) {
        let slack = &world.slack;
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let _bot = world.serve().await;
        let dm = slack.dm("mei", "order bolts").await;
        let card = next_card(slack, &dm).await;

        let _hold = slack.hold("chat.update");
        slack.click("mei", &card, "Approve").await;
        await_text(slack, &dm, "Ordered.").await;
        assert_eq!(slack.calls_to("chat.update").len(), 1);
    }
}
