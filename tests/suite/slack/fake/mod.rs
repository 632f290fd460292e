//! Tests that the fake Slack is strict where Slack is. Without that, a test that finds no violation
//! proves nothing.

mod client;
mod outside;

use serde_json::{Value, json};

use self::client::{Client, button, section};
use crate::rig::slack::{APP_TOKEN, BOT_TOKEN};

/// Posts at a documented limit when `extra` is 0, and just over it when it is 1.
fn posts_at_the_limits(extra: usize) -> Vec<(Value, &'static str)> {
    let long = |length: usize| "字".repeat(length + extra);
    let actions =
        |elements: Vec<Value>| json!({"blocks": [{"type": "actions", "elements": elements}]});
    let markdown = |text: String| json!({"type": "markdown", "text": text});
    vec![
        (json!({"blocks": [section(&long(3000))]}), "invalid_blocks"),
        (json!({"blocks": vec![section("a"); 50 + extra]}), "invalid_blocks"),
        (actions(vec![button(&long(75), "a", "v")]), "invalid_blocks"),
        (actions(vec![button("A", "a", &long(2000))]), "invalid_blocks"),
        (
            actions((0..25 + extra).map(|n| button("A", &n.to_string(), "v")).collect()),
            "invalid_blocks",
        ),
        (actions(vec![button("A", "a", "v"); 1 + extra]), "invalid_blocks"),
        (json!({"markdown_text": long(12_000)}), "msg_blocks_too_long"),
        (
            json!({"blocks": [markdown("a".repeat(6000)), markdown(long(6000))]}),
            "msg_blocks_too_long",
        ),
    ]
}

fn bad_posts() -> Vec<(Value, &'static str)> {
    let mut posts = posts_at_the_limits(1);
    posts.extend([
        (json!({"text": "a", "markdown_text": "a"}), "markdown_text_conflict"),
        (json!({"text": ""}), "no_text"),
        (json!({"blocks": "["}), "invalid_blocks_format"),
        (json!({"text": "a", "metadata": {}}), "invalid_metadata_format"),
        (json!({"text": "a", "channel": "C0NOWHERE"}), "channel_not_found"),
    ]);
    posts
}

#[tokio::test]
async fn a_post_at_a_limit_is_accepted() {
    let app = Client::start().await;
    for (post, _) in posts_at_the_limits(0) {
        assert_eq!(app.post(post).await["ok"], true);
    }
    app.slack.assert_no_violations();
}

#[tokio::test]
async fn a_post_that_breaks_a_rule_is_refused_and_counted() {
    for (post, error) in bad_posts() {
        let app = Client::start().await;
        assert_eq!(app.post(post).await, json!({"ok": false, "error": error}));
        assert_eq!(app.slack.violations().len(), 1);
        assert_eq!(app.slack.channel("C0GENERAL").messages(), []);
    }
}

#[tokio::test]
async fn what_would_ping_unfurl_or_load_an_image_is_counted() {
    let quiet = |text| json!({"markdown_text": text, "unfurl_links": false, "unfurl_media": false});
    for (post, expected) in [
        (json!({"text": "<!here>"}), "chat.postMessage would ping a group"),
        (
            json!({"text": "https://a.com", "unfurl_links": false}),
            "chat.postMessage would unfurl a link",
        ),
        (quiet("![a](https://a.com)"), "chat.postMessage would load an image"),
        (quiet("[a](https://a.com)"), ""),
    ] {
        let app = Client::start().await;
        app.post(post).await;
        assert_eq!(app.slack.violations().concat(), expected);
    }
}

#[tokio::test]
async fn a_stream_is_judged_whole_and_takes_nothing_after_its_stop() {
    let app = Client::start().await;
    let dm = app.slack.user("U0MEI").dms("hi").without_waiting();
    let start = json!({"channel": dm.channel(), "thread_ts": dm.said().ts(), "markdown_text": "<"});
    let ts = app.call("chat.startStream", &start).await["ts"].clone();
    let more = json!({"channel": dm.channel(), "ts": ts, "markdown_text": "!here>"});
    app.call("chat.stopStream", &more).await;
    assert_eq!(
        app.call("chat.appendStream", &more).await["error"],
        "message_not_in_streaming_state"
    );
    assert_eq!(app.slack.violations(), ["a stream would ping a group"]);
}

