//! Notifies people of each message that was not read.
//!
//! The first gets a notice at once. Those that follow it closely are listed together in one, so
//! that a flood cannot use up the bot's rate limit on the platform.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Incoming, PersonId, Place, RoomKind};
use teamhand_text::one_line;

use super::messages::Arrival;
use crate::{
    engine::commands::notice_place,
    store::{Outgoing, Store, Tx, outbox, refusals},
    text::inline_code,
};

const MAX_EXCERPT_CHARS: usize = 40;
/// The suffix on the stored name of a reason whose notices go by DM.
const BY_DM: &str = "/dm";

/// Why a message is not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RefusalReason {
    /// Over the person's or the room's rate limit, with the wait until a message is accepted.
    PersonRate(Duration),
    RoomRate(Duration),
    OwnQueue,
    Queue,
    /// It could not be parsed or stored.
    Unreadable,
    /// It was found in the history long after it was written.
    TooOld,
}

impl RefusalReason {
    /// The reason's name in the store, and the text of its notice.
    fn describe(self) -> (&'static str, String) {
        let seconds = |wait: Duration| wait.as_secs() + 1;
        let (name, words) = match self {
            Self::PersonRate(wait) => ("person", t!("gateway.too_fast", seconds = seconds(wait))),
            Self::RoomRate(wait) => ("room", t!("gateway.room_too_fast", seconds = seconds(wait))),
            Self::OwnQueue => ("own-queue", t!("gateway.own_queue_full")),
            Self::Queue => ("queue", t!("gateway.queue_full")),
            Self::Unreadable => ("unreadable", t!("gateway.unreadable")),
            Self::TooOld => ("too-old", t!("gateway.too_old")),
        };
        (name, words.into())
    }
}

/// Notifies the author now, or defers the notice if they had one a moment ago.
pub(super) async fn refuse(
    tx: &mut Tx<'_>,
    message: &Incoming,
    reason: RefusalReason,
    arrival: Arrival<'_>,
) -> anyhow::Result<()> {
    let Incoming { author, place, markdown, files, .. } = message;
    let (name, words) = reason.describe();
    // Adapters do not say whether an unreadable message came from the history.
    let by_dm = arrival.is_missed() || reason == RefusalReason::Unreadable;
    let name = if by_dm { format!("{name}{BY_DM}") } else { name.into() };
    let text = files.first().filter(|_| markdown.is_empty()).map_or(markdown, |file| &file.name);
    let excerpt = one_line(text, MAX_EXCERPT_CHARS);
    if refusals::defer_refusal(tx, (author, &notice_place(message)), &name, &excerpt).await? {
        return Ok(());
    }
    let notice =
        if excerpt.is_empty() { words } else { format!("{words}\n\n{}", list_item(&excerpt)) };
    let to = destination(author, &notice_place(message), by_dm);
    outbox::post(tx, author, place, &Outgoing::new(to, Content::Failure(notice))).await
}

/// Where a notice goes. It goes `by_dm` to somebody who may have left since they wrote, because
/// they could miss an ephemeral message in the room.
pub(super) fn destination(person: &PersonId, place: &Place, by_dm: bool) -> Destination {
    match by_dm && place.kind != RoomKind::Direct {
        true => Destination::Person(person.clone()),
        false => Destination::Ephemeral(place.clone(), person.clone()),
    }
}

/// Posts the notices that are due.
pub async fn report_refusals(store: &Store) -> anyhow::Result<()> {
    if !refusals::has_due_refusals(store).await? {
        return Ok(());
    }
    let mut tx = store.begin().await?;
    for (person, place, reason, refused) in refusals::take_due_refusals(&mut tx).await? {
        let to = destination(&person, &place, reason.ends_with(BY_DM));
        let notice = Outgoing::new(to, Content::Failure(refused_list(&refused)));
        outbox::post(&mut tx, &person, &place, &notice).await?;
    }
    tx.commit().await
}

fn refused_list(refused: &refusals::Refused) -> String {
    let refusals::Refused { count, excerpts } = refused;
    let mut items: Vec<_> = excerpts.iter().map(|excerpt| list_item(excerpt)).collect();
    if *count > items.len() {
        let between = t!("gateway.refused_between", count = count - items.len());
        items.insert(items.len().saturating_sub(1), format!("- {between}"));
    }
    format!("{}\n\n{}", t!("gateway.refused_too"), items.join("\n"))
}

fn list_item(excerpt: &str) -> String {
    match excerpt {
        "" => format!("- {}", t!("gateway.refused_without_text")),
        _ => format!("- {}", inline_code(excerpt)),
    }
}
