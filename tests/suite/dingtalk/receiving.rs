//! Tests receiving from DingTalk: each type of message, quotes, and who counts as staff.

use std::io::Cursor;

use serde_json::json;

use super::{orders, organisation};
use crate::rig::{
    assert_has,
    chat::Chat,
    dingtalk::ROBOT,
    model::{Role, answers},
};

fn picture() -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

#[tokio::test]
async fn each_type_of_message_reaches_the_model() {
    let (ding, world) = organisation().await;
    world.configure("model.vision = true");
    world.model.respond_with(|_| answers("Seen."));
    let _bot = world.serve().await;
    let (picture, sheet) = (ding.stores(picture()), ding.stores("螺栓,40"));
    let other = ding.stores([0, 159, 146, 150]);

    let rich = json!([{"text": "what is "}, {"type": "picture", "downloadCode": picture}, {"text": "this?"}]);
    let cases = [
        ("richText", json!({"richText": rich}), "what is this?", 1),
        ("picture", json!({"downloadCode": picture}), "picture-1", 1),
        ("file", json!({"downloadCode": sheet, "fileName": "订单.csv"}), "螺栓,40", 0),
        (
            "audio",
            json!({"downloadCode": other, "duration": 4000, "recognition": "买四十个"}),
            "买四十个",
            0,
        ),
        (
            "video",
            json!({"downloadCode": other, "duration": "1", "videoType": "mp4"}),
            "video.mp4",
            0,
        ),
    ];
    for (kind, content, words, images) in cases {
        let (who, fields) = (kind.to_lowercase(), json!({"msgtype": kind, "content": content}));
        ding.says(&who, &ding.dm_of(&who), fields).await;
        assert_eq!(ding.next_post(&ding.dm_of(&who)).await.text, "Seen.");
        let request = world.model.last_request();
        assert_has!(request.texts(Role::User).concat(), words);
        assert_eq!(request.images().len(), images, "{kind}");
    }
    assert_eq!(ding.calls_to("/messageFiles/download").len(), 4, "a transcript needs no download");
}

#[tokio::test]
async fn the_robots_name_in_rich_text_does_not_hide_a_command() {
    let (ding, world) = organisation().await;
    let _bot = world.serve().await;

    let (group, items) = (ding.group("buying"), json!([{"text": "@Teamhand"}, {"text": " !help"}]));
    ding.says("mei", &group, json!({"msgtype": "richText", "content": {"richText": items}})).await;

    assert_has!(ding.next_post(&group).await.text, "!stop");
    assert_eq!(world.model.requests().len(), 0);
}

#[tokio::test]
async fn each_person_in_a_group_has_a_session_of_their_own() {
    let (ding, world) = organisation().await;
    world.model.respond_with(|_| answers("Noted."));
    let _bot = world.serve().await;

    for (who, text) in [("mei", "my desk is 12"), ("omar", "my desk is 7"), ("mei", "which desk?")]
    {
        ding.next_post(&ding.mention(who, "buying", text).await).await;
    }
    let request = world.model.last_request();
    assert!(
        request.contains("desk is 12") && request.contains("Mei") && !request.contains("desk is 7")
    );
}

#[tokio::test]
async fn a_quote_brings_its_text_and_its_file() {
    let (ding, world) = organisation().await;
    world.model.respond_with(|_| answers("Read."));
    let _bot = world.serve().await;
    let group = ding.group("buying");

    let file = json!({"downloadCode": ding.stores("bolts,40"), "fileName": "order.csv"});
    let tree = json!([{"elementType": "PARAGRAPH", "children": [{"elementType": "TEXT", "value": "disk full"}]}]);
    let cases = [
        ("text", json!({"text": "the printer is on fire"}), "printer is on fire"),
        (
            "richText",
            json!({"richText": [{"msgType": "text", "content": "login fails"}]}),
            "login fails",
        ),
        ("interactiveCard", json!({"cardContent": tree}), "disk full"),
        ("file", file.to_string().into(), "bolts,40"),
    ];
    for (kind, content, words) in cases {
        let quoted =
            json!({"msgType": kind, "msgId": kind, "senderId": "$:omar", "content": content});
        let text = json!({"content": " look", "isReplyMsg": true, "repliedMsg": quoted});
        ding.says("mei", &group, json!({"msgtype": "text", "text": text})).await;
        ding.next_post(&group).await;
        assert_has!(world.model.last_request().last_text(), words);
    }
}

#[tokio::test]
async fn a_quoted_message_of_the_robots_is_found_by_its_key() {
    let (ding, world) = organisation().await;
    ding.issue_expired_webhooks();
    world.model.script([
        answers("Forty are left."),
        orders("washers"),
        answers("Card."),
        answers("Answer."),
    ]);
    let bot = world.serve().await;
    let group = ding.mention("mei", "buying", "how many?").await;
    let answer = ding.next_post(&group).await;
    ding.mention_in("mei", &group, "order more").await;
    let card = ding.next_post(&group).await;
    world.settled().await;

    ding.quotes("omar", &group, &card, "what is this?").await;
    ding.next_post(&group).await;
    assert_has!(world.model.last_request().last_text(), "washers");

    world.settled().await;
    bot.kill().await;
    let _bot = world.serve().await;
    ding.quotes("ana", &group, &answer, "are you sure?").await;
    ding.next_post(&group).await;
    assert_has!(world.model.last_request().last_text(), "Forty are left.", "you, the assistant");
}

#[tokio::test]
async fn nobody_passes_for_staff_with_an_empty_or_foreign_staff_id() {
    let (ding, world) = organisation().await;
    let _bot = world.serve().await;

    let claims = [
        ("eve", json!({"senderStaffId": ""})),
        ("ivy", json!({"senderStaffId": "staff-mei", "senderCorpId": "ding-elsewhere"})),
        ("zoe", json!({"senderStaffId": format!("outsider:{ROBOT}")})),
    ];
    for (who, mut fields) in claims {
        (fields["msgtype"], fields["text"]) = ("text".into(), json!({"content": " hi"}));
        let group = ding.group(who);
        ding.says(who, &group, fields).await;
        assert!(!ding.next_post(&group).await.text.is_empty());
    }
    world.settled().await;
    assert_eq!(world.model.requests().len(), 0);
    assert!(ding.metered_calls().iter().all(|call| call.path.ends_with("/sendBySession")));
}
