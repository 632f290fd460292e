//! What was written while no socket was open.

use std::time::Duration;

use teamhand_protocol::{Bookmark, RoomKind};

use super::harness::{Bot, CHANNEL, id, place, texts};
use crate::rig::World;
use crate::rig::model::answers;
use crate::rig::slack::FakeSlack;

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
async fn only_what_addressed_the_bot_within_a_day_is_passed_on_oldest_first() {
    let slack = FakeSlack::start().await;
    let mei = slack.user("U0MEI");
    slack.set_lag(Duration::from_secs(30 * 3_600));
    let known = slack.unheard(|| mei.mentions(CHANNEL, "heard"));
    slack.unheard(|| mei.mentions(CHANNEL, "stale"));
    slack.set_lag(Duration::ZERO);
    slack.unheard(|| mei.mentions(CHANNEL, "one"));
    slack.unheard(|| mei.replies(&known, "not for the bot"));
    slack.unheard(|| mei.mentions_in(&known, "two"));
    slack.unheard(|| mei.mentions(CHANNEL, "three"));
    slack.add_shared_channel(CHANNEL);
    slack.fail_next("conversations.replies", 1, "internal_error");

    let bookmark = Bookmark { place: place(&known, RoomKind::Group), last: id(&known) };
    let bot = Bot::resume(slack.api_url(), vec![bookmark]);
    bot.gateway.until(|notes| notes.messages.len() >= 3).await;
    assert_eq!(bot.gateway.texts(), ["one", "two", "three"]);
    assert!(bot.gateway.messages().iter().all(|message| message.place.kind == RoomKind::Shared));
    slack.assert_no_violations();
}

#[tokio::test]
async fn a_lost_socket_is_caught_up_on_without_holding_up_live_messages() {
    let (slack, bot) = Bot::connected().await;
    let mei = slack.user("U0MEI");
    let dm = mei.dms("heard").await;
    let bookmark = Bookmark { place: place(&dm, RoomKind::Direct), last: id(&dm) };
    bot.gateway.0.send_modify(|notes| notes.bookmarks = vec![bookmark]);
    slack.unheard(|| mei.dms("missed"));

    let hold = slack.hold("conversations.history");
    slack.drop_sockets();
    hold.reached().await;
    slack.user("U0OMAR").dms("live").await;
    hold.release();
    bot.gateway.until(|notes| notes.messages.len() >= 3).await;
    assert_eq!(bot.gateway.texts(), ["heard", "live", "missed"]);
}
