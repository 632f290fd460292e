//! Tests how the Slack adapter connects, reconnects and reports a bad token.

use std::sync::Arc;

use teamhand_protocol::Adapter;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::harness::{Bot, Recorder, adapter, person};
use crate::rig::chat::Chat;
use crate::rig::slack::{APP_TOKEN, BOT_TOKEN, FakeSlack};
use crate::rig::{WAIT_TIMEOUT, assert_has};

/// The message with which the adapter gives up.
async fn failure(url: &str, bot_token: &str, app_token: &str) -> String {
    let listen = async {
        let gateway = Arc::new(Recorder::default());
        adapter(url, bot_token, app_token)?.listen(gateway, CancellationToken::new()).await
    };
    timeout(WAIT_TIMEOUT, listen).await.unwrap().unwrap_err().0
}

#[tokio::test]
async fn a_dropped_socket_is_replaced_and_readiness_follows() {
    let (slack, bot) = Bot::connected().await;
    let hold = slack.hold("apps.connections.open");
    slack.drop_sockets();
    hold.reached().await;
    bot.readiness(false).await;
    hold.release();
    slack.user("U0MEI").dms("back?").await;
    assert!(bot.adapter.is_ready());
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_socket_that_is_asked_to_leave_serves_until_the_next_is_open() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = Some("slow"));
    let slow = slack.user("U0MEI").dms("slow").without_waiting();
    bot.gateway.until(|notes| !notes.messages.is_empty()).await;
    let hold = slack.hold("apps.connections.open");
    slack.send_disconnect("refresh_requested");
    hold.reached().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = None);
    slow.acknowledged().await;
    hold.release();
    slack.user("U0MEI").dms("next").await;
    assert_eq!(bot.gateway.texts(), ["slow", "next"]);
}

#[tokio::test]
async fn passing_faults_at_the_start_are_retried_and_a_stop_is_clean() {
    let slack = FakeSlack::start().await;
    slack.lose_next_response("auth.test");
    slack.fail_next("apps.connections.open", 1, "internal_error");
    let bot = Bot::listen(slack.api_url());
    bot.readiness(true).await;
    bot.stop.cancel();
    timeout(WAIT_TIMEOUT, bot.listening).await.unwrap().unwrap().unwrap();
    assert!(!bot.adapter.is_ready());
}

#[tokio::test]
async fn a_wrong_token_is_named_with_its_remedy_and_never_shown() {
    let slack = FakeSlack::start().await;
    for (bot_token, app_token, expected) in [
        ("xoxb-wrong", APP_TOKEN, ["slack.bot_token", "invalid_auth", "OAuth & Permissions"]),
        (BOT_TOKEN, "xapp-wrong", ["slack.app_token", "invalid_auth", "connections:write"]),
        (APP_TOKEN, BOT_TOKEN, ["slack.bot_token", "swapped", "OAuth & Permissions"]),
    ] {
        let message = failure(slack.api_url(), bot_token, app_token).await;
        assert!(expected.iter().all(|words| message.contains(words)), "{message}");
        assert!(!message.contains(bot_token) && !message.contains(app_token), "{message}");
    }
}

#[tokio::test]
async fn a_token_revoked_while_listening_ends_it() {
    let (slack, bot) = Bot::connected().await;
    slack.fail_next("users.info", 1, "token_revoked");
    bot.adapter.profile(&person("U0MEI")).await.unwrap_err();
    let ended = timeout(WAIT_TIMEOUT, bot.listening).await.unwrap().unwrap().unwrap_err();
    assert!(ended.0.contains("slack.bot_token (token_revoked)"), "{ended}");
}

#[tokio::test]
async fn a_socket_on_another_host_than_api_url_is_not_followed() {
    let slack = FakeSlack::start().await;
    let by_name = slack.api_url().replace("127.0.0.1", "localhost");
    let message = failure(&by_name, BOT_TOKEN, APP_TOKEN).await;
    assert!(message.contains("slack.api_url handed out a socket at ws://127.0.0.1"), "{message}");
}

#[tokio::test]
async fn missing_scopes_are_named() {
    let slack = FakeSlack::start().await;
    ["chat:write", "files:read", "users:read"]
        .into_iter()
        .for_each(|scope| slack.revoke_scope(scope));
    let message = failure(slack.api_url(), BOT_TOKEN, APP_TOKEN).await;
    assert_has!(message, "slack.bot_token lacks the scope chat:write, users:read");
}

#[tokio::test]
async fn a_silent_socket_is_given_up() {
    let (slack, bot) = Bot::connected().await;
    slack.allow_connections(false);
    slack.silence_connections();
    bot.readiness(false).await;
    slack.allow_connections(true);
    slack.user("U0MEI").dms("back?").await;
    assert_eq!(bot.gateway.texts(), ["back?"]);
}
