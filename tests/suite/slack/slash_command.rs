//! Tests Slack's slash command, `/teamhand`.

use teamhand_protocol::RoomKind;

use super::harness::{Bot, CHANNEL, place};
use crate::rig::model::answers;
use crate::rig::slack::BOT_USER;
use crate::rig::{World, assert_has};

#[tokio::test]
async fn a_commands_name_or_nothing_is_a_command_and_other_text_is_a_message() {
    let world = World::new().await;
    world.model.script([answers("Four.")]);
    world.slack.add_channel(CHANNEL);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    for text in ["", "Help", "!help"] {
        let channel = mei.commands(CHANNEL, text).await;
        assert_has!(channel.next_ephemeral(&mei).await.text(), "!new");
    }

    let channel = mei.commands(CHANNEL, "helpful sum: 2 &amp; 2").await;
    assert_eq!(channel.next_message().await.text(), "Four.");
    assert_has!(world.model.last_request().last_text(), "helpful sum: 2 & 2");
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
async fn a_command_knows_a_shared_channel_and_goes_to_the_dm_from_where_the_bot_is_not() {
    let (slack, bot) = Bot::connected().await;
    slack.add_shared_channel("C0SHARED");
    slack.add_channel("C0WITHOUT");
    slack.user(BOT_USER).leaves("C0WITHOUT");
    let mei = slack.user("U0MEI");
    for channel in ["C0SHARED", "C0WITHOUT", "C0SECRET", "D0WITHOMAR"] {
        mei.commands(channel, "hi").await;
    }
    let places: Vec<_> = bot.gateway.messages().into_iter().map(|message| message.place).collect();
    assert_eq!(places[0], place(&slack.channel("C0SHARED"), RoomKind::Shared));
    assert_eq!(places[1..], vec![place(&mei.dm(), RoomKind::Direct); 3]);
    slack.assert_no_violations();
}
