//! Postgres and Redis go away, and come back.

use futures::FutureExt;
use serde_json::json;

use super::{ALL_ALLOWED, relay::Relay, world_with};
use crate::{
    approvals::orders_bolts,
    rig::{
        Engine, World, assert_has,
        model::{answers, calls},
        platforms::{PlatformKind, fake},
        redis::Redis,
    },
};

const LIVE_LEASES: &str =
    "SELECT key FROM sessions WHERE due_at > extract(epoch FROM now()) * 1000";

#[tokio::test]
async fn a_side_effect_that_ends_while_postgres_is_away_past_the_lease_keeps_its_result() {
    let world = World::on(Engine::Postgres).await;
    let relay = Relay::before(&world).await;
    world.configure(ALL_ALLOWED);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    world.shop.hold("order_create");
    let (bot, _other) = tokio::join!(world.serve(), world.serve());
    let dm = world.slack.user("U0MEI").dms("order bolts").await;
    world.shop.called(1).await;

    relay.set_down(true);
    world.shop.release("order_create");
    world.until_none(LIVE_LEASES).await;
    assert_eq!(bot.get("/readyz").await, (503, "the store does not answer\n".into()));
    relay.set_down(false);

    assert_eq!(dm.next_message().await.text(), "Ordered.");
    assert_eq!(world.shop.calls().len(), 1);
    assert_has!(bot.logs("the store answers again").await, "without contact");
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_not_made_twice() {
    let world = World::on(Engine::Postgres).await;
    let relay = Relay::before(&world).await;
    world.configure(ALL_ALLOWED);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let _bots = tokio::join!(world.serve(), world.serve());

    relay.lose_reply_to_commit_of("tool_started");
    let dm = world.slack.user("U0MEI").dms("order bolts").await;
    relay.has_lost_it().await;

    assert_eq!(dm.next_message().await.text(), "Ordered.");
    assert_eq!((world.events("tool_started").await.len(), world.shop.calls().len()), (1, 1));
}

#[tokio::test]
async fn a_tool_whose_read_of_the_store_is_cut_off_runs_again_without_the_model() {
    let world = World::on(Engine::Postgres).await;
    let relay = Relay::before(&world).await;
    let reminder = json!({"task": "Remind me", "at": "in 30 days"});
    world.model.script([calls("schedule", reminder), answers("It is set.")]);
    let bot = world.serve().await;

    relay.lose_statement("SELECT 1 FROM schedules WHERE owner");
    world.slack.user("U0MEI").dms("remind me").await;
    bot.logs("a tool cannot read the store").await;
    world.settled().await;

    assert_has!(world.model.last_request().last_text(), "Scheduled as");
    assert_eq!(world.database.texts("SELECT id FROM schedules").await.len(), 1);
}

#[tokio::test]
async fn a_click_in_slack_is_kept_until_postgres_is_back_and_only_then_acknowledged() {
    let world = World::on(Engine::Postgres).await;
    let relay = Relay::before(&world).await;
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let (bot, _other) = tokio::join!(world.serve(), world.serve());
    let mei = world.slack.user("U0MEI");
    let card = mei.dms("order bolts").await.next_message().await;
    world.settled().await;

    relay.set_down(true);
    let click = mei.clicks(&card, "Approve").without_waiting();
    bot.logs("cannot claim work").await;
    assert!(click.acknowledged().now_or_never().is_none());
    relay.set_down(false);

    click.acknowledged().await;
    assert_eq!(mei.dm().next_message().await.text(), "Ordered.");
}

#[tokio::test]
async fn discord_is_let_go_while_postgres_is_away_and_replays_that_time_afterwards() {
    let chat = fake(PlatformKind::Discord).await;
    let world = world_with(chat.clone()).await;
    let relay = Relay::before(&world).await;
    world.model.script([answers("Sorry for the wait.")]);
    let (holder, _standby) = (world.serve().await, world.serve().await);

    relay.set_down(true);
    holder.logs("its lease was not renewed").await;
    let dm = chat.dm("mei", "anybody?").await;
    relay.set_down(false);

    assert_eq!(chat.next_post(&dm).await.text, "Sorry for the wait.");
}

#[tokio::test]
async fn connections_that_go_silent_are_replaced() {
    let world = World::on(Engine::Postgres).await;
    let relay = Relay::before(&world).await;
    world.model.script([answers("Still here.")]);
    let _bots = tokio::join!(world.serve(), world.serve());

    relay.silence_open_connections();
    let dm = world.slack.user("U0MEI").dms("hi").await;
    assert_eq!(dm.next_message().await.text(), "Still here.");
}

#[tokio::test]
async fn without_redis_the_replicas_stay_ready_and_answer() {
    let (world, redis) = (World::on(Engine::Postgres).await, Redis::start().await);
    world.configure(&redis.setting());
    world.model.respond_with(|_| answers("Here."));
    let (one, two) = tokio::join!(world.serve(), world.serve());
    world.slack.user("U0MEI").dms("before").await.next_message().await;

    redis.kill().await;
    for who in ["U0OMAR", "U0LI"] {
        assert_eq!(world.slack.user(who).dms("hi").await.next_message().await.text(), "Here.");
    }
    assert_eq!((one.get("/readyz").await.0, two.get("/readyz").await.0), (200, 200));
}
