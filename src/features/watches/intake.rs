//! Stores the messages and reactions that meet a watch's rule, or may be questions in a room that
//! listens. It calls no platform and no model, and any other message costs one read.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use teamhand_protocol::{
    Addressing, Incoming, Mention, Mentioned, MessageAddress, Quote, Reaction, Revision, RoomKind,
};
use teamhand_text::clip;

use super::{
    dislikes, rule,
    storage::{self, WatchedMessage, Watcher},
    storms::Wording,
};
use crate::{
    domain::{Listen, WatchEvent},
    engine::room_rules::RoomRules,
    features::schedules::{Schedule, storage::watches_in},
    store::Store,
};

/// A message that is found after an outage starts nothing if it is older than this.
pub const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);
const MAX_TEXT_CHARS: usize = 8_000;

pub fn gathering_time(store: &Store) -> Duration {
    Duration::from_secs(store.limits.seconds_gathering_messages.into())
}

/// Only messages at the top of a room count. Runs answer in threads, so none can trigger another.
pub async fn posted(
    store: &Store,
    rules: &RoomRules,
    message: &Incoming,
    at: Timestamp,
) -> anyhow::Result<()> {
    let Incoming { id, place, author, markdown, addressing, is_by_bot, .. } = message;
    let age = Timestamp::now().duration_since(at);
    if message.in_thread
        || place.kind == RoomKind::Direct
        || !is_unaddressed(message)
        || age > MAX_AGE
    {
        return Ok(());
    }
    let (room, watches) = (place.room(), watches_in(store, &place.room()).await?);
    let may_ask =
        !is_by_bot && *addressing == Addressing::Nobody && rule::may_be_question(markdown);
    let may_reply = !is_by_bot && (*addressing == Addressing::Others || message.quote.is_some());
    let is_listening =
        (may_ask || may_reply) && rules.setup(store, place).await?.listen == Listen::Questions;
    if may_reply && (is_listening || !watches.is_empty()) {
        record_reply(store, message).await?;
    }

    let mut watchers = Vec::from_iter(
        (is_listening && may_ask && !may_reply).then(|| (None, gathering_time(store))),
    );
    for Schedule { id, watch, watching_since, .. } in watches {
        let Some(watch) = watch
            .filter(|it| watching_since <= Some(at) && rule::matches(it, markdown, *is_by_bot))
        else {
            continue;
        };
        watchers.push((
            Some(id),
            match watch.on {
                WatchEvent::Unanswered { minutes } => {
                    (SignedDuration::from_mins(minutes.get().into()) - age)
                        .try_into()
                        .unwrap_or_default()
                }
                _ => gathering_time(store),
            },
        ));
    }
    for (watch, delay) in watchers {
        let address = MessageAddress { place: place.top_level(), id: id.clone() };
        let (text, wording) =
            (clip(markdown, MAX_TEXT_CHARS).into(), Wording::of(&author.to_string(), markdown));
        let message =
            WatchedMessage { address, by: author.clone(), text, wording, at, attempts: 0 };
        storage::add(store, &Watcher { room: room.clone(), watch }, &message, delay).await?;
    }
    Ok(())
}

/// A message to the bot is answered anyway.
fn is_unaddressed(message: &Incoming) -> bool {
    matches!(message.addressing, Addressing::Nobody | Addressing::Others)
}

/// Not every reply is in a thread: one may quote the question, or mention its author.
async fn record_reply(store: &Store, message: &Incoming) -> anyhow::Result<()> {
    let quoted =
        if let Some(Quote::Message(quoted)) = &message.quote { Some(&quoted.id) } else { None };
    let mentioned = Mention::find_all(&message.markdown)
        .filter_map(|(_, it)| if let Mentioned::Person(id) = it.target { Some(id) } else { None });
    storage::record_reply(
        store,
        (&message.place.room(), &message.author),
        quoted,
        &Vec::from_iter(mentioned),
    )
    .await
}

/// The message itself is fetched later, since the event lacks its text.
pub async fn reacted(store: &Store, reaction: &Reaction) -> anyhow::Result<()> {
    let Reaction { by, place, message, emoji, is_added, .. } = reaction;
    for schedule in watches_in(store, &place.room()).await? {
        dislikes::count(store, &schedule, reaction).await?;
        if *is_added
            && schedule
                .watch
                .is_some_and(|watch| watch.on == WatchEvent::Reaction { emoji: emoji.clone() })
        {
            let address = MessageAddress { place: place.clone(), id: message.clone() };
            let (text, wording, attempts) = Default::default();
            let message = WatchedMessage {
                address,
                by: by.clone(),
                text,
                wording,
                at: Timestamp::now(),
                attempts,
            };
            // An earlier reaction may have been by somebody without access.
            let watcher = Watcher { room: place.room(), watch: Some(schedule.id) };
            storage::forget_unused(store, &watcher, &message.address.id).await?;
            storage::add(store, &watcher, &message, Duration::ZERO).await?;
        }
    }
    Ok(())
}

pub async fn revised(store: &Store, revision: &Revision) -> anyhow::Result<()> {
    match revision {
        Revision::Deleted { room, id } => storage::revise(store, room, id, None).await,
        Revision::Edited { message, .. } => {
            let text = is_unaddressed(message).then(|| clip(&message.markdown, MAX_TEXT_CHARS));
            storage::revise(store, &message.place.room(), &message.id, text.as_deref()).await
        }
    }
}