#[tokio::test]
async fn a_token_must_be_known_and_of_the_right_kind() {
    let app = Client::start().await;
    for (method, token, error) in [
        ("auth.test", "xoxb-wrong", "invalid_auth"),
        ("chat.postMessage", APP_TOKEN, "not_allowed_token_type"),
        ("apps.connections.open", BOT_TOKEN, "not_allowed_token_type"),
    ] {
        let answer: Value =
            app.request(method, token, &json!({})).await.unwrap().json().await.unwrap();
        assert_eq!(answer["error"], error);
    }
}

#[tokio::test]
async fn a_flood_of_posts_is_throttled() {
    let app = Client::start().await;
    let post = json!({"channel": "C0GENERAL", "text": "a"});
    for _ in 0..200 {
        let response = app.request("chat.postMessage", BOT_TOKEN, &post).await.unwrap();
        if response.status() == 429 {
            assert!(response.headers().contains_key("retry-after"));
            assert_eq!(app.slack.violations().len(), 1);
            return;
        }
    }
    panic!("200 posts in a row were accepted");
}

#[tokio::test]
async fn a_post_whose_response_is_lost_can_be_found_by_its_metadata() {
    let app = Client::start().await;
    let thread = app.slack.user("U0MEI").mentions("C0GENERAL", "hi").without_waiting();
    let metadata = json!({"event_type": "post", "event_payload": {"key": "k"}});
    let post = json!({"channel": "C0GENERAL", "thread_ts": thread.root(), "text": "a", "metadata": metadata});
    app.slack.lose_next_response("chat.postMessage");

    let sent = async { app.request("chat.postMessage", BOT_TOKEN, &post).await?.bytes().await };
    assert!(sent.await.is_err());

    let mut read = json!({"channel": "C0GENERAL", "ts": thread.root(), "limit": 1});
    let first_page = app.call("conversations.replies", &read).await;
    read["cursor"] = first_page["response_metadata"]["next_cursor"].clone();
    let second_page = app.call("conversations.replies", &read).await;
    assert_eq!(second_page["has_more"], false);
    assert_eq!(second_page["messages"][0].get("metadata"), None);
    read["include_all_metadata"] = true.into();
    assert_eq!(app.call("conversations.replies", &read).await["messages"][0]["metadata"], metadata);
}

#[tokio::test]
async fn a_held_post_takes_effect_once_released() {
    let app = Client::start().await;
    let general = app.slack.channel("C0GENERAL");
    let hold = app.slack.hold("chat.postMessage");
    tokio::join!(app.post(json!({"text": "late"})), async {
        hold.reached().await;
        assert_eq!(general.messages(), []);
        hold.release();
    });
    assert_eq!(general.next_message().await.text(), "late");
}

#[tokio::test]
async fn an_event_waits_for_a_socket_and_returns_until_it_is_acknowledged() {
    let app = Client::start().await;
    let thread = app.slack.user("U0MEI").dms("hi").without_waiting();

    let first = app.connect().await.next().await;
    let mut socket = app.connect().await;
    let on_a_new_socket = socket.next().await;
    let after_silence = socket.next().await;
    socket.acknowledge(&after_silence).await;
    thread.acknowledged().await;

    for (attempt, envelope) in [&first, &on_a_new_socket, &after_silence].into_iter().enumerate() {
        assert_eq!(envelope["retry_attempt"], attempt);
        assert_eq!(envelope["payload"], first["payload"]);
    }
}

#[tokio::test]
async fn a_socket_url_works_once_and_an_eleventh_socket_is_sent_away() {
    let app = Client::start().await;
    let sockets = futures::future::join_all((0..10).map(|_| app.connect())).await;
    assert!(sockets.iter().all(|socket| socket.greeting["type"] == "hello"));

    let eleventh = app.connect().await;
    assert_eq!(eleventh.greeting["reason"], "too_many_websockets");
    assert!(tokio_tungstenite::connect_async(&eleventh.url).await.is_err());
}
