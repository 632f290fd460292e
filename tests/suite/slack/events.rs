//! Tests how the Slack adapter turns events into messages for the gateway, and acknowledges them.

use futures::future::join_all;
use teamhand_protocol::{Addressing, Incoming, MessageId, Revision, RoomKind};

use super::harness::{Bot, CHANNEL, answer, person, place};
use crate::rig::{chat::Chat, rooms::RoomControls};

#[tokio::test]
async fn the_twins_of_a_mention_are_identical() {
    let (slack, bot) = Bot::connected().await;
    let thread = slack.user("U0MEI").mentions(CHANNEL, "is 1 &lt; 2?").await;
    let expected = Incoming {
        is_by_bot: false,
        id: MessageId::new(thread.said().ts()),
        place: place(&thread, RoomKind::Group),
        author: person("U0MEI"),
        markdown: "is 1 < 2?".into(),
        addressing: Addressing::Bot,
        in_thread: false,
        files: Vec::new(),
        quote: None,
    };
    assert_eq!(bot.gateway.messages(), [expected.clone(), expected]);
    slack.assert_no_violations();
}

#[tokio::test]
async fn dms_threads_and_shared_channels_are_told_apart() {
    let (slack, bot) = Bot::connected().await;
    slack.add_shared_channel("C0SHARED");
    let mei = slack.user("U0MEI");
    let dm = mei.dms("hello").await;
    let shared = mei.says("C0SHARED", "hello all").await;
    mei.replies(&shared, "<@U0OMAR> look").await;

    let seen = bot.gateway.messages().into_iter().map(|m| (m.place, m.addressing, m.in_thread));
    let expected = [
        (place(&dm, RoomKind::Direct), Addressing::Bot, false),
        (place(&shared, RoomKind::Shared), Addressing::Nobody, false),
        (place(&shared, RoomKind::Shared), Addressing::Others, true),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn edits_and_the_bots_own_posts_are_acknowledged_and_are_no_new_messages() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let thread = mei.says(CHANNEL, "first").await;
    mei.edits(thread.said(), "second").await;
    bot.send(&answer(&thread, "mine")).await;
    slack.settled().await;
    assert_eq!(bot.gateway.texts(), ["first"]);
}

#[tokio::test]
async fn another_bots_edit_and_anybodys_deletion_are_revisions() {
    let (slack, bot) = Bot::connected().await;
    let pager = slack.other_bot("U0PAGER");
    let alert = pager.says(CHANNEL, "firing").await;
    pager.edits(alert.said(), "resolved").await;
    bot.send(&answer(&alert, "mine")).await;
    let own = alert.next_message().await;
    slack.change(|state| state.edit(&own, own.raw().clone()));
    slack.change(|state| state.delete(&own));
    slack.settled().await;
    slack.delete_said(&slack.last_said()).await;

    let revisions = bot.gateway.0.borrow().revisions.clone();
    let seen = revisions.into_iter().map(|revision| match revision {
        Revision::Edited { message, .. } => message.markdown,
        Revision::Deleted { id, .. } => id.to_string(),
    });
    assert_eq!(Vec::from_iter(seen), ["resolved", own.ts(), alert.said().ts()]);
}

#[tokio::test]
async fn people_and_rooms_arrive_as_mentions_without_a_call() {
    let (slack, bot) = Bot::connected().await;
    slack.say("mei", &slack.top_level_of("general"), "ask @omar in #ops, not a@b.example").await;
    let expected = "ask <@slack:U0OMAR> in <#slack:C0OPS|ops>, not a@b.example";
    assert_eq!(bot.gateway.texts(), [expected]);
    assert!(slack.calls_to("users.info").len() + slack.calls_to("conversations.info").len() == 0);
}

#[tokio::test]
async fn an_event_is_held_through_an_outage_and_only_then_acknowledged() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.refusals = 4);
    slack.user("U0MEI").dms("hello").await;
    assert_eq!(bot.gateway.texts()[..5], ["hello"; 5]);
}

#[tokio::test]
async fn a_stuck_message_holds_up_nobody_else_and_the_rest_keep_their_order() {
    let (slack, bot) = Bot::connected().await;
    bot.gateway.0.send_modify(|notes| notes.stuck = Some("stuck"));
    let mei = slack.user("U0MEI");
    let stuck = slack.user("U0OMAR").says(CHANNEL, "stuck").without_waiting();
    let numbers: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    join_all(numbers.iter().map(|number| mei.says(CHANNEL, number).into_future())).await;

    assert_eq!(bot.gateway.texts()[1..=20], numbers);
    bot.gateway.0.send_modify(|notes| notes.stuck = None);
    stuck.acknowledged().await;
}
