//! Tests the fake DingTalk with DingTalk's own SDK, so that it does not rest on our reading of the
//! protocol alone.

use tokio::process::Command;

use crate::rig::{
    chat::Chat,
    dingtalk::{CLIENT_ID, CLIENT_SECRET, FakeDingTalk},
    required_variable,
};

#[tokio::test]
async fn dingtalks_own_sdk_receives_a_mention_replies_and_takes_a_click() {
    let ding = FakeDingTalk::start().await;
    let mut bot = Command::new(required_variable("TEAMHAND_TEST_PYTHON"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/dingtalk_sdk_bot.py"))
        .args([CLIENT_ID, CLIENT_SECRET])
        // The SDK would send even loopback traffic through a proxy that the environment names.
        .env_clear()
        .env("DINGTALK_OPENAPI_ENDPOINT", ding.url())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let conversation = async {
        let group = ding.mention("mei", "buying", "你好").await;
        assert_eq!(ding.next_post(&group).await.text, "Mei said: 你好");
        ding.click("omar", &ding.next_post(&group).await, "Yes").await;
        assert_eq!(ding.next_post(&group).await.text, "staff-omar chose yes");
    };
    tokio::select! {
        () = conversation => {}
        status = bot.wait() => panic!("the bot ended with {status:?}\n{}", ding.transcript()),
    }
    assert_eq!(ding.violations(), [""; 0]);
}
