//! Tests DingTalk with several replicas, where only the one that received a message knows its
//! session webhook.

use std::sync::Arc;

use super::world_with;
use crate::rig::{
    World,
    chat::Chat,
    dingtalk::{FakeDingTalk, Route},
    model::{Gate, answers},
};

async fn world() -> (FakeDingTalk, World) {
    let ding = FakeDingTalk::start().await;
    (ding.clone(), world_with(Arc::new(ding)).await)
}

#[tokio::test]
async fn replicas_share_one_budget_for_a_chats_webhooks() {
    let (ding, world) = world().await;
    let _bots = tokio::join!(world.serve(), world.serve());

    let mut by_webhook = 0;
    for number in 0..24 {
        let group = ding.mention(&format!("person{number}"), "buying", "!help").await;
        by_webhook += usize::from(ding.route_of(&ding.next_post(&group).await) == Route::Webhook);
    }
    assert!((10..20).contains(&by_webhook), "{by_webhook}");
}

#[tokio::test]
async fn an_answer_to_an_outsider_is_left_to_the_replica_that_has_their_webhook() {
    let (ding, world) = world().await;
    world.configure("limits.concurrent_runs = 1\naccess.outsiders = true");
    let gate = Gate::new();
    world.model.script([answers("Slow.").held(&gate), answers("Hello."), answers("Hello.")]);
    let _busy = world.serve().await;
    ding.dm("mei", "take your time").await;
    gate.reached().await;
    let _free = world.serve().await;

    // One of the two is heard by the busy replica, and answered by the other.
    for who in ["ana", "li"] {
        ding.make_outsider(who);
        assert_eq!(ding.next_post(&ding.dm(who, "hi").await).await.text, "Hello.");
    }
    let passed = world.database.texts("SELECT key FROM outbox WHERE skipped_by <> ''").await;
    assert!(!passed.is_empty());
}
