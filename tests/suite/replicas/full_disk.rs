//! Tests a full disk, where the store answers reads but refuses writes.

use std::time::Duration;

use tokio::time::sleep;

use super::ALL_ALLOWED;
use crate::{
    approvals::orders_bolts,
    rig::{
        Engine, World, assert_has, binary,
        bot::Bot,
        chat::Chat,
        model::answers,
        on_both_stores,
        platforms::{await_text, on_every_platform},
        unreliable::{Destination, UnreliableChat},
        wait_or_panic,
    },
};

/// Leases of two seconds run out by time alone.
const PAST_EVERY_LEASE: Duration = Duration::from_millis(3_500);

/// A limit on the size of files also sends a signal, which a full disk does not.
async fn serve_ignoring_the_signal(world: &World) -> Bot {
    let script = ["-c", r#"trap '' XFSZ; exec "$0" serve"#, &binary()];
    Bot::spawn(world.program("/bin/sh", &script)).ready().await
}

async fn says_it_is_full(bot: &Bot) {
    let probing = async {
        while !matches!(bot.get("/readyz").await, (503, why) if why.contains("takes no writes")) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    wait_or_panic("/readyz to say that the store is full", probing).await;
}

on_both_stores! {
    async fn an_order_in_flight_keeps_its_result_and_its_worker(world) {
        world.configure(ALL_ALLOWED);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        world.shop.hold("order_create");
        let (bot, other) = (serve_ignoring_the_signal(world).await, serve_ignoring_the_signal(world).await);
        let dm = world.slack.user("U0MEI").dms("order bolts").await;
        world.shop.called(1).await;

        world.database.fill_disk(&[&bot, &other]).await;
        world.shop.release("order_create");
        sleep(PAST_EVERY_LEASE).await;
        world.database.free_disk(&[&bot, &other]).await;

        assert_eq!(dm.next_message().await.text(), "Ordered.");
        assert_eq!(world.shop.calls().len(), 1);
    }

    async fn a_message_that_was_sent_as_the_disk_filled_is_not_tried_again(world) {
        world.model.script([answers("Hello.")]);
        let (bot, posting) = (serve_ignoring_the_signal(world).await, world.slack.hold("chat.postMessage"));
        let dm = world.slack.user("U0MEI").dms("hi").await;
        posting.reached().await;

        world.database.fill_disk(&[&bot]).await;
        posting.release();
        assert_eq!(dm.next_message().await.text(), "Hello.");
        sleep(PAST_EVERY_LEASE).await;
        world.database.free_disk(&[&bot]).await;

        world.settled().await;
        assert_eq!(world.database.texts("SELECT CAST(attempts AS TEXT) FROM outbox").await, ["1"]);
    }

    async fn a_dm_that_outlasts_slacks_retries_counts_once_and_is_answered_once(world) {
        world.configure("limits.messages_per_minute = 1");
        world.model.script([answers("Hello.")]);
        let (chat, bot) = (&world.slack, serve_ignoring_the_signal(world).await);
        world.database.fill_disk(&[&bot]).await;
        let dm = chat.write_once("mei", Destination::Dm, "hi", false).await;
        assert!(!dm.is_accepted);
        world.database.free_disk(&[&bot]).await;

        assert_eq!(chat.next_post(&dm.spot).await.text, "Hello.");
        world.settled().await;
        assert_eq!((chat.posts(&dm.spot).len(), world.model.requests().len()), (1, 1));
    }

    async fn an_idle_process_says_that_it_is_not_ready_and_recovers_by_itself(world) {
        let bot = world.serve().await;
        world.database.fill_disk(&[&bot]).await;
        says_it_is_full(&bot).await;
        assert_has!(bot.logs("takes no writes").await, "disk is full");
        assert_eq!(bot.get("/healthz").await.0, 200);

        world.database.free_disk(&[&bot]).await;
        bot.ready().await;
    }
}

on_every_platform! {
    async fn a_message_that_comes_meanwhile_is_answered_once(world, chat) {
        world.configure("limits.messages_per_minute = 1");
        world.model.script([answers("Hello.")]);
        let bot = serve_ignoring_the_signal(world).await;
        world.database.fill_disk(&[&bot]).await;

        let outage = async {
            says_it_is_full(&bot).await;
            sleep(PAST_EVERY_LEASE).await;
            world.database.free_disk(&[&bot]).await;
        };
        let (dm, ()) = tokio::join!(chat.dm("mei", "hi"), outage);
        await_text(chat, &dm, "Hello.").await;
        world.settled().await;
        assert_eq!((chat.posts(&dm).len(), world.model.requests().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_read_only_postgres_is_waited_for_too() {
    let world = World::on(Engine::Postgres).await;
    world.configure(ALL_ALLOWED);
    world.model.script([orders_bolts(), answers("Ordered.")]);
    world.shop.hold("order_create");
    let bot = world.serve().await;
    let dm = world.slack.user("U0MEI").dms("order bolts").await;
    world.shop.called(1).await;

    world.database.set_read_only(true).await;
    world.shop.release("order_create");
    says_it_is_full(&bot).await;
    world.database.set_read_only(false).await;

    assert_eq!(dm.next_message().await.text(), "Ordered.");
    assert_eq!(world.shop.calls().len(), 1);
}
