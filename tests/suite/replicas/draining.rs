//! Tests graceful shutdown: a rolling restart is invisible in chat.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{ALL_ALLOWED, LONG_LEASES, world_with};
use crate::rig::{
    Engine, World,
    model::{Gate, answers, calls, streams},
    platforms::{PlatformKind, fake},
};

#[tokio::test]
async fn a_reply_that_is_being_written_is_finished_in_place() {
    let (world, gate) = (World::on(Engine::Postgres).await, Gate::new());
    world.configure(LONG_LEASES);
    world.configure("limits.seconds_before_streaming = 0");
    world.model.script([streams(["Once upon ", "a time."]).held_after_text(&gate)]);
    let leaving = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0GENERAL", "a story").await;
    let stream = thread.streaming("Once").await;
    let _staying = world.serve().await;

    leaving.signal(Signal::SIGTERM);
    leaving.logs("stopping").await;
    assert_eq!(leaving.get("/readyz").await, (503, "it is stopping\n".into()));
    gate.release();
    assert!(leaving.exits().await);

    let answer = thread.next_message().await;
    assert_eq!((answer.ts(), answer.text()), (stream.ts(), "Once upon a time.".into()));
    assert_eq!((thread.messages().len(), world.model.requests().len()), (1, 1));
}

#[tokio::test]
async fn a_run_that_is_handed_over_again_and_again_keeps_its_card_and_is_not_taken_for_lost() {
    let world = World::on(Engine::Postgres).await;
    world.configure(&format!("{ALL_ALLOWED}\n{LONG_LEASES}\nlimits.seconds_before_status = 0"));
    world.model.script([calls("shop__order_flag", json!({"id": 1})), answers("Flagged.")]);
    world.shop.hold("order_flag");
    let mut bot = world.serve().await;
    let dm = world.slack.user("U0MEI").dms("flag order 1").await;
    let card = dm.next_message().await;

    for workers in 1..=3 {
        world.shop.called(workers).await;
        let leaving = std::mem::replace(&mut bot, world.serve().await);
        leaving.signal(Signal::SIGTERM);
        assert!(leaving.exits().await);
    }
    world.shop.called(4).await;
    assert_eq!(world.slack.calls_to("chat.delete").len(), 0);
    world.shop.release("order_flag");

    dm.next_message_where(|message| message.text() == "Flagged.").await;
    dm.deleted(&card).await;
}

#[tokio::test]
async fn what_is_said_to_a_replica_while_it_drains_is_stored_for_the_next() {
    let (chat, gate) = (fake(PlatformKind::DingTalk).await, Gate::new());
    let world = world_with(chat.clone()).await;
    world.configure(LONG_LEASES);
    world.model.script([answers("Finished.").held(&gate), answers("From the next.")]);
    let leaving = world.serve().await;
    let mei = chat.dm("mei", "take your time").await;
    gate.reached().await;

    leaving.signal(Signal::SIGTERM);
    leaving.logs("stopping").await;
    let omar = chat.dm("omar", "anybody?").await;
    gate.release();
    assert!(leaving.exits().await);
    assert_eq!((chat.posts(&mei).len(), world.model.requests().len()), (1, 1));

    let _next = world.serve().await;
    assert_eq!(chat.next_post(&omar).await.text, "From the next.");
}
