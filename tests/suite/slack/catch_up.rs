//! Tests catching up on Slack messages that were written while no socket was open.

use std::time::Duration;

use super::harness::{CHANNEL, texts};
use crate::rig::model::answers;
use crate::rig::{World, assert_has};

#[tokio::test]
async fn mentions_in_a_channel_and_in_threads_while_the_bot_was_down_are_answered_once() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Here."));
    let (slack, bot) = (&world.slack, world.serve().await);
    let (mei, omar) = (slack.user("U0MEI"), slack.user("U0OMAR"));
    let known = mei.mentions(CHANNEL, "first").await;
    known.next_message().await;
    world.settled().await;
    bot.kill().await;

    let top = slack.unheard(|| omar.mentions(CHANNEL, "anybody?"));
    slack.unheard(|| mei.mentions_in(&known, "and this?"));
    let chatter = slack.unheard(|| omar.says(CHANNEL, "lunch?"));
    slack.unheard(|| mei.mentions_in(&chatter, "where?"));
    let bot = world.serve().await;
    bot.logs("Caught up with Slack").await;
    world.settled().await;

    assert_eq!([&known, &top, &chatter].map(|thread| texts(thread).len()), [2, 1, 1]);
    assert_eq!(world.model.requests().len(), 4);
}

#[tokio::test]
async fn only_what_addressed_the_bot_within_a_day_is_answered_and_an_older_one_gets_a_notice() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Here."));
    let (slack, mei) = (&world.slack, world.slack.user("U0MEI"));
    world.serve().await.kill().await;
    let two_days_ago = "UPDATE listeners SET started_at = 0, heard_until = heard_until - 172800000 RETURNING route";
    world.database.texts(two_days_ago).await;

    slack.set_lag(Duration::from_secs(30 * 3_600));
    slack.unheard(|| mei.mentions(CHANNEL, "stale"));
    slack.unheard(|| mei.mentions(CHANNEL, "stale too"));
    slack.set_lag(Duration::ZERO);
    let fresh = slack.unheard(|| mei.mentions(CHANNEL, "fresh"));
    slack.unheard(|| mei.replies(&fresh, "not for the bot"));
    let bot = world.serve().await;

    assert_has!(mei.dm().next_message().await.text(), "while I was away", "stale");
    bot.logs("Caught up with Slack").await;
    world.database.texts("UPDATE refusals SET due_at = 0 RETURNING owner").await;
    assert_has!(mei.dm().next_message().await.text(), "either", "stale too");
    world.settled().await;
    assert_eq!((texts(&fresh), world.model.requests().len()), (vec!["Here.".into()], 1));
}

#[tokio::test]
async fn a_channel_that_was_shared_during_the_gap_is_caught_up_on_as_shared() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Here."));
    let (slack, bot) = (&world.slack, world.serve().await);
    let mei = slack.user("U0MEI");
    mei.mentions(CHANNEL, "heard").await.next_message().await;
    slack.unheard(|| mei.mentions(CHANNEL, "missed"));
    slack.add_shared_channel(CHANNEL);
    slack.drop_sockets();
    bot.logs("Caught up with Slack").await;
    world.settled().await;

    assert_has!(mei.dm().next_message().await.text(), "shared");
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
async fn a_lost_socket_is_caught_up_on_without_holding_up_live_messages() {
    let world = World::new().await;
    world.model.respond_with(|_| answers("Here."));
    let (slack, _bot) = (&world.slack, world.serve().await);
    let missed = slack.unheard(|| slack.user("U0MEI").dms("missed"));

    let hold = slack.hold("conversations.history");
    slack.drop_sockets();
    hold.reached().await;
    slack.user("U0OMAR").dms("live").await.next_message().await;
    hold.release();
    assert_eq!(missed.next_message().await.text(), "Here.");
}
