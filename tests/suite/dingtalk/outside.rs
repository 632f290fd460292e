//! Tests the real binary with the sample frames from DingTalk's protocol documentation.

use std::path::Path;

use serde_json::Value;

use super::organisation;
use crate::rig::{
    assert_has,
    chat::{Chat, Spot},
    model::answers,
    required_variable,
};

fn sample(name: &str) -> Value {
    let data = required_variable("TEAMHAND_OUTSIDE_DATA");
    let path = Path::new(&data).join(format!("platforms/dingtalk/{name}.json"));
    let bytes = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap()
}

/// With its `data` read, since the spacing in that string means nothing.
fn opened(mut frame: Value) -> Value {
    frame["data"] = serde_json::from_str(frame["data"].as_str().unwrap()).unwrap();
    frame
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn the_sample_frames_are_understood_and_acknowledged_as_the_samples_are() {
    let (ding, world) = organisation().await;
    // The masks in the sample make the sender's organisation differ from the robot's.
    world.configure("access.outsiders = true");
    world.model.script([answers("收到。")]);
    let _bot = world.serve().await;

    let mut message = opened(sample("robot_message"));
    let data = &mut message["data"];
    let group = Spot { channel: data["conversationId"].as_str().unwrap().into(), thread: None };
    let (webhook, expires) = ding.webhook_for(&group);
    (data["sessionWebhook"], data["sessionWebhookExpiredTime"]) = (webhook.into(), expires.into());
    *data = data.to_string().into();

    let frames = [("ping", sample("ping")), ("event", sample("event")), ("robot_message", message)];
    for (name, frame) in frames {
        let mut expected = opened(sample(&format!("{name}_ack")));
        expected["headers"]["messageId"] = frame["headers"]["messageId"].clone();
        assert_eq!(opened(ding.push_frame(&frame).await.unwrap()), expected);
    }
    assert_eq!(ding.next_post(&group).await.text, "收到。");
    assert_has!(world.model.last_request().last_text(), "测试数据");

    ding.announce(&sample("disconnect"));
    ding.await_sockets_opened(2).await;
    assert_eq!(ding.open_sockets(), 2);
}
