//! Tests the fake Slack with Slack's own SDK, so that it does not rest on our reading of the
//! protocol alone.

use std::process::Stdio;

use tokio::process::Command;

use crate::rig::slack::{APP_TOKEN, BOT_TOKEN, FakeSlack};

#[tokio::test]
async fn slacks_own_sdk_receives_a_mention_and_replies_in_the_thread() {
    let python = std::env::var_os("TEAMHAND_TEST_PYTHON")
        .expect("TEAMHAND_TEST_PYTHON is not set; run the tests with scripts/test");
    let slack = FakeSlack::start().await;
    let mut bot = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/slack_sdk_bot.py"))
        .args([slack.api_url(), BOT_TOKEN, APP_TOKEN])
        // The SDK would send even loopback traffic through a proxy that the environment names.
        .env_clear()
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    // Waiting on a child closes its input, which would end the bot.
    let _input = bot.stdin.take();

    let conversation = async {
        let thread = slack.user("U0MEI").mentions("C0GENERAL", "你好").await;
        let reply = thread.next_message().await;
        slack.settled().await;
        reply
    };
    let reply = tokio::select! {
        reply = conversation => reply,
        status = bot.wait() => panic!("the bot ended with {status:?}\n{}", slack.transcript()),
    };

    assert_eq!(reply.text(), "Mei said: <@U0BOT> 你好");
    slack.assert_no_violations();
}
