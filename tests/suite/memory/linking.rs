//! Tests linking one person's accounts on several platforms.

use std::sync::Arc;

use serde_json::json;

use super::{extracts_with, keeps, run_extraction, says, says_in_new_session, world};
use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        chat::{Chat, Post},
        platforms::{PlatformKind, await_text, fake, next_card},
    },
};

async fn beside_slack(world: &World, platform: PlatformKind) -> Arc<dyn Chat> {
    let chat = fake(platform).await;
    world.add(chat.clone());
    chat
}

/// Gets as far as the two cards.
async fn asks_to_link(first: &dyn Chat, second: &dyn Chat, who: &str) -> [Post; 2] {
    let offer = first.next_post(&first.dm(who, "!link").await).await.text;
    let code = &offer.split_once("!link ").unwrap().1[..12];
    second.dm(who, &format!("!link {code}")).await;
    [next_card(first, &first.dm_of(who)).await, next_card(second, &second.dm_of(who)).await]
}

pub async fn links(first: &dyn Chat, second: &dyn Chat, who: &str) {
    let cards = asks_to_link(first, second, who).await;
    first.click(who, &cards[0], "Link").await;
    second.click(who, &cards[1], "Link").await;
    first.await_post(&first.dm_of(who), &cards[0].id, &|post| post.text.contains("Linked.")).await;
}

#[tokio::test]
async fn a_wish_for_english_said_once_in_chinese_holds_after_a_restart_on_a_linked_account_in_a_channel()
 {
    for by_tool in [true, false] {
        let world = World::new().await;
        extracts_with(&world, |_| json!({"settings": {"language": "English"}}));
        let dingtalk = beside_slack(&world, PlatformKind::DingTalk).await;
        world.model.script(by_tool.then(|| keeps("settings", "language: 英文")));
        let bot = world.serve().await;
        says(&world, &*dingtalk, ("mei", "dm"), "以后请一律用英文回答我").await;
        if !by_tool {
            run_extraction(&world).await;
        }
        links(&*dingtalk, &world.slack, "mei").await;
        world.settled().await;
        bot.kill().await;

        let _bot = world.serve().await;
        assert!(
            says(&world, &world.slack, ("mei", "general"), "你好")
                .await
                .contains("language: English")
        );
        assert!(
            !says(&world, &world.slack, ("omar", "general"), "你好")
                .await
                .contains("language: English")
        );
    }
}

#[tokio::test]
async fn a_link_takes_a_click_on_both_accounts_and_can_be_reversed() {
    let world = world().await;
    world.expect_epochs(2);
    let (slack, discord) = (&world.slack, beside_slack(&world, PlatformKind::Discord).await);
    world.model.script([keeps("user", "Is allergic to nuts")]);
    let _bot = world.serve().await;
    says(&world, slack, ("mei", "dm"), "remember").await;
    let knows = async || says(&world, &*discord, ("mei", "dm"), "hello").await.contains("nuts");

    let [on_slack, on_discord] = asks_to_link(slack, &*discord, "mei").await;
    assert_has!(on_slack.text, &discord.person("mei"));
    discord.click("mei", &on_discord, "Link").await;
    slack.click("omar", &on_slack, "Link").await;
    assert!(!knows().await);
    slack.click("mei", &on_slack, "Link").await;
    assert!(knows().await);
    assert!(!says(&world, &*discord, ("mei", "general"), "hello").await.contains("nuts"));

    await_text(&*discord, &discord.dm("mei", "!unlink").await, "no longer linked").await;
    await_text(slack, &slack.dm_of("mei"), "no longer linked").await;
    assert!(
        !knows().await && says_in_new_session(&world, slack, "mei", "hello").await.contains("nuts")
    );
}

#[tokio::test]
async fn a_code_is_given_only_by_dm_works_once_and_not_on_its_own_platform() {
    let world = world().await;
    let (slack, discord) = (&world.slack, beside_slack(&world, PlatformKind::Discord).await);
    let _bot = world.serve().await;

    assert_has!(
        slack
            .next_ephemeral_post("mei", &slack.mention("mei", "general", "!link").await)
            .await
            .text,
        "direct message"
    );
    let offer = slack.next_post(&slack.dm("mei", "!link").await).await.text;
    let join = format!("!link {}", &offer.split_once("!link ").unwrap().1[..12]);
    await_text(slack, &slack.dm("omar", &join).await, "one account on each platform").await;
    next_card(&*discord, &discord.dm("mei", &join).await).await;
    await_text(&*discord, &discord.dm("omar", &join).await, "no longer valid").await;
}

#[tokio::test]
async fn linked_accounts_count_once_in_a_quorum_and_pass_on_no_rights() {
    let world = world().await;
    let (slack, discord) = (&world.slack, beside_slack(&world, PlatformKind::Discord).await);
    let [lead, mei] = ["lead", "mei"].map(|name| discord.person(name));
    let rule = |approvers: &str| {
        format!(
            r#"policy = [{{ tool = "shop__*", action = "ask", approvers = [{approvers}], quorum = 2 }}]"#
        )
    };
    world.configure(&rule(&format!(r#""slack:U0LEAD", "{lead}", "{mei}", "slack:U0CFO""#)));
    world.model.script([orders_bolts()]);
    let bot = world.serve().await;
    for who in ["lead", "mei", "cfo"] {
        links(slack, &*discord, who).await;
    }

    let spot = slack.mention("mei", "buying", "order bolts").await;
    let card = next_card(slack, &spot).await;
    let approve = format!("!approve {}", crate::approvals::code_in(&card));
    slack.click("lead", &card, "Approve").await;
    for (who, refusal) in
        [("lead", "already counted"), ("mei", "your own request"), ("cfo", "not one of the people")]
    {
        await_text(&*discord, &discord.dm(who, &approve).await, refusal).await;
    }
    assert_eq!(world.shop.calls(), []);
    bot.kill().await;

    world.configure(&rule(&format!(r#""slack:U0LEAD", "{lead}""#)));
    world.model.script([orders_bolts()]);
    let _bot = world.serve().await;
    await_text(slack, &slack.dm("omar", "order bolts").await, "cannot be approved").await;
}
