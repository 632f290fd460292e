//! Tests how a platform's refusal is reported: in the chat's language in the chat, and in English
//! in the log.

use serde_json::json;

use crate::rig::{
    World, assert_has,
    chat::{Chat, Spot, Upload},
    dingtalk::FakeDingTalk,
    discord::FakeDiscord,
    model::answers,
    slack::FakeSlack,
};

/// Gives what is said of an answer that is refused and of a file that cannot be fetched, and what
/// is logged of the two.
async fn two_failures(
    chat: &(impl Chat + Clone + 'static),
    send_file: impl AsyncFnOnce(&Spot),
) -> [String; 3] {
    let world = World::with(chat).await;
    world.configure("locale = 'zh-CN'");
    world.model.respond_with(|_| answers("好的。"));
    let (bot, dm) = (world.serve().await, chat.dm_of("mei"));

    chat.refuse_posts_in("locked");
    chat.mention("mei", "locked", "你好").await;
    assert_eq!(chat.next_post(&dm).await.text, "好的。");
    let undelivered = chat.next_post(&dm).await.text;
    send_file(&dm).await;
    let not_fetched = chat.next_post(&dm).await.text;

    for notice in [&undelivered, &not_fetched] {
        let words = notice.split('`').step_by(2).collect::<String>().replace("Teamhand", "");
        assert!(!words.contains(|c: char| c.is_ascii_alphabetic()), "{notice}");
    }
    let log = bot.logs("a message cannot be sent").await + &bot.logs("cannot fetch a file").await;
    [undelivered, not_fetched, log]
}

#[tokio::test]
async fn slacks_refusals_are_told_in_the_chats_language() {
    let slack = FakeSlack::start().await;
    let [undelivered, not_fetched, log] = two_failures(&slack, async |_| {
        slack.revoke_scope("files:read");
        let file =
            Upload { name: "a.txt".into(), media_type: "text/plain".into(), bytes: b"a".into() };
        slack.dm_with_file("mei", "请看", file).await;
    })
    .await;
    assert_has!(undelivered, "缺少所需的权限", "`restricted_action`");
    assert_has!(not_fetched, "a.txt", "缺少所需的权限");
    assert_has!(log, "ask a Slack admin", "files:read");
}

#[tokio::test]
async fn discords_refusals_are_told_in_the_chats_language() {
    let discord = FakeDiscord::start().await;
    let [undelivered, not_fetched, log] = two_failures(&discord, async |dm| {
        let deleted = json!({"id": "7", "filename": "a.txt", "size": 1});
        discord.write("mei", dm, json!({"content": "请看", "attachments": [deleted]}));
    })
    .await;
    assert_has!(undelivered, "缺少所需的权限", "`50013`");
    assert_has!(not_fetched, "a.txt", "已过期");
    assert_has!(log, "check the bot's permissions", "no longer has the file");
}

#[tokio::test]
async fn dingtalks_refusals_are_told_in_the_chats_language() {
    let ding = FakeDingTalk::start().await;
    let [undelivered, not_fetched, log] = two_failures(&ding, async |dm| {
        let expired = json!({"downloadCode": "expired", "fileName": "a.txt"});
        ding.says("mei", dm, json!({"msgtype": "file", "content": expired})).await;
    })
    .await;
    assert_has!(undelivered, "已被删除", "`group.disbanded`");
    assert_has!(not_fetched, "a.txt", "已过期");
    assert_has!(log, "DingTalk refused it (group.disbanded)", "downloadCode");
}
