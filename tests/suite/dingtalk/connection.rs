//! Tests DingTalk's socket and credentials, and what `doctor` reports about them.

use serde_json::json;
use teamhand_protocol::Adapter;

use super::{adapter, organisation};
use crate::rig::{
    assert_has,
    chat::Chat,
    dingtalk::{CLIENT_SECRET, FakeDingTalk},
    model::answers,
};

#[tokio::test]
async fn on_disconnect_a_new_socket_opens_while_the_old_one_still_serves() {
    let (ding, world) = organisation().await;
    world.model.script([answers("On the old one."), answers("On the new one.")]);
    let bot = world.serve().await;

    ding.allow_connections(false);
    ding.dismiss();
    let dm = ding.dm("mei", "hi").await;
    assert_eq!(ding.next_post(&dm).await.text, "On the old one.");
    assert_eq!(bot.get("/readyz").await.0, 200);

    ding.allow_connections(true);
    ding.await_sockets_opened(2).await;
    assert_eq!(ding.open_sockets(), 2);
    ding.dm("mei", "again").await;
    assert_eq!(ding.next_post(&dm).await.text, "On the new one.");
}

#[tokio::test]
async fn the_same_msg_id_gets_one_answer_even_after_a_restart() {
    let (ding, world) = organisation().await;
    world.model.script([answers("Once.")]);
    let bot = world.serve().await;
    let group = ding.mention("mei", "buying", "hi").await;
    ding.next_post(&group).await;

    ding.redeliver().await;
    world.settled().await;
    bot.kill().await;
    let _bot = world.serve().await;
    ding.redeliver().await;
    world.settled().await;

    assert_eq!((world.model.requests().len(), ding.posts(&group).len()), (1, 1));
}

#[tokio::test]
async fn a_ping_is_echoed_and_odd_frames_do_no_harm() {
    let (ding, world) = organisation().await;
    world.model.script([answers("Still here.")]);
    let _bot = world.serve().await;

    ding.announce(&json!({"type": "SYSTEM", "headers": {"topic": "KEEPALIVE"}}));
    ding.announce(&json!(["no", "frame"]));
    let headers = json!({"topic": "ping", "messageId": "p1"});
    let ping = json!({"type": "SYSTEM", "headers": headers, "data": r#"{"opaque":"x"}"#});
    assert_eq!(ding.push_frame(&ping).await.unwrap()["data"], ping["data"]);

    assert_eq!(ding.next_post(&ding.dm("mei", "hi").await).await.text, "Still here.");
    assert_eq!(ding.calls_to("/connections/open").len(), 1);
}

#[tokio::test]
async fn a_wrong_secret_is_named_with_its_remedy_and_never_shown() {
    let (_ding, world) = organisation().await;
    world.configure("dingtalk.client_secret = 'not-the-secret'");
    world.model.respond_with(|_| answers("Hello."));

    for command in ["serve", "doctor"] {
        let ran = world.run(&[command], "").await;
        let said = ran.stdout + &ran.stderr;
        assert!(!ran.succeeded && !said.contains("not-the-secret"), "{said}");
        assert_has!(said, "dingtalk.client_secret", "open-dev.dingtalk.com");
    }
}

#[tokio::test]
async fn the_check_names_a_missing_permission_and_posts_nothing() {
    let ding = FakeDingTalk::start().await;
    let adapter = adapter(&ding, "streaming = true");
    let checks = adapter.check().await;
    assert!(checks.len() == 5 && checks.iter().all(|check| check.outcome.is_ok()), "{checks:#?}");

    ding.withhold("Card.Streaming.Write");
    let checks = adapter.check().await;
    let faults: Vec<_> = checks.iter().filter_map(|check| check.outcome.as_ref().err()).collect();
    assert_eq!(faults.len(), 1);
    assert_has!(faults[0], "lacks the permission Card.Streaming.Write");
    assert!(!format!("{checks:?}").contains(CLIENT_SECRET));
    assert_eq!((ding.open_sockets(), ding.violations().len()), (0, 0));
}
